import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp
from support import (
    SMALL,
    Counted,
    RandomDag,
    Subsets,
    SubsetsWithParents,
    TableEnv,
    Tabular,
    grid,
    total_variation,
    words,
)

import anabranch as ab
from anabranch import objectives
from anabranch.envs import Conditional, JaxReward, Sequences

FAST = SMALL | {"learning_rate": 1e-2, "average": True, "search_budget": 64}


def assert_good(sampler, tv=0.04):
    assert sampler.result["tv_policy"] < tv
    assert sampler.result["log_z_error"] < 0.1
    assert sampler.result["log_z"] == pytest.approx(sampler.result["log_z_exact"], abs=0.02)


@pytest.mark.parametrize("objective", objectives.OBJECTIVES)
def test_every_objective_learns_with_search(objective):
    assert_good(ab.train(grid(4), steps=600, recipe="paper", objective=objective, **FAST))


@pytest.mark.parametrize(
    "options",
    [
        {"epsilon": 0.5},
        {"sampling_temperature": 3.0},
        {"replay_mix": 0.75, "replay_by": "loss"},
        {"backward": "uniform", "epsilon": 0.1},
        {"thompson_mix": 0.5},
        {"search_mix": 0.5, "search_memory": 4, "search_rule": "optimistic"},
        {"search_mix": 0.5, "search_mode": "tree"},
        {"search_mix": 1.0, "search_mode": "no-reward", "search_period": 3, "search_lag": 1},
    ],
    ids=str,
)
def test_training_off_policy_is_unbiased(options):
    assert_good(ab.train(grid(4), steps=800, recipe="on-policy", **FAST, **options))


def test_a_batchs_loss_does_not_depend_on_how_it_was_drawn():
    plain, wild = (ab.Trainer(grid(), recipe="on-policy", width=8, epsilon=e) for e in (0, 0.9))
    batch = wild.propose()
    assert plain.loss(batch) == wild.loss(batch) > 0
    before = plain.loss(batch)
    assert plain.update(batch) == pytest.approx(before) and plain.loss(batch) < before


@pytest.mark.parametrize("objective", ["db", "subtb"])
def test_forward_looking_training(objective):
    env = ab.envs.chain(3, 3)
    sampler = ab.train(env, steps=800, recipe="paper", objective=objective, **FAST)
    assert sampler.search().mode == "energy"
    assert_good(sampler)


def test_reward_temperature():
    env = ab.envs.chain(2, 3)
    sampler = ab.train(env, steps=400, reward_temperature=3, **SMALL)
    every, chances = sampler.policy_alone().distribution()
    tempered = every.log_rewards / 3
    assert np.abs(chances - np.exp(tempered - logsumexp(tempered))).sum() / 2 < 0.02
    assert sampler.log_z == pytest.approx(logsumexp(tempered), abs=0.05)


def test_a_graph_with_one_node():
    sampler = ab.train(ab.envs.Hypergrid(1, 1, "cosine"), steps=40, **SMALL)
    assert sampler.sample(3).objects == [[0]] * 3 and sampler.result["tv"] == 0
    assert np.isfinite(sampler.result["loss"])


def test_every_trajectory_stops_at_once():
    policy = Tabular(jnp.zeros((6, 4)).at[:, 1].set(50))
    trainer = ab.Trainer(
        ab.envs.Hypergrid(1, 6), policy=policy, recipe="on-policy", objective="subtb"
    )
    assert (trainer.propose().length == 1).all() and np.isfinite(trainer.step())


@pytest.mark.parametrize("objective", [None, "tb"])
def test_adding_1000_to_every_log_reward(objective):
    found = []
    for shift in (0, 1000):
        env = Sequences("ACG", 3, Counted(shift), order="ends")
        sampler = ab.train(env, steps=200, objective=objective, **SMALL)
        objects = words("ACG", 3)
        found.append(
            (total_variation(sampler, objects, list(map(Counted.truth, objects))), sampler.log_z)
        )
    (tv, log_z), (shifted_tv, shifted_log_z) = found
    assert max(tv, shifted_tv) < 0.03
    assert shifted_log_z - log_z == pytest.approx(1000, abs=0.03)


@pytest.mark.parametrize("objective", ["db", "subtb", "tb", "variance", "fm"])
def test_objects_with_no_reward_are_not_sampled(objective):
    def log_reward(letters):
        return jnp.where(letters.sum() == 2, 0.5 * letters[0], -jnp.inf)

    env = Sequences("ABC", 4, JaxReward(log_reward), order="ends")
    sampler = ab.train(env, steps=1000, objective=objective, **SMALL)
    assert np.isinf(sampler.policy_alone().sample(4000).log_rewards).mean() < 0.01
    assert sampler.result["tv_policy"] < 0.04


def test_with_no_budget_it_stops_when_it_is_good():
    result = ab.train(grid(), **SMALL).result
    assert result["stopped_by"] == "converged" and result["tv"] < 0.02 and result["steps"] < 3000


def test_seconds_are_a_budget(monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(
        "anabranch.training.loop.time", type("Clock", (), {"monotonic": lambda: next(ticks) / 8})
    )
    result = ab.train(grid(), seconds=20, started=0.1, **SMALL).result
    assert result["stopped_by"] == "seconds" and 16 < result["seconds"] <= 20 and result["steps"]


def test_the_seed_fixes_the_result():
    first, again, other = (ab.train(grid(), steps=40, seed=s, **SMALL) for s in (1, 1, 2))
    assert first.sample(50).objects == again.sample(50).objects != other.sample(50).objects
    assert first.sample(50).objects != first.sample(50).objects


@pytest.mark.parametrize(
    ("env", "options"),
    [
        (Subsets(), {"recipe": "paper", "objective": "fm"}),
        (SubsetsWithParents(), {"recipe": "paper", "objective": "db-stop"}),
        (SubsetsWithParents(), {}),
    ],
)
def test_plain_python_environments(env, options):
    sampler = ab.train(env, steps=300, **FAST, **options)
    objects = env.everything()
    assert total_variation(sampler, objects, list(map(env.truth, objects))) < 0.04
    assert len(env.scored) == len(set(env.scored)) == sampler.reward_calls


def test_a_python_tree_whose_actions_outgrow_what_was_surveyed(monkeypatch):
    class Bush:
        is_tree = True

        def start(self):
            return ()

        def actions(self, path):
            return [] if len(path) == 2 else range(9 if path == (1,) else 2)

        def step(self, path, action):
            return (*path, action)

        def log_reward(self, path):
            return path[1] / 4

    monkeypatch.setattr("anabranch.graphs.python.SURVEY_WALKS", 0)
    monkeypatch.setattr("anabranch.graphs.python.SPARE_STATES", 0)
    sampler = ab.train(Bush(), steps=300, search_mix=0.25, **FAST)
    every, chances = sampler.policy_alone().distribution()
    assert len(every) == 11
    np.testing.assert_allclose(chances, jax.nn.softmax(every.log_rewards), atol=0.01)
    search = sampler.search(workers=1)
    search.exhaust()
    assert search.log_z == pytest.approx(logsumexp(every.log_rewards))


@pytest.mark.parametrize("kind", ["python", "jax"])
def test_two_conditions_with_opposite_rewards(kind):
    reward = {
        "python": lambda word, sign: sign * word.count("B"),
        "jax": JaxReward(lambda letters, sign: sign * letters.sum()),
    }[kind]
    env = Conditional(Sequences("AB", 3, len, order="any"), goals=[1.0, -1.0], log_reward=reward)
    sampler = ab.train(env, steps=500, search_mix=0.25, **FAST)
    objects = words("AB", 3)
    for sign in (1.0, -1.0):
        log_rewards = [sign * word.count("B") for word in objects]
        assert total_variation(sampler, objects, log_rewards, condition=sign) < 0.03
        drawn = sampler.sample(5, condition=sign)
        assert drawn.log_rewards.tolist() == [sign * word.count("B") for word in drawn.objects]
    search = sampler.search()
    search.exhaust()
    np.testing.assert_allclose(search.log_flows[:2], 3 * np.log1p(np.exp([1, -1])), atol=1e-5)
    with pytest.raises(ab.InputError, match="name a condition"):
        sampler.sample(1)


def test_temperatures_share_their_rewards_and_interpolate():
    env = SubsetsWithParents("abc")
    sampler = ab.train(Conditional(env, temperatures=[0.5, 0.7, 1, 2, 4]), steps=500, **SMALL)
    assert len(env.scored) == 8
    for temperature in (0.5, 1.3, 4):
        log_rewards = [env.truth(s) / temperature for s in env.everything()]
        assert total_variation(sampler, env.everything(), log_rewards, condition=temperature) < 0.05


@pytest.mark.parametrize(
    ("policy", "env"),
    [
        (
            "transformer",
            Sequences("AB", 4, JaxReward(lambda w: 1.0 * w[0] * w[3] - w[1]), order="any"),
        ),
        ("graph", ab.envs.DAGs(3, JaxReward(lambda a: 1.5 * a[0, 1] - a.sum()))),
        (
            lambda shapes, key, width: eqx.nn.MLP(
                shapes.features[0], shapes.outputs, width, 1, key=key
            ),
            TableEnv(RandomDag(1)),
        ),
    ],
    ids=["transformer", "graph", "equinox"],
)
def test_other_policies(policy, env):
    assert_good(ab.train(env, steps=500, policy=policy, **SMALL))


class Heads(eqx.Module):
    table: jax.Array
    flow: str = eqx.field(static=True)

    def __call__(self, features):
        out = features.ravel().astype(self.table.dtype) @ self.table
        return (
            out[:2],
            None,
            {"scalar": out[2], "column": out[2:3], "none": None, "pair": out[2:]}[self.flow],
        )


def test_the_shapes_and_precision_of_a_policys_heads():
    table = jnp.asarray(np.random.default_rng(0).normal(size=(6, 4)), jnp.bfloat16)

    def trainer(flow, dtype=jnp.float32, **options):
        policy = Heads(table.astype(dtype), flow)
        return ab.Trainer(ab.envs.Hypergrid(1, 6), policy=policy, recipe="on-policy", **options)

    batch = trainer("scalar").propose()
    losses = [
        t.loss(batch)
        for t in (trainer("scalar"), trainer("column"), trainer("scalar", jnp.bfloat16))
    ]
    assert losses == pytest.approx([losses[0]] * 3, rel=1e-6)
    with pytest.raises(ab.InputError, match="a policy gives"):
        trainer("pair")
    with pytest.raises(ab.InputError, match="add a flow head, or use the objective tb"):
        trainer("none")
    with pytest.raises(ab.InputError, match="search needs a log-flow"):
        trainer("none", objective="tb", search_mix=0.5)


def test_a_users_objective_with_parameters_and_a_users_source():
    class OwnLogZ(eqx.Module):
        log_z: jax.Array

        def __call__(self, steps):
            return jnp.square(10 * self.log_z - objectives.log_weight(steps))

    def wild(walker, key, count, plan):
        return walker.forward(key, count, epsilon=1.0)

    trainer = ab.Trainer(grid(4), objective=OwnLogZ(jnp.zeros(())), source=wild, width=32)
    while trainer.steps < 600:
        trainer.advance(600)
    found = trainer.sampler().evaluate()
    assert found["tv_policy"] < 0.04
    assert 10 * trainer.params.objective[0] == pytest.approx(found["log_z_exact"], abs=0.1)


def test_log_prob_in_a_space_too_large_to_list():
    sampler = ab.Trainer(ab.envs.Ising(6), policy=Tabular(jnp.zeros((36, 110)))).sampler()
    np.testing.assert_allclose(
        sampler.log_prob(sampler.sample(2).objects), -36 * np.log(2), atol=1e-3
    )
    assert "tv" not in sampler.evaluate(256)


def test_log_prob_of_what_is_not_an_object():
    sampler = ab.Trainer(ab.envs.Sets("abc", len, size=2), width=8).sampler()
    assert np.isinf(sampler.log_prob([("a",), ("a", "b", "c"), ("a", "a")])).all()
    assert np.exp(sampler.log_prob([("b", "a"), ("a", "c"), ("b", "c")])).sum() == pytest.approx(1)
    with pytest.raises(ab.InputError, match="unknown item 'z'"):
        sampler.log_prob([("a", "z")])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": 3}, "try 'steps'"),
        ({"batch_size": 0}, "cannot be 0"),
        ({"epsilon": 2}, "at most 1"),
        ({"steps": 1.5}, "whole number"),
        ({"objective": "nope"}, "one of db"),
        ({"forward_looking": True}, "needs an environment with `energy`"),
        ({"policy": "graph"}, "needs a space of graphs"),
        ({"search_mix": 0.8, "replay_mix": 0.8}, "add up to over 1"),
    ],
)
def test_wrong_options_say_what_to_change(options, message):
    with pytest.raises(ab.InputError, match=message):
        ab.train(grid(), **options)
