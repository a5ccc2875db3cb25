import os
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from scipy.special import logsumexp
from support import RandomDag, Subsets, TableEnv, Tabular, exact_policy

import anabranch as ab
from anabranch.policies.model import masked
from anabranch.sampling.choices import Steering, _draw, choose_action
from anabranch.sampling.memory import Memory
from anabranch.sampling.replay import priorities
from anabranch.sampling.variants import Variants
from anabranch.sampling.walks import Walker
from anabranch.search.guide import build_guide

KEY = jax.random.key(0)


def walker_of(env, **options):
    trainer = ab.Trainer(env, recipe="on-policy", **options)
    return Walker(trainer.model, trainer.params)


def assert_legal(graph, batch):
    batch = jax.tree.map(np.asarray, batch)
    np.testing.assert_array_equal(batch.states[:, 0], graph.roots[[0] * len(batch.length)])
    lanes, times = np.nonzero(np.arange(batch.actions.shape[1]) < batch.length[:, None])
    states, actions = batch.states[lanes, times], batch.actions[lanes, times]
    assert np.asarray(graph.masks(states).legal)[np.arange(len(states)), actions].all()
    moved = times < batch.length[lanes] - 1
    np.testing.assert_array_equal(actions >= 0, moved)
    children, slots = graph.step(states[moved], actions[moved])
    np.testing.assert_array_equal(children, batch.states[lanes[moved], times[moved] + 1])
    np.testing.assert_array_equal(slots, batch.slots[lanes[moved], times[moved] + 1])


@pytest.mark.parametrize("width", [1, 5, 16, 17, 300])
def test_draws_invert_the_distribution_function(width):
    rng = np.random.default_rng(0)
    weights = rng.integers(0, 3, width) * 1.0
    weights[width // 2] = 1
    targets = np.append(np.arange(weights.sum()) + 0.5, [0, weights.sum()])
    picks, _ = jax.jit(_draw)(np.tile(weights, (len(targets), 1)), targets)
    possible = np.flatnonzero(weights)
    expected = [*np.repeat(np.arange(width), weights.astype(int)), possible[0], possible[-1]]
    assert picks.tolist() == expected


@pytest.mark.parametrize("level", [-2000.0, 0.0])
def test_no_illegal_action_whatever_the_logits(level):
    def policy(features):
        at_edge = features[:, 1] > 0
        return (
            jnp.append(jnp.where(at_edge, 1e9, level), level),
            jnp.where(at_edge, level, 1e9),
            0.0,
        )

    class Extreme(Tabular):
        def __call__(self, features):
            forward, backward, flow = policy(features)
            return forward + self.table, backward, flow + self.table[:1]

    options = {"policy": Extreme(jnp.zeros(6)), "epsilon": 0.5, "batch_size": 64}
    trainer = ab.Trainer(ab.envs.Hypergrid(5, 2), recipe="paper", search_budget=32, **options)
    assert_legal(trainer.graph, trainer.propose())
    assert np.isfinite([trainer.step() for _ in range(5)]).all()
    assert np.isfinite(trainer.params.weights[0]).all()


def test_one_incoming_edge_has_probability_exactly_one():
    log_pb, _ = masked(jnp.array([[3.7, -2000.0], [1, 2]]), jnp.array([[0, 1], [0, 0]], bool))
    assert log_pb.tolist() == [[-np.inf, 0], [-np.inf, -np.inf]]


@pytest.mark.parametrize("compiled", [True, False])
def test_forward_and_backward_walks_are_legal_paths(compiled):
    walker = walker_of(ab.envs.Hypergrid(3, 9) if compiled else Subsets(), width=8)
    graph, fuse = walker.model.graph, walker.model.fuse
    forward = fuse(lambda key: walker.forward(key, 48))(KEY)
    assert_legal(graph, forward)
    ends = jax.tree.map(np.asarray, forward).ends
    backward = fuse(walker.backward)(KEY, ends)
    assert_legal(graph, backward)
    np.testing.assert_array_equal(jax.tree.map(np.asarray, backward).ends, ends)


def test_samples_follow_the_exact_distribution_when_lanes_are_halved():
    sampler = ab.train(ab.envs.Hypergrid(2, 12, "cosine"), steps=150, width=32)
    every, chances = sampler.distribution()
    counts = np.bincount(sampler.sample(100_000).states @ [12, 1], minlength=144)
    expected = 100_000 * chances
    assert ((counts[every.states @ [12, 1]] - expected) ** 2 / expected).sum() < 143 + 4 * 17
    np.testing.assert_allclose(sampler.log_prob(every.objects), np.log(chances), atol=1e-4)


@pytest.mark.parametrize(
    ("steering", "expected"),
    [
        ({}, 0.9),
        ({"epsilon": 0.5}, 0.7),
        ({"temperature": 2.0}, 0.75),
    ],
)
def test_exploration(steering, expected):
    table = jnp.zeros((2, 4)).at[0, 0].set(np.log(9))
    walker = walker_of(ab.envs.Hypergrid(1, 2), policy=Tabular(table))
    batch = jax.jit(lambda key: walker.forward(key, 20_000, **steering))(KEY)
    assert (batch.length == 2).mean() == pytest.approx(expected, abs=0.01)
    assert batch.on_policy.all() == (not steering)


def test_a_walk_follows_the_guide_again_after_leaving_it():
    onward = jnp.zeros((6, 4)).at[:, 0].set(50)
    walker = walker_of(ab.envs.Hypergrid(1, 6), policy=Tabular(onward))
    guide = build_guide(np.array([[0], [3]], np.int32), np.array([[0, -50.0], [-50, 0]]), 4)
    batch = jax.jit(lambda key, guide: walker.forward(key, 8, guide=guide, guided=4))(KEY, guide)
    assert batch.length.tolist() == [4] * 4 + [6] * 4


def test_an_exact_policy_estimates_log_z_with_no_variance():
    dag = RandomDag(3, zeros=False)
    sampler = ab.Trainer(TableEnv(dag), policy=exact_policy(dag), recipe="paper").sampler()
    found, log_z = sampler.evaluate(), logsumexp(dag.log_rewards)
    for name in ("log_z", "log_z_exact", "log_z_learned", "elbo", "eubo"):
        assert found[name] == pytest.approx(log_z, abs=1e-5)
    assert found["ess"] == pytest.approx(1) and found["correlation"] == pytest.approx(1)
    assert max(found["tv"], found["jsd"], found["l1"], found["tv_bound"]) < 1e-5
    assert 0 < found["l1_sampled"] < 2e-3


def test_measures_of_an_inexact_policy_match_enumeration():
    dag = RandomDag(3, zeros=False)
    blank = Tabular(jnp.zeros((dag.size, 7)))
    found = ab.Trainer(TableEnv(dag), policy=blank, recipe="paper").sampler().evaluate(50_000)
    learned = dag.ends(np.where(dag.allowed, 0, -np.inf))[dag.allowed[:, -1]]
    log_z = logsumexp(dag.log_rewards)
    target = np.exp(dag.log_rewards - log_z)[dag.allowed[:, -1]]
    assert found["tv"] == pytest.approx(np.abs(learned - target).sum() / 2, abs=1e-6)
    assert found["l1"] == pytest.approx(np.abs(learned - target).mean(), abs=1e-6)
    assert found["jsd"] == pytest.approx(jensenshannon(learned, target) ** 2, abs=1e-6)
    assert found["elbo"] < log_z < found["eubo"]
    assert found["log_z"] == pytest.approx(log_z, abs=0.1)
    assert found["log_z_error"] == pytest.approx(abs(log_z), abs=1e-5)


def test_priorities_of_1_and_9():
    np.testing.assert_allclose(priorities(np.log([1, 9]) + 1000, np.ones(2), "reward"), [0.1, 0.9])
    np.testing.assert_allclose(priorities(np.zeros(2), np.array([1, 9]), "loss"), [0.1, 0.9])
    np.testing.assert_allclose(priorities(np.full(2, -np.inf), np.zeros(2), "mixed"), [0.5, 0.5])


def test_a_full_memory_takes_a_better_object_and_shares_no_array():
    memory, states = Memory(1, capacity=8), np.arange(8, dtype=np.int32)[:, None]
    memory.add(states, np.arange(8.0), np.zeros(8))
    states[:] = -5
    memory.add(np.array([[99]], np.int32), np.array([50.0]), np.zeros(1))
    for start in range(100, 200, 5):
        memory.add(np.arange(start, start + 5)[:, None], np.zeros(5), np.zeros(5))
        memory.trim()
    assert len(memory) <= 8 and {99, 7} <= set(memory.states[:, 0].tolist())


@pytest.mark.parametrize(
    "env",
    [ab.envs.Sequences("AB", 5, len, min_length=3), ab.envs.DAGs(4, len), Subsets("abcdef")],
)
def test_variants_are_objects_and_mostly_new(env):
    graph, rng = walker_of(env, width=8).model.graph, np.random.default_rng(0)
    first = Variants(graph).at_random(200, rng)
    second = Variants(graph)(first, rng)
    assert np.asarray(graph.masks(np.vstack([first, second])).legal)[:, -1].all()
    assert (first != second).any(axis=1).mean() > 0.5


@pytest.mark.parametrize(("lanes", "width"), [(256, 163), (16, 163), (256, 600)])
def test_a_draw_on_the_edge_of_a_group_is_legal(lanes, width):
    rng = np.random.default_rng(0)
    logits, legal = np.float32(rng.normal(size=(lanes, width))), rng.random((lanes, width)) < 0.3
    weights = np.exp(logits) * legal
    edges = weights.cumsum(axis=1) / weights.sum(axis=1, keepdims=True)

    def draw(logits, legal, uniform):
        out = SimpleNamespace(forward_logits=logits, masks=SimpleNamespace(legal=legal))
        return choose_action(out, None, uniform, None, Steering())

    # Only optimised code fuses a product with a sum.
    options = {"xla_backend_optimization_level": 3, "xla_cpu_use_fusion_emitters": True}
    draw = jax.jit(draw, compiler_options=options if "XLA_FLAGS" in os.environ else {})
    for _ in range(200):
        uniform = edges[np.arange(lanes), 16 * rng.integers(1, width // 16, lanes) - 1]
        actions = draw(logits, legal, np.float32(uniform * (1 + 6e-8 * rng.integers(-3, 4, lanes))))
        assert legal[np.arange(lanes), np.asarray(actions)].all()
