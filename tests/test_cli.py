import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

GRID = "hypergrid --dims 2 --size 8 --reward easy"
USER_CODE = """
import anabranch as ab
print("chatter")

class Coins:
    is_tree = True
    def start(self): return ""
    def actions(self, tosses): return "HT" if len(tosses) < 3 else ""
    def step(self, tosses, side): return tosses + side
    def log_reward(self, tosses): return tosses.count("H")

def score(word): return word.count("A")
def loss(steps): return ab.objectives.trajectory_balance(steps)
def policy(shapes, key): return ab.policies.MLP(shapes, key, 8, 1)
def source(walker, key, count, plan): return walker.forward(key, count, epsilon=0.3)
"""


def rows(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def test_train_resume_evaluate_sample_search(cli):
    trained = cli(f"train {GRID} --out run --steps 100 --batch-size 8 --recipe paper --width 32")
    assert (trained["run"], trained["steps"], trained["trajectories"]) == ("run", 100, 800)
    assert trained["reward_calls"] > 800 and trained["train_seconds"] > 0
    resumed = cli("resume run --steps 400")
    assert resumed["steps"] == 400 and resumed["tv"] < trained["tv"]
    evaluated = cli("evaluate run")
    assert (evaluated["tv"], evaluated["log_z"]) == pytest.approx((resumed["tv"], resumed["log_z"]))
    cli("sample run -n 25 --out samples.csv")
    drawn = rows("samples.csv")
    assert len(drawn) == 25 and list(drawn[0]) == ["object", "log_reward"]
    assert all(row["object"] == str(json.loads(row["object"])) for row in drawn)
    assert [row["object"] for row in cli("sample run -n 25")["samples"]] == [
        r["object"] for r in drawn
    ]
    assert cli(f"search {GRID} --from run --budget 64")["simulations"] == 64
    assert "never overwritten" in cli(f"train {GRID} --out run", fails=True)


def test_search(cli):
    found = cli(f"search {GRID} --exhaustive")
    assert (found["nodes"], found["edges"], found["exhausted"]) == (64, 112, True)
    assert found["log_z"] == pytest.approx(2.776581, abs=1e-5)
    assert not cli(f"search {GRID} --budget 20")["exhausted"]
    assert "too many to exhaust" in cli(
        "search hypergrid --dims 10 --size 128 --exhaustive", fails=True
    )


def test_a_config_file_gives_any_option(cli):
    Path("c.toml").write_text(
        "steps = 9\nbatch_size = 4\naverage = false\nwidth = 8\n[task]\ndims = 1\n"
    )
    result = cli("train hypergrid --config c.toml --steps 3")
    assert (result["steps"], result["trajectories"], result["run"]) == (3, 12, "runs/hypergrid")
    assert cli("train hypergrid --config=c.toml")["run"] == "runs/hypergrid-2"
    assert json.loads(Path("runs/hypergrid/config.json").read_text())["options"]["average"] is False
    Path("c.toml").write_text("stepz = 9")
    assert "stepz" in cli("train hypergrid --config c.toml", fails=True)


def test_a_users_code_must_be_named_again(cli):
    Path("mine.py").write_text(USER_CODE)
    parts = "--policy mine.py:policy --objective mine.py:loss --source mine.py:source"
    assert cli("check mine.py:Coins") == {"ok": True, "reward_calls": 8}
    assert cli(f"train mine.py:Coins --out run --steps 20 {parts}")["reward_calls"] == 8
    assert "--task file.py:name" in cli("evaluate run --policy mine.py:policy", fails=True)
    assert "--policy file.py:name" in cli("sample run --task mine.py:Coins", fails=True)
    assert cli(f"resume run --task mine.py:Coins --steps 30 {parts}")["steps"] == 30
    cli("sample run --task mine.py:Coins --policy mine.py:policy -n 9 --out s.csv")
    assert all(float(row["log_reward"]) == row["object"].count("H") for row in rows("s.csv"))


def test_a_space_with_a_python_reward_and_temperatures(cli):
    Path("mine.py").write_text(USER_CODE)
    space = "sequences --alphabet AB --length 3 --reward mine.py:score"
    cli(f"train {space} --temperatures 0.5 2 --out run --steps 200 --width 32")
    assert "--reward" in cli("sample run --condition 2", fails=True)
    means = []
    for temperature in (0.5, 2):
        drawn = cli(f"sample run --reward mine.py:score --condition {temperature} -n 2000")[
            "samples"
        ]
        means.append(sum(row["log_reward"] for row in drawn) / 2000)
    assert means == pytest.approx([2.642, 1.867], abs=0.1)


def test_a_run_opens_after_its_files_are_gone(cli):
    Path("m.uai").write_text("MARKOV 2 2 2 1 2 0 1 4 1 0 3 4")
    Path("t.csv").write_text("sequence,y\nAA,1\nAB,0\nBA,3\nBB,4\n")
    for task in ("m.uai", "t.csv"):
        cli(f"train {task} --out run-{task} --steps 200 --width 16")
        Path(task).unlink()
        found = cli(f"evaluate run-{task}")
        assert found["log_z"] == pytest.approx(2.0794, abs=0.02) and found["tv"] < 0.02


@pytest.mark.parametrize("name", ["ChestClinic", "sample_grid4x4"])
def test_public_models(cli, data, name):
    path = data / "uai" / f"{name}.uai"
    result = cli(f"train {path} --evidence {path}.evid")
    exact = json.loads(path.with_suffix(".exact.json").read_text())["ln_Z"]
    assert result["tv"] <= 0.02 and result["log_z"] == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train nothing", "a task is one of"),
        ("train missing.uai", "missing.uai: No such file"),
        ("train missing.py:env", "missing.py: no such file"),
        ("train hypergrid --steps -1", "steps cannot be -1"),
        ("train hypergrid --steps many", "many"),
        ("train hypergrid --reward hard", "sparse, easy"),
        ("train hypergrid --alphabet AB", "does not take --alphabet"),
        ("train sequences --length 3", "needs --alphabet, --reward"),
        ("evaluate nowhere", "not a run folder"),
        ("search hypergrid --budget 5 --exhaustive", "not both"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_nothing(cli, line, message):
    assert message in cli(line, fails=True)
    assert not list(Path().iterdir())


def test_help_imports_no_jax():
    script = "import sys, anabranch.cli as c; c.main(['train', '-h']); exit('jax' in sys.modules)"
    shown = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "--search-budget" in shown.stdout
