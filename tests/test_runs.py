import json
import os
import signal
import subprocess
import sys
import time

import pytest
from support import SMALL, Counted, Subsets, SubsetsWithParents, grid

import anabranch as ab
from anabranch.training.folder import RunFolder

EVERYTHING = {"search_mix": 0.25, "search_budget": 48, "search_period": 7, "replay_mix": 0.25}


def checkpoint(run):
    return (run / "checkpoint.safetensors").read_bytes()


class Tree(Subsets):
    is_tree = True

    def actions(self, chosen):
        return {item for item in self.items if item > max(chosen, default="")}


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (grid, {}),
        (grid, {"recipe": "paper"}),
        (grid, EVERYTHING | {"search_lag": 3, "thompson_mix": 0.25}),
        (grid, EVERYTHING | {"search_memory": 6}),
        (lambda: ab.envs.Sequences("ACGT", 6, Counted()), EVERYTHING),
        (lambda: SubsetsWithParents("abcdefg"), EVERYTHING),
        (lambda: Tree("abcdefg"), EVERYTHING),
    ],
    ids=[
        "default",
        "paper",
        "all sources",
        "lasting search",
        "python reward",
        "python graph",
        "python tree",
    ],
)
def test_resume_is_bit_for_bit(make, options, tmp_path, monkeypatch):
    monkeypatch.setattr("anabranch.graphs.python.SPARE_STATES", 10)
    whole, pieces = tmp_path / "whole", tmp_path / "pieces"
    first = ab.train(make(), steps=70, out=whole, **SMALL, **options)
    ab.train(make(), steps=10, out=pieces, **SMALL, **options)
    ab.resume(pieces, env=make(), steps=32)
    second = ab.resume(pieces, env=make(), steps=70)
    saved, expected = RunFolder(pieces).checkpoint(), RunFolder(whole).checkpoint()
    assert [name for name in expected if saved[name].tobytes() != expected[name].tobytes()] == []
    assert first.result["reward_calls"] == second.result["reward_calls"]
    loaded = ab.load(pieces, env=make())
    assert first.sample(40).objects == second.sample(40).objects == loaded.sample(40).objects


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_to_the_same_bits(how, tmp_path):
    script = (
        "import sys, anabranch.training.loop as loop, anabranch.cli as cli;"
        "loop.CHECKPOINT_SECONDS = 0.01; cli.main()"
    )
    run = tmp_path / "run"
    arguments = f"train hypergrid --dims 2 --size 6 --reward easy --width 32 --out {run}"
    process = subprocess.Popen(
        [sys.executable, "-c", script, *arguments.split(), "--steps", "10000000"],
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        while not (run / "checkpoint.safetensors").exists() or len(RunFolder(run).metrics()) < 4:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.01)
        with pytest.raises(ab.InputError, match="another process"):
            ab.resume(run)
        os.kill(process.pid, how)
        _, message = process.communicate()
    finally:
        process.kill()
    saved = int(RunFolder(run).checkpoint()["learner.step"])
    if how == signal.SIGINT:
        assert process.returncode == 130 and "anabranch resume" in message
        assert saved == RunFolder(run).metrics()[-1]["step"]
    ab.resume(run, steps=saved + 50)
    ab.train(grid(), steps=saved + 50, out=tmp_path / "whole", **SMALL)
    assert checkpoint(run) == checkpoint(tmp_path / "whole")
    steps = [line["step"] for line in RunFolder(run).metrics()]
    assert steps == sorted(set(steps))


def test_a_crash_before_any_checkpoint_loses_no_call(tmp_path):
    score, run = Counted(), tmp_path / "run"
    env = ab.envs.Sequences("ACGT", 8, score)
    ab.train(env, reward_calls=200, out=run, **SMALL)
    expected, calls = checkpoint(run), len(score.calls)
    (run / "checkpoint.safetensors").unlink()
    for name in ("rewards.jsonl", "metrics.jsonl"):
        with (run / name).open("a") as file:
            file.write('["cut sho')
    with pytest.raises(ab.InputError, match="no checkpoint yet"):
        ab.load(run, env=env)
    ab.resume(run, env=env)
    assert checkpoint(run) == expected and len(score.calls) == calls
    with pytest.warns(UserWarning, match="took no step"):
        ab.resume(run, env=env)
    assert ab.resume(run, env=env, reward_calls=300).reward_calls == len(score.calls) > calls
    assert len(RunFolder(run).ledger().values) == len(score.calls)


def test_what_cannot_be_opened_says_why(tmp_path):
    run = tmp_path / "run"
    ab.train(grid(), steps=2, out=run, **SMALL)
    with pytest.raises(ab.InputError, match="never overwritten"):
        ab.train(grid(), steps=2, out=run)
    with pytest.raises(ab.InputError, match="another environment"):
        ab.load(run, env=ab.envs.Hypergrid(2, 6, "sparse"))
    with pytest.raises(ab.InputError, match="cannot change its seed"):
        ab.resume(run, seed=4)
    with pytest.raises(ab.InputError, match="already taken 2 steps"):
        ab.resume(run, steps=1)
    (run / "checkpoint.safetensors").write_bytes(checkpoint(run)[:-9])
    with pytest.raises(ab.InputError, match=r"checkpoint\.safetensors: damaged"):
        ab.load(run)
    (run / "config.json").write_text('{"format": 2}')
    with pytest.raises(ab.InputError, match="format 2"):
        ab.load(run)


def test_a_run_cannot_name_code_to_execute(tmp_path):
    run, trap = tmp_path / "run", tmp_path / "trap.py"
    trap.write_text("raise SystemExit('executed')")
    ab.train(grid(), steps=2, out=run, **SMALL)
    config, task = (json.loads((run / name).read_text()) for name in ("config.json", "task.json"))
    for part in ("policy", "objective", "source"):
        changed = config | {"options": config["options"] | {part: f"{trap}:x"}}
        (run / "config.json").write_text(json.dumps(changed))
        with pytest.raises(ab.InputError, match="never executes code"):
            ab.resume(run)
    (run / "config.json").write_text(json.dumps(config))
    task = {
        "kind": "Sequences",
        "arguments": {"alphabet": "A", "length": 1, "log_reward": f"{trap}:x"},
    }
    (run / "task.json").write_text(json.dumps(task))
    with pytest.raises(ab.InputError):
        ab.load(run)


def test_the_callback_gets_every_line_as_numbers(tmp_path):
    lines = []
    sampler = ab.train(grid(8), steps=70, out=tmp_path, callback=lines.append, **SMALL)
    assert [line["step"] for line in lines] == [32, 64, 70]
    assert all(isinstance(value, int | float) for line in lines for value in line.values())
    assert sampler.history == RunFolder(tmp_path).metrics() and lines[-1]["modes"] == 4
