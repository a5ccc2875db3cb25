import itertools
import json
import math
import random

import jax
import networkx as nx
import numpy as np
import pytest
from scipy.special import logsumexp
from support import words

import anabranch as ab
from anabranch.envs import DAGs, FactorGraph, Hypergrid, Ising, Mutants, Sequences, Sets
from anabranch.formats.text import as_text
from anabranch.graphs.build import as_graph
from anabranch.graphs.listing import list_states, log_size
from anabranch.graphs.scorer import Scorer


def flat(obj):
    return 0.0


def everything(env):
    graph = as_graph(env)
    listing = list_states(graph)
    states = listing.states[listing.can_stop]
    return graph, states, Scorer(graph).inspect(states)


SPACES = {
    "grid": (lambda: Hypergrid(3, 4), 64),
    "one node": (lambda: Hypergrid(1, 1), 1),
    "chain": (lambda: ab.envs.chain(3, 4), 64),
    "permuted chain": (lambda: ab.envs.permuted_chain(4, 2, order="fixed"), 16),
    "factor graph": (lambda: ab.envs.factor_graphs1(4, 3), 81),
    "words": (lambda: Sequences("ABC", 3, flat), 27),
    "short words": (lambda: Sequences("AB", 3, flat, min_length=0), 15),
    "either end": (lambda: Sequences("AB", 4, flat, min_length=2, order="ends"), 28),
    "any position": (lambda: Sequences(["x", "yy"], 4, flat, order="any"), 16),
    "insertions": (lambda: Sequences("AB", 4, flat, min_length=1, order="any"), 30),
    "mutants": (lambda: Mutants("ACGT", "ACGT", flat, max_mutations=2, fixed=[1]), 1 + 9 + 27),
    "sets": (lambda: Sets("abcde", flat, size=2), 10),
    "multisets": (lambda: Sets(3, flat, max_size=3, repeats=3), 20),
    "3 nodes": (lambda: DAGs("xyz", flat), 25),
    "4 nodes": (lambda: DAGs(4, flat), 543),
    "forests": (lambda: DAGs(4, flat, max_parents=1), 125),
    "lattice": (lambda: Ising(2), 16),
    "rows": (lambda: Ising(3, order="fixed"), 512),
}


@pytest.mark.parametrize("name", SPACES)
def test_built_in_spaces_keep_the_rules_and_have_the_right_objects(name):
    make, count = SPACES[name]
    ab.check(make())
    graph, states, _ = everything(make())
    texts = [as_text(obj) for obj in graph.readable(states)]
    assert len(texts) == len(set(texts)) == count
    np.testing.assert_array_equal(graph.encode(graph.readable(states)), states)
    np.testing.assert_array_equal(graph.encode(texts), states)


def test_there_are_29281_dags_on_five_nodes():
    graph = as_graph(DAGs(5, flat))
    states = list_states(graph).states
    assert len(states) == 29_281
    assert all(
        nx.is_directed_acyclic_graph(nx.DiGraph(list(g))) for g in graph.readable(states[::97])
    )


@pytest.mark.parametrize(
    ("dims", "size", "reward", "log_z", "modes"),
    [
        (2, 8, "easy", 2.776581, 4),
        (2, 8, "sparse", 3.332433, 4),
        (4, 20, "sparse", 9.285819, 256),
        (4, 32, "easy", 10.502560, 1296),
    ],
)
def test_hypergrid_reference_values(dims, size, reward, log_z, modes):
    env = Hypergrid(dims, size, reward)
    _, _, log_rewards = everything(env)
    assert logsumexp(log_rewards) == pytest.approx(log_z, abs=1e-5)
    assert (log_rewards >= env.mode_threshold).sum() == modes


@pytest.mark.parametrize(("size", "per_axis"), [(21, 2), (11, 0), (16, 2), (256, 50), (128, 26)])
def test_hypergrid_bands_are_compared_in_integers(size, per_axis):
    env = Hypergrid(1, size)
    assert (everything(env)[2] >= env.mode_threshold).sum() == per_axis


def test_deceptive_and_cosine_rewards():
    a = np.abs(np.array(list(itertools.product(range(32), repeat=2))) / 31 - 0.5)
    deceptive = 1e-5 + 0.1 * (a <= 0.1).any(axis=1) + 2 * ((a > 0.3) & (a < 0.4)).all(axis=1)
    bumps = (np.cos(50 * a) + 1) * np.exp(-((5 * a) ** 2) / 2) / math.sqrt(2 * math.pi)
    for name, expected in [("deceptive", deceptive), ("cosine", 0.1 + 0.5 * bumps.prod(axis=1))]:
        _, states, log_rewards = everything(Hypergrid(2, 32, name))
        np.testing.assert_allclose(np.exp(log_rewards), expected[states @ [32, 1]], rtol=1e-4)


def test_factor_graph_reward_and_energy():
    rng = np.random.default_rng(0)
    pair, triple = rng.normal(size=(3, 2)), rng.normal(size=(1, 2, 3))
    pair[0, 1] = -np.inf
    env = FactorGraph([2, 3, 1], [([1, 0], pair), ([2, 0, 1], triple), ([], 0.5)], order="any")
    expected = pair.T + triple[0] + 0.5
    pair[:] = 0  # what was handed over is not shared
    graph, states, log_rewards = everything(env)
    np.testing.assert_allclose(log_rewards, expected[states[:, 0], states[:, 1]], atol=1e-6)
    energy = graph.view(np.array([[-1, -1, -1], [0, 2, -1], [1, 0, 0]], np.int32)).energy
    np.testing.assert_allclose(energy[:2], [-0.5, triple[0, 0, 2] - expected[0, 2]], atol=1e-6)
    assert np.isfinite(energy[2])


def test_chain_has_the_papers_entropy():
    entropies = []
    for instance in range(40):
        joint = np.zeros((12,) * 5)
        for scope, table in ab.envs.chain(instance=instance).factors:
            joint += table.reshape([12 if axis in scope else 1 for axis in range(5)])
        joint -= logsumexp(joint)
        entropies.append(-(np.exp(joint) * joint).sum())
    assert np.median(entropies) == pytest.approx(4.1, abs=0.5)


def test_ising_matches_the_transfer_matrix():
    rows = np.array(list(itertools.product([-1, 1], repeat=3)))
    within = 0.4 * (rows * np.roll(rows, 1, axis=1)).sum(axis=1) + 0.1 * rows.sum(axis=1)
    transfer = np.exp(0.4 * rows @ rows.T + within)
    _, _, log_rewards = everything(Ising(3, coupling=0.4, field=0.1, order="fixed"))
    expected = np.log(np.trace(np.linalg.matrix_power(transfer, 3)))
    assert logsumexp(log_rewards) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["ChestClinic", "sample_grid3x3", "sample_grid4x4"])
def test_uai_models_have_their_exact_log_z(data, name):
    path = data / "uai" / f"{name}.uai"
    exact = json.loads(path.with_suffix(".exact.json").read_text())
    _, states, log_rewards = everything(FactorGraph.read(path, f"{path}.evid"))
    assert logsumexp(log_rewards) == pytest.approx(exact["ln_Z"], abs=1e-4)
    ones = np.exp(log_rewards - exact["ln_Z"]) @ states
    np.testing.assert_allclose(ones, np.array(exact["marginals"])[:, 1], atol=1e-4)


def test_the_three_kinds_of_reward_agree():
    table = {word: float(word.count("B")) for word in words("AB", 3)}
    kinds = [
        table,
        lambda word: word.count("B"),
        ab.envs.PythonReward(lambda batch: np.array([table[w] for w in batch]), batched=True),
        jax.jit(lambda letters: letters.sum()),
    ]
    found = [everything(Sequences("AB", 3, reward))[2] for reward in kinds]
    np.testing.assert_allclose(found, [found[0]] * 4)
    assert found[0].sum() == 12


def test_a_huge_space_is_refused_without_listing():
    graph = as_graph(Hypergrid(10, 128))
    assert log_size(graph) > 20
    with pytest.raises(ab.InputError, match="too many to list"):
        list_states(graph)
    with pytest.raises(ab.InputError, match="too large"):
        Hypergrid(10**6, 10**6)


def test_building_and_training_change_no_global_state():
    def state():
        return np.random.get_state()[1].tolist(), random.getstate(), dict(jax.config.values)

    before = state()
    ab.train(ab.envs.factor_graphs1(3, 2), steps=2, width=8)
    assert state() == before
