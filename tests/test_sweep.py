import csv
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from support import Counted, Subsets

import anabranch as ab
from anabranch.experiments.grid import runs_of

GRID = """
Task = "sequences"
alphabet = "AC"
length = 4
steps = 20
recipe = "on-policy"
width = 16
seeds = 2

[grid]
reward = ["score.py:fine", "score.py:raises", "score.py:dies"]
"""
SCORES = """
import os
def fine(word): return word.count("A")
def raises(word): raise ValueError("<script>no")
def dies(word): os._exit(3)
"""


def test_a_sweep_outlives_its_failures_and_resumes(cli):
    Path("grid.toml").write_text(GRID)
    Path("score.py").write_text(SCORES)
    runs = cli("sweep grid.toml --out s")["runs"]
    assert [run["status"] for run in runs] == ["done"] * 2 + ["failed"] * 4
    assert "ValueError: <script>no" in runs[2]["error"] and "died" in runs[4]["error"]
    page = Path("s/report.html").read_text()
    assert "&lt;script&gt;no" in page and "<script>" not in page
    assert Path("s/curves.pdf").read_bytes().startswith(b"%PDF")
    with Path("s/metrics.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["metric"] == "loss"]
    assert [(row["seed"], row["step"]) for row in rows] == [("0", "20"), ("1", "20")]

    first, second = (Path(runs[i]["run"]) for i in (0, 1))
    whole, written = (second / "checkpoint.safetensors").read_bytes(), first.stat().st_mtime_ns
    for name in ("result.json", "checkpoint.safetensors"):
        (second / name).unlink()
    Path("grid.toml").write_text(GRID.replace(', "score.py:raises", "score.py:dies"', ""))
    again = ab.sweep("grid.toml", "s")
    assert [row["run"] for row in again] == [str(first), str(second)]
    assert first.stat().st_mtime_ns == written
    assert (second / "checkpoint.safetensors").read_bytes() == whole
    assert again[1]["reward_calls"] == runs[1]["reward_calls"]
    (second / "result.json").write_text("{")
    assert [row["status"] for row in ab.sweep("grid.toml", "s")] == ["done", "failed"]


def test_axes():
    runs = runs_of(
        {
            "task": "sets",
            "items": ["a", "b"],
            "seeds": [3, 4],
            "runs": [{"recipe": "paper", "search-budget": [8, 16]}, {"recipe": "default"}],
        }
    )
    assert len({run.name for run in runs}) == 6
    assert all(run.settings["items"] == ["a", "b"] for run in runs)
    assert [run.label for run in runs[:3]] == [
        "recipe=paper, search_budget=8",
        "recipe=paper, search_budget=16",
        "recipe=default",
    ]


def test_code_and_objects_are_told_apart_by_what_they_hold():
    def spaces():
        scores = [
            lambda w: 1.0,
            lambda w: 2.0,
            Counted(0),
            Counted(1),
            partial(max, 1),
            partial(max, 2),
        ]
        return [
            *(ab.envs.Sequences("AB", 2, score) for score in scores),
            Subsets("a"),
            Subsets("b"),
        ]

    first, second = (runs_of({"task": spaces(), "seed": 7, "seeds": 2}) for _ in range(2))
    assert len(first) == 16 and [run.name for run in first] == [run.name for run in second]
    assert [run.settings["seed"] for run in first[:2]] == [7, 8]
    faults = [run.fault for run in runs_of({"task": "hypergrid", "steps": np.array([1, -1])})]
    assert faults == [None, "steps cannot be -1"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("steps = 3", "needs a task"),
        ('task = "hypergrid"\nsteps = [-1]', "steps cannot be -1"),
        ('task = "hypergrid"\nstpes = 5', "try 'steps'"),
        ('task = "hypergrid"\nseeds = 1000000000000', "10,000"),
        ('task = "hypergrid"\nwidth = []', "width needs"),
        ('task = "hypergrid"\n[a]\nsteps = 1\n[b]\nsteps = 2', "both set steps"),
        ("task = ", "grid.toml"),
        ("a = " + "[" * 5000, "grid.toml"),
    ],
    ids=range(8),
)
def test_a_bad_grid_trains_nothing(cli, text, cause):
    Path("grid.toml").write_text(text)
    assert cause in cli("sweep grid.toml --out s", fails=True)
    assert not Path("s").exists()


def test_no_cluster_is_ever_started(cli):
    pytest.importorskip("ray")
    Path("grid.toml").write_text('task = "hypergrid"')
    assert "HOST:PORT" in cli("sweep grid.toml --out s --address local", fails=True)
