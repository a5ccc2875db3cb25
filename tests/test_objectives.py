from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from support import RandomDag, TableEnv, exact_policy

import anabranch as ab
from anabranch import objectives
from anabranch.objectives import OBJECTIVES, Steps


def random_steps(lengths, seed=0, time=None):
    rng, length = np.random.default_rng(seed), np.array(lengths)
    times = np.arange(time or length.max())

    def column(upto):
        return jnp.where(times < upto[:, None], rng.normal(size=(len(length), len(times))), 0)

    rewards = column(length)
    return Steps(
        length=length,
        log_pf=column(length),
        log_pb=column(length - 1),
        log_flow=column(length),
        log_stop=column(length),
        log_inflow=column(length),
        state_log_reward=rewards,
        log_reward=rewards[np.arange(len(length)), length - 1],
        is_zero=np.zeros(len(length), bool),
        log_z=np.full(len(length), 0.3),
        condition=np.zeros(len(length), int),
    )


def over_all_pairs(steps, decay):
    losses = []
    for b, n in enumerate(steps.length):
        flows = np.append(np.float64(steps.log_flow[b, :n]), steps.log_reward[b])
        sums = np.append(0, np.cumsum(np.float64(steps.log_pf[b, :n] - steps.log_pb[b, :n])))
        i, j = np.triu_indices(n + 1, 1)
        excess = flows[i] + sums[j] - sums[i] - flows[j]
        excess = np.where((j == n) & steps.is_zero[b], np.maximum(excess, 0), excess)
        losses.append(softmax((j - i) * np.log(decay)) @ excess**2)
    return losses


@pytest.mark.parametrize("decay", [1e-6, 0.9, 0.999, 1.0, 1.5, 1e4])
def test_subtb_is_the_sum_over_all_pairs_at_length_1000(decay):
    steps = random_steps([1000, 1, 2, 431])._replace(is_zero=np.array([0, 0, 1, 1], bool))
    loss = jax.jit(partial(objectives.subtrajectory_balance, decay=decay))
    np.testing.assert_allclose(loss(steps), over_all_pairs(steps, decay), rtol=2e-3, atol=1e-6)
    assert np.isfinite(
        jax.grad(lambda f: loss(steps._replace(log_flow=f)).sum())(steps.log_flow)
    ).all()


@settings(max_examples=20)
@given(st.lists(st.integers(1, 6), min_size=4, max_size=4), st.integers(0, 99))
def test_losses_equal_their_equations(lengths, seed):
    steps = random_steps(lengths, seed, time=6)
    s = jax.tree.map(np.asarray, steps)
    edges, stopping, matching, ends, estimates = [], [], [], [], []
    for b, n in enumerate(lengths):
        ratio = s.log_pf[b, :n] - s.log_pb[b, :n]
        edges += list(ratio - np.diff(np.append(s.log_flow[b, :n], s.log_reward[b])))
        stopping += list(ratio[:-1] - np.diff((s.state_log_reward - s.log_stop)[b, :n]))
        matching += list((s.log_inflow - s.log_flow)[b, 1:n])
        ends.append(s.log_flow[b, n - 1] + s.log_pf[b, n - 1] - s.log_reward[b])
        estimates.append(s.log_reward[b] - ratio.sum())

    def mean_square(values):
        return np.square(values).sum() / max(len(values), 1)

    expected = {
        "db": mean_square(edges),
        "db-stop": mean_square(stopping),
        "fm": mean_square(matching) + mean_square(ends),
        "tb": mean_square(0.3 - np.array(estimates)),
        "variance": np.var(estimates),
        "subtb": np.mean(over_all_pairs(steps, 0.9)),
    }
    for name, objective in OBJECTIVES.items():
        assert objective(steps).mean() == pytest.approx(expected[name], rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("name", ["db", "db-stop", "subtb", "tb"])
def test_a_merged_batch_is_the_weighted_sum_of_its_parts(name):
    steps = random_steps([5, 1, 1, 2])
    parts = [jax.tree.map(lambda x, rows=rows: x[rows], steps) for rows in (slice(1), slice(1, 4))]
    weights = {"db": [5, 4], "db-stop": [4, 1]}.get(name, [1, 3])
    merged = np.average([OBJECTIVES[name](part).mean() for part in parts], weights=weights)
    assert OBJECTIVES[name](steps).mean() == pytest.approx(merged, rel=1e-5)


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("forward_looking", [False, True])
def test_every_loss_is_zero_under_exact_flows(name, forward_looking):
    dag = RandomDag(3, zeros=False)
    dag.allowed[:, -1], dag.log_rewards = True, np.random.default_rng(0).normal(size=dag.size)
    dag.log_rewards -= logsumexp(dag.log_rewards)
    options = {"objective": name, "forward_looking": forward_looking, "recipe": "on-policy"}
    policy = exact_policy(dag, forward_looking)
    trainer = ab.Trainer(TableEnv(dag, energy=True), policy=policy, epsilon=0.5, **options)
    batch = trainer.propose()
    assert len(set(batch.length)) > 2 and 1 in batch.length
    assert trainer.loss(batch) < 1e-9


@pytest.mark.parametrize("name", ["db", "subtb", "tb", "fm"])
def test_a_zero_reward_is_penalised_on_one_side(name):
    zeros = jax.tree.map(jnp.zeros_like, random_steps([1]))
    steps = zeros._replace(length=np.array([1]), is_zero=np.array([True]))
    assert OBJECTIVES[name](steps._replace(log_reward=np.array([-3.0]))) == pytest.approx(9)
    assert OBJECTIVES[name](steps._replace(log_reward=np.array([3.0]))) == 0


def test_the_fields_that_an_objective_reads_are_found():
    assert "log_flow" not in objectives.fields_read(objectives.trajectory_balance)
    assert {"log_z"} < objectives.fields_read(jax.jit(objectives.trajectory_balance))
    assert "log_inflow" not in objectives.fields_read(jax.jit(objectives.detailed_balance))
