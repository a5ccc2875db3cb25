import json
import math
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from scipy.special import comb, log_softmax, logsumexp, softmax

import anabranch as ab
from anabranch.formats.uai import Factor
from anabranch.inference.elimination import Elimination
from anabranch.inference.guide import build_guide, elimination_order
from anabranch.inference.particles import Weights, assign, pack
from anabranch.inference.policy import outputs, zero_weights
from anabranch.inference.sampled import run
from anabranch.inference.tally import Tally, doubts, estimate

NETWORK = """network "a b" { property x = 1; }  // a comment
variable age { type discrete [ 2 ] { <5, >=7.5 }; property position = (1, 2); }
/* two
lines */
variable Scan { type discrete [3] { Asy/Patch, 12+, "no change" }; }
probability ( age ) { table 0.25, 0.75; }
probability ( Scan | age ) {
  (>=7.5) 0.2, 0.8, 0;
  (<5) 0.6, 0.4, 0;
}
"""
ROWS = "(>=7.5) 0.2, 0.8, 0;\n  (<5) 0.6, 0.4, 0;"


@pytest.mark.parametrize("seed", range(25))
def test_answers_match_enumeration(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 4, 6)
    scopes = [[v] for v in range(6)] + [rng.permutation(6)[: rng.integers(4)] for _ in range(5)]
    factors, joint = [], np.zeros(sizes)
    for scope in scopes:
        table = np.array(rng.normal(300, 1, sizes[scope]))
        table.flat[1:] += np.where(rng.random(table.size - 1) < 0.15, -np.inf, 0)
        factors.append((list(scope), table))
        joint += table[tuple(np.indices(sizes)[scope])]
    joint[1:] = -np.inf
    answer, chances = ab.infer(factors, given={0: 0}), np.exp(joint - logsumexp(joint))
    assert answer.log_z == pytest.approx(logsumexp(joint))
    for v, found in enumerate(answer.marginals.values()):
        expected = np.moveaxis(chances, v, 0).reshape(sizes[v], -1).sum(axis=1)
        np.testing.assert_allclose(list(found.values()), expected, atol=1e-9)
    assert joint[tuple(map(int, answer.best.values()))] == joint.max()
    counts = np.zeros(sizes)
    for row in answer.sample(4000, seed=seed):
        counts[tuple(map(int, row.values()))] += 1
    np.testing.assert_allclose(counts / 4000, chances, atol=0.03)


@pytest.mark.parametrize(
    "rows", [ROWS, "table 0.6 0.2 0.4 0.8 0 0;", "(<5) 0.6 0.4 0; default 0.2, 0.8, 0;"]
)
def test_a_network_through_the_command(cli, rows):
    Path("n.bif").write_text(NETWORK.replace(ROWS, rows))
    found = cli("infer n.bif --given scan=asy/patch --mar m --pr p --samples s.csv -n 3")
    assert found["log_z"] == pytest.approx(math.log(0.3)) and found["reliable"]
    assert found["marginals"]["age"] == pytest.approx({"<5": 0.5, ">=7.5": 0.5})
    assert "is an input" in cli("infer n.bif --mar n.bif", fails=True)
    assert Path("m").read_text() == "MAR\n2 2 0.5 0.5 3 1 0 0\n"
    assert float(Path("p").read_text().split()[1]) == pytest.approx(math.log10(0.3))
    assert Path("s.csv").read_text().count("Asy/Patch") == 3
    assert cli("infer n.bif --given age=>=7.5")["best"] == {"age": ">=7.5", "Scan": "12+"}
    with pytest.raises(ab.InputError, match="evidence is impossible"):
        ab.infer("n.bif", given={"Scan": "no change"})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(<5) 0.6", "(<6) 0.6", "line 9: (<6) are not values of age"),
        ("(<5) 0.6, 0.4, 0;", "", "lacks a row"),
        ("(<5)", "(>=7.5)", "given twice"),
        ("0.25, 0.75", "0.25", "line 6: expected a probability"),
        ("0.25", "0.5", "do not sum to 1"),
        ("[ 2 ]", "[ 3 ]", "claims 3 values"),
        ("| age", "| sex", "'sex' is not a variable"),
        (NETWORK, "", "ends before any variable"),
    ],
)
def test_a_bad_network_names_the_cause(cli, old, new, message):
    Path("n.bif").write_text(NETWORK.replace(old, new))
    assert message in cli("infer n.bif", fails=True)


def magnet(count, coupling):
    """Every pair likes to agree. The answer follows from the number of ones."""
    factors = [(pair, coupling * np.eye(2)) for pair in combinations(range(count), 2)]
    ones = np.arange(count + 1)
    agreeing = comb(ones, 2) + comb(count - ones, 2)
    logs = np.log(comb(count, ones)) + coupling * agreeing + 0.03 * ones
    factors += [([v], [0, 0.03]) for v in range(count)]
    return factors, logsumexp(logs), softmax(logs) @ ones / count


def test_a_wide_model_is_sampled():
    factors, log_z, up = magnet(32, 0.15)
    with pytest.raises(ab.InputError, match="exact inference would need"):
        ab.infer(factors, method="exact")
    answer = ab.infer(factors, steps=400)
    assert answer.method == "gflownet" and answer.reliable
    assert abs(answer.log_z - log_z) < 4 * answer.log_z_error < 0.05
    assert answer.marginals["7"]["1"] == pytest.approx(up, abs=0.01)
    assert set(answer.best.values()) == {"1"}
    assert np.mean([row["7"] == "1" for row in answer.sample(2000)]) == pytest.approx(up, abs=0.04)
    assert ab.infer(factors, steps=400).log_z == answer.log_z


@pytest.mark.parametrize("seed", range(8))
def test_weights_are_unbiased_under_any_network_and_any_zeros(seed):
    rng, sizes = np.random.default_rng(seed), [2, 3, 2, 3, 2, 2, 3, 2, 2, 2]
    factors = []
    for scope in [tuple(rng.permutation(10)[:3].tolist()) for _ in range(12)]:
        table = rng.normal(0, 0.5, [sizes[v] for v in scope])
        table.flat[1:] += np.where(rng.random(table.size - 1) < 0.1, -np.inf, 0)
        factors.append(Factor(scope, table))
    guide = build_guide(sizes, factors, elimination_order(sizes, factors, 8), 8)
    net = Weights(*(np.float32(rng.normal(0, 0.12, w.shape)) for w in zero_weights(10, 3)))
    found = logsumexp([run(guide, net, rng)[1] for _ in range(100)]) - np.log(100)
    assert guide.inexact and found == pytest.approx(Elimination(sizes, factors).log_z, abs=0.04)


def test_training_and_sampling_use_the_same_network():
    rng = np.random.default_rng(0)
    net = Weights(*(np.float32(rng.normal(0, 0.2, w.shape)) for w in zero_weights(5, 3)))
    values, log_weights = assign(pack([3] * 5, [[]] * 5), np.arange(5), net, 7, 0.0, rng)
    taken = np.float32(values[:, None] == np.arange(3)[:, None])
    log_pf = log_softmax(outputs(net, taken)[:, :-1], axis=1)
    np.testing.assert_allclose(-log_weights, (taken * log_pf).sum(axis=(0, 1)), atol=1e-4)


def test_collapsed_samplers_are_doubted():
    def tally(log_z, chance):
        found = Tally(1)
        for _ in range(32):
            found.add(log_z, np.array([chance]))
        return found

    assert doubts(tally(1, 0.5), tally(1, 0.5), estimate(tally(0, 0))) == []
    assert "in a marginal" in doubts(tally(1, 0.9), tally(1, 0.95), None)[0]
    assert "annealing" in doubts(tally(1, 0.5), tally(1, 0.5), estimate(tally(2, 0)))[0]


def test_the_sampler_through_the_command(cli):
    Path("n.bif").write_text(NETWORK)
    found = cli("infer n.bif --given scan=12+ --method gflownet --steps 0")
    assert found["method"] == "gflownet" and found["log_z"] == pytest.approx(math.log(0.7))
    assert abs(found["marginals"]["age"]["<5"] - 1 / 7) < 4 * found["marginal_errors"]["age"]["<5"]
    differ = [(pair, [[-np.inf, 0], [0, -np.inf]]) for pair in combinations(range(3), 2)]
    with pytest.raises(ab.InputError, match="no assignment any weight"):
        ab.infer(differ, method="gflownet")


def test_every_public_model(data):
    cases = []
    for path in sorted(data.glob("*/*.exact.json")):
        exact, stem = json.loads(path.read_text()), str(path).removesuffix(".exact.json")
        if path.parent.name == "uai":
            cases.append((ab.infer(f"{stem}.uai", evidence=f"{stem}.uai.evid"), exact))
        elif path.parent.name == "bif":
            cases += [(ab.infer(f"{stem}.bif", given=e["evidence"]), e) for e in exact.values()]
    assert len(cases) >= 15
    for answer, exact in cases:
        assert answer.log_z == pytest.approx(exact["ln_Z"], abs=1e-6)
        marginals = exact["marginals"]
        if isinstance(marginals, list):
            marginals = {
                str(i): {str(k): p for k, p in enumerate(m)} for i, m in enumerate(marginals)
            }
        for name, expected in marginals.items():
            assert answer.marginals[name] == pytest.approx(expected, abs=1e-6)
