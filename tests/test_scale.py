import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import SMALL, Counted, grid

import anabranch as ab
from anabranch.training.folder import RunFolder

GRID = "hypergrid --dims 2 --size 6 --reward easy --width 32 --recipe paper --search-budget 64"
ALONE = {"recipe": "paper", "search_budget": 64} | SMALL


def isolated(script, *arguments):
    """Runs it in a network namespace that has only loopback."""
    unshare = ["unshare", "--net", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("no network namespace can be made")
    path = Path(__file__).parent / "isolated" / script
    subprocess.run([*unshare, sys.executable, path, *arguments], check=True, timeout=400)


def assert_same_weights(run, other):
    saved, expected = RunFolder(run).checkpoint(), RunFolder(other).checkpoint()
    names = [name for name in expected if name.startswith("learner.params")]
    assert len(names) > 5 and saved["learner.step"] == expected["learner.step"]
    for name in names:
        np.testing.assert_allclose(saved[name], expected[name], atol=2e-5)


def test_four_devices_give_the_result_of_one(cli):
    command = [sys.executable, "-m", "anabranch", "train", *GRID.split()]
    more = ["--steps", "40", "--devices", "4", "--out", "four"]
    subprocess.run([*command, *more], check=True, env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"})
    cli(f"train {GRID} --steps 40 --out one")
    assert_same_weights("four", "one")
    assert cli("resume four --steps 41")["steps"] == 41
    assert "JAX sees" in cli(f"train {GRID} --devices 999", fails=True)


def test_two_processes_give_the_result_of_one(cli):
    isolated("two_processes.py", f"train {GRID} --steps 3 --out two", "resume two --steps 6")
    cli(f"train {GRID} --steps 6 --out one")
    assert_same_weights("two", "one")
    assert [line["step"] for line in RunFolder("two").metrics()] == [3, 6]


def test_seeds_at_once_match_seeds_alone(cli):
    runs = cli(f"train {GRID} --steps 40 --seed 4 --seeds 3 --out team")["runs"]
    alone = ab.train(grid(), steps=40, seed=5, out="alone", **ALONE)
    assert_same_weights("team/seed-5", "alone")
    assert runs[1]["reward_calls"] == alone.reward_calls
    assert len({run["tv"] for run in runs}) == 3
    assert cli("resume team/seed-6 --steps 41")["steps"] == 41


def test_each_seed_stops_when_it_has_converged():
    samplers = ab.train_seeds(grid(), [0, 1], **SMALL)
    assert all(s.result["stopped_by"] == "converged" and s.result["tv"] < 0.02 for s in samplers)
    with pytest.raises(ab.InputError, match="use `sweep`"):
        ab.train_seeds(ab.envs.Sequences("AC", 3, Counted()), 2, **SMALL)


def test_a_dead_node_costs_no_run_and_no_score(cli):
    pytest.importorskip("ray")
    isolated("on_ray.py")
    found = json.loads(Path("found.json").read_text())
    assert found["nodes"] == 1 and [row["status"] for row in found["rows"]] == ["done"] * 2
    # Only the call that was under way on the dead node may be made twice.
    paid = [len(RunFolder(row["run"]).ledger().values) for row in found["rows"]]
    assert paid == [row["reward_calls"] for row in found["rows"]] and min(paid) > 180
    assert len(found["sweep"]) - sum(paid) in (0, 1)
    assert len(found["train"]) - len(RunFolder("run").ledger().values) in (0, 1)
    assert len({line.split()[0] for line in found["train"]}) > 1
    assert "address" not in RunFolder("run").config["options"]
    for run in (found["rows"][0]["run"], "run"):
        assert len(ab.load(run, log_reward="train.py:score").sample(3).objects) == 3
    assert_same_weights(found["rows"][0]["run"], "run")
