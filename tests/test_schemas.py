import csv
import itertools
import math
from pathlib import Path

import numpy as np
import pytest

import anabranch as ab
from anabranch.posterior.bits import as_matrix
from anabranch.schemas import learn, steps
from anabranch.schemas.log import Log
from anabranch.schemas.simulate import random_graph, simulated_log

QUICK = {"method": "mcmc", "steps": 200}
DIAMOND = np.array([0, 1, 1, 6])


def named(parents):
    return {(f"e{i}", f"e{j}") for i, j in np.argwhere(as_matrix(parents))}


def simulated(parents, episodes=150, noise=0.03, is_any=None):
    is_any = np.zeros(len(parents), bool) if is_any is None else is_any
    return simulated_log(parents, is_any, episodes, noise, np.random.default_rng(0))


@pytest.mark.parametrize("gate", ["and", "or"])
def test_a_diamond_and_its_gate(gate):
    schema = learn(simulated(DIAMOND, is_any=np.arange(4) == 3 * (gate == "or") - (gate == "and")))
    assert schema.method == "exact" and set(schema.edges) == named(DIAMOND)
    assert schema.to_networkx().nodes["e3"]["gate"] == gate
    assert schema.ready(["e0", "e1"]) == pytest.approx(
        {"e2": 1, "e3": float(gate == "or")}, abs=0.02
    )
    assert schema.validation["log_density"] > schema.validation["log_density_without_edges"]
    assert schema.validation["unexplained"] == []


def test_a_larger_graph_beats_the_baseline():
    parents, _ = random_graph(10, np.random.default_rng(4))
    log, truth = simulated(parents), named(parents)
    ours, theirs = set(learn(log, **QUICK).edges), set(ab.schemas.dependency_graph(log).edges)
    assert len(ours ^ truth) <= 3 < len(theirs ^ truth) and len(theirs & truth) > len(truth) / 2


def test_the_choices_of_one_actor_are_a_distribution():
    orders = [np.argsort(order) + 1.0 for order in itertools.permutations(range(4))]
    logs = (steps.OneAtATime(Log.of("abcd", order, "order")) for order in orders)
    chances = np.exp([log.log_likelihood(np.array([[0, 1, 0, 6]]))[0] for log in logs])
    # After a, its own b is three times as likely as c.
    assert sorted(chances)[-3:] == pytest.approx([1 / 8, 3 / 8, 1 / 2], rel=1e-3)
    assert chances.sum() == pytest.approx(1, abs=1e-3)


def test_order_only_survives_a_slip():
    episodes = [list(order) for order in ["abcde"] * 12 + ["acbde"] * 12 + ["bcdea"]]
    schema = learn(episodes)
    assert schema.likelihood == "steps"
    assert set(schema.edges) == {tuple(edge) for edge in ("ab", "ac", "bd", "cd", "de")}
    block = schema.blocks()
    assert [(part.kind, part.events) for part in block.parts][:2] == [
        ("event", ["a"]),
        ("parallel", ["b", "c"]),
    ]
    assert schema.sub_schema("b").edges == [("a", "b")] and schema.sub_schema(["a", "e"]).edges == [
        ("a", "e")
    ]


def test_presence_only_and_beliefs():
    episodes = [set(), {"a"}, {"a", "b"}, {"a", "b", "c"}] * 30
    assert learn(episodes).edges == [("a", "b"), ("b", "c")]
    assert ("a", "b") not in learn(episodes, beliefs={("a", "b"): 0}).edges


@pytest.mark.parametrize("likelihood", ["gates", "steps"])
def test_tied_times_imply_no_order(likelihood):
    episodes = [{"a": t, "b": 2 * t, "c": 2 * t} for t in np.linspace(1, 3, 40)]
    assert learn(episodes, likelihood=likelihood).edges == [("a", "b"), ("a", "c")]


def test_probes_tell_a_habit_from_a_requirement():
    rng, table = np.random.default_rng(0), []
    for i in range(100):
        table += [
            (i, name, t, "") for name, t in zip("abc", rng.exponential(1, 3).cumsum(), strict=True)
        ]
    table += [(f"a{i}", name, t, "a") for i in range(10) for t, name in enumerate("bc", 1)]
    table += [(f"b{i}", "a", 1, "b") for i in range(10)]
    schema = learn(
        dict(zip(["episode", "event", "time", "withheld"], zip(*table, strict=True), strict=True))
    )
    assert list(schema.shown().edges(data="kind")) == [("a", "b", "habit"), ("b", "c", "required")]
    assert len(ab.schemas.probes(schema, "pairs")) == 6


def test_loops_and_choices_are_reported(cli):
    rows = [
        f"{i},{event}"
        for i in range(30)
        for event in ["ask", "check", "ask", "check", ["pay", "refuse"][i % 2]]
    ]
    Path("log.csv").write_text("\n".join(["case,activity", *rows]))
    problems = " ".join(cli("schema learn log.csv")["validation"]["unexplained"])
    assert "loops" in problems and "'pay' and 'refuse' exclude each other" in problems


def test_a_schema_is_saved_queried_and_drawn(cli):
    Path("log.csv").write_text(ab.schemas.SAMPLE.read_text().replace("serve", "<script>"))
    found = cli("schema learn log.csv --out s --export s.html --export s.dot")
    assert len(found["edges"]) == 5 and ["brew tea", "<script>"] in found["edges"]
    assert (
        "<script>" not in Path("s.html").read_text()
        and "&lt;script&gt;" in Path("s.html").read_text()
    )
    again = cli("schema show s --validate log.csv")
    assert again["ancestor_probability"] == found["ancestor_probability"]
    assert again["validation"]["fit"] == 1 and math.isclose(
        again["ready"]["slice bread"], 1, abs_tol=0.1
    )
    assert "never overwritten" in cli("schema learn log.csv --out s", fails=True)
    Path("s/schema.safetensors").write_bytes(Path("s/schema.safetensors").read_bytes()[:99])
    assert "damaged" in cli("schema show s", fails=True)


def test_a_real_recipe(data):
    path = data / "events/recipes-clean/ramen.csv"
    lines = path.with_suffix(".edges.csv").read_text().splitlines()[1:]
    truth, found = {tuple(row) for row in csv.reader(lines)}, set(learn(path, **QUICK).edges)
    assert len(found & truth) >= 0.75 * len(truth)


def test_a_required_order_is_met_by_a_path():
    schema = learn([list("abc")] * 20 + [list("cab")], required=[("a", "c")])
    assert schema.edges == [("a", "b"), ("b", "c")] and schema.ancestor_probability[0, 2] > 0.999


def test_one_untied_episode_does_not_order_the_tied_ones():
    episodes = [{"a": 1, "b": 1, "c": 2}] * 99 + [{"a": 1, "b": 2, "c": 3}]
    assert ("a", "b") not in learn(episodes).edges
