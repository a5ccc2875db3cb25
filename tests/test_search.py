import numpy as np
import pytest
from scipy.special import logsumexp
from support import Counted, RandomDag, Subsets, TableEnv, exact_policy, grid, words

import anabranch as ab
from anabranch.graphs.index import StateIndex
from anabranch.search import guide
from anabranch.search.kernels import Expansion
from anabranch.search.search import DagSearch, Paths


def search_of(dag, estimates, mode, workers, seed=0, rule="flow"):
    def expand(requests):
        nodes, actions = requests[:, 0], requests[:, 1]
        assert dag.allowed[nodes, actions][actions >= 0].all()
        ends = np.where(actions < 0, nodes, dag.child[nodes, actions])
        return Expansion(
            ends[:, None].astype(np.int32),
            dag.slot[nodes, actions].astype(np.int32),
            np.where(dag.allowed, estimates, -np.inf)[ends].astype(np.float32),
            dag.allowed[ends],
            dag.log_pb[ends].astype(np.float32),
            dag.energies[ends].astype(np.float32),
            np.where(requests[:, 2], dag.log_rewards[ends], np.nan).astype(np.float32),
        )

    return DagSearch(expand, np.zeros((1, 1), np.int32), dag.size, mode, workers, seed, rule)


def plain_flows(search, dag):
    flows = np.full(dag.allowed.shape, np.nan)
    flows[search.dag.states[:, 0]] = search.dag.log_flow - search.dag.energy[:, None]
    return flows


@pytest.mark.parametrize("workers", [1, 4, 16])
@pytest.mark.parametrize("mode", ["terminating", "energy", "no-reward", "tree"])
def test_an_exhausted_search_is_exact(mode, workers):
    for seed in range(100):
        dag = RandomDag(seed)
        estimates = np.random.default_rng(seed).normal(0, 3, dag.allowed.shape)
        search = search_of(dag, estimates, mode, workers, seed)
        search.run(100_000)
        assert search.exhausted
        assert (search.nodes, search.edges) == (dag.size, (dag.child >= 0).sum())
        terminal = dag.log_rewards
        if mode == "no-reward":
            terminal = np.where(dag.allowed[:, -1], estimates[:, -1], -np.inf)
        weights = np.exp(terminal) * (dag.paths() if mode == "tree" else 1)
        flows = plain_flows(search, dag)
        np.testing.assert_allclose(dag.ends(flows), weights / weights.sum(), atol=1e-5)
        if mode != "tree":
            np.testing.assert_allclose(flows, dag.flows(terminal), atol=1e-4)


@pytest.mark.parametrize("mode", ["terminating", "energy", "no-reward"])
def test_an_exact_model_is_a_fixed_point(mode):
    for seed in range(60):
        dag = RandomDag(seed)
        search = search_of(dag, dag.flows(), mode, workers=1 + seed % 5)
        search.run(1 + seed % 17)
        held = search.dag.states[:, 0]
        np.testing.assert_allclose(plain_flows(search, dag)[held], dag.flows()[held], atol=1e-4)


@pytest.mark.parametrize("objective", ["db", "fm"])
@pytest.mark.parametrize("forward_looking", [False, True])
def test_an_exact_network_is_a_fixed_point_in_every_convention(objective, forward_looking):
    dag = RandomDag(3, zeros=False)
    sampler = ab.Trainer(
        TableEnv(dag, energy=True),
        policy=exact_policy(dag, forward_looking),
        objective=objective,
        forward_looking=forward_looking,
        recipe="paper",
    ).sampler()
    for mode in ("terminating", "energy", "no-reward"):
        search = sampler.search(mode, workers=2)
        search.run(14)
        held = search.dag.states[:, 0]
        assert len(held) > 3
        np.testing.assert_allclose(plain_flows(search, dag)[held], dag.flows()[held], atol=1e-4)


@pytest.mark.parametrize("rule", ["optimistic", "ments", "disagreement"])
def test_every_rule_of_selection_ends_exact(rule):
    for seed in range(50):
        dag = RandomDag(seed)
        estimates = np.random.default_rng(seed).normal(0, 3, dag.allowed.shape)
        search = search_of(dag, estimates, "energy", 4, seed, rule)
        search.run(100_000)
        assert search.exhausted
        np.testing.assert_allclose(plain_flows(search, dag), dag.flows(), atol=1e-4)


def test_adopted_paths_keep_their_rewards_and_the_search_still_ends_exact():
    score = Counted()
    trainer = ab.Trainer(
        ab.envs.Sequences("ACG", 3, score, order="ends"), recipe="paper", width=8, search_mix=0
    )
    batch, search = trainer.propose(), trainer.sampler().search()
    search.adopt(Paths(*batch[:4], trainer.scorer(batch.ends)))
    ends = {word: row for row, word in enumerate(search.objects) if len(word) == 3}
    assert ends.keys() == set(score.calls)
    assert search.log_flows[list(ends.values())] == pytest.approx(list(map(Counted.truth, ends)))
    search.exhaust()
    assert search.log_z == pytest.approx(logsumexp(list(map(Counted.truth, words("ACG", 3)))))


def test_a_sweep_mends_an_unfinished_search():
    stale = 0
    for seed in range(50):
        dag = RandomDag(seed, zeros=False)
        search = search_of(dag, np.zeros(dag.allowed.shape), "terminating", 1, seed)
        search.run(20)
        before = plain_flows(search, dag)
        search.sweep()
        flows = plain_flows(search, dag)
        stale += not np.allclose(before, flows, equal_nan=True)
        for row, action in np.argwhere(search.dag.child >= 0):
            node = search.dag.states[row, 0]
            child, slot = dag.child[node, action], dag.slot[node, action]
            expected = logsumexp(flows[child]) + dag.log_pb[child, slot]
            assert flows[node, action] == pytest.approx(expected, abs=1e-4)
    assert stale


def test_selection_follows_the_flows():
    dag = next(d for d in map(RandomDag, range(99)) if d.allowed[0].all())
    estimates = np.tile(np.log([1.0, 2, 3, 4]), (dag.size, 1))
    first = []
    for seed in range(2000):
        search = search_of(dag, estimates, "terminating", 1, seed)
        search.run(1)
        first.append(np.argmax(np.append(search.dag.child[0, :-1] >= 0, True)))
    np.testing.assert_allclose(np.bincount(first) / 2000, [0.1, 0.2, 0.3, 0.4], atol=0.03)


def test_a_search_can_be_continued_and_keeps_its_nodes():
    pieces, whole = ab.Search(grid(8)), ab.Search(grid(8))
    pieces.run(64)
    held = pieces.objects
    pieces.run(64)
    whole.run(128)
    assert pieces.objects[: len(held)] == held and pieces.nodes > len(held)
    np.testing.assert_array_equal(pieces.dag.log_flow, whole.dag.log_flow)
    pieces.exhaust()
    assert (pieces.nodes, pieces.edges) == (64, 112)
    assert pieces.log_z == pytest.approx(2.776581, abs=1e-5)
    assert pieces.to_networkx().number_of_edges() == 112


def test_an_exhausted_search_samples_the_reward():
    dag = RandomDag(5)
    search = ab.Search(TableEnv(dag))
    search.exhaust()
    counts = np.bincount(search.sample(20_000).objects, minlength=dag.size)
    target = np.exp(dag.log_rewards - logsumexp(dag.log_rewards))
    assert (target == 0).any() and not counts[target == 0].any()
    np.testing.assert_allclose(counts / 20_000, target, atol=0.012)


def test_all_rewards_zero_is_a_flow_of_zero():
    search = ab.Search(ab.envs.Sequences("AB", 3, lambda word: -np.inf))
    search.exhaust()
    assert search.log_z == -np.inf and not np.isnan(search.dag.log_flow).any()


def test_python_rewards_are_called_once_and_counted():
    score = Counted()
    search = ab.Search(ab.envs.Sequences("ACG", 3, score, order="ends"))
    search.exhaust()
    assert sorted(score.calls) == words("ACG", 3) and search.reward_calls == 27
    assert search.log_z == pytest.approx(logsumexp([Counted.truth(w) for w in score.calls]))
    score.calls.clear()
    ab.Search(ab.envs.Sequences("ACG", 3, score), "no-reward").exhaust()
    assert not score.calls


def test_a_python_environment_is_never_asked_for_an_illegal_action():
    env = Subsets()
    search = ab.Search(env)
    search.exhaust()
    assert search.log_z == pytest.approx(logsumexp([env.truth(s) for s in env.everything()]))


def test_states_that_differ_in_one_coordinate_are_different_nodes():
    base = np.random.default_rng(0).integers(0, 127, 10, dtype=np.int32)
    states = np.unique(np.vstack([base, base + np.eye(10, dtype=np.int32)]), axis=0)
    index = StateIndex(10)
    assert index.add(np.vstack([states, states])).tolist() == 2 * list(range(11))
    search = ab.Search(ab.envs.Hypergrid(10, 128))
    search.run(2000)
    assert len(np.unique(search.dag.states, axis=0)) == search.nodes > 500


def test_the_guide_compares_whole_states(monkeypatch):
    monkeypatch.setattr("anabranch.arrays._multipliers", lambda width: np.zeros(width, np.uint32))
    states = np.arange(40, dtype=np.int32).reshape(20, 2)
    flows = np.column_stack([np.zeros(20), -np.arange(20.0)])
    flows[7] = -np.inf
    table = guide.build_guide(states, flows, 32)
    found, logits = guide.look_up(table, np.array([[38, 39], [38, 37], [14, 15], [2, 3]]), 2)
    assert found.tolist() == [True, False, False, True]
    assert logits[:, 1][found].tolist() == [-19, -1]
