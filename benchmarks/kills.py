"""A run killed at random moments, beside one left alone: python benchmarks/kills.py [N]

The run saves after every call into JAX, so that many of the kills fall within a write.
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anabranch as ab
from anabranch import tasks
from anabranch.training.folder import RunFolder

CHILD = """
import sys, anabranch.cli as cli, anabranch.training.loop as loop
loop.CHECKPOINT_SECONDS = loop.CALL_SECONDS = 0
cli.main()
"""
SCORE = """
import os
log = os.open({log!r}, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
def score(word):
    os.write(log, word.encode() + b"\\n")
    return 0.1 * word.count("A")
"""
OPTIONS = {"width": 16, "recipe": "on-policy", "replay_mix": 0.25, "progress": False}


def main(kills):
    folder = Path(tempfile.mkdtemp())
    run, log, reward = folder / "run", folder / "calls", f"{folder}/score.py:score"
    (folder / "score.py").write_text(SCORE.format(log=str(log)))
    ab.train(
        tasks.build("sequences", alphabet="ACGT", length=12, reward=reward),
        steps=1,
        out=run,
        **OPTIONS,
    )
    command = [sys.executable, "-c", CHILD, "resume", run, "--reward", reward, "--steps", "1000000"]
    for kill in range(kills):
        size, child = log.stat().st_size, subprocess.Popen(command, stderr=subprocess.DEVNULL)
        # One in ten falls in the start-up.
        while kill % 10 and log.stat().st_size == size:
            assert child.poll() is None
            time.sleep(0.005)
        time.sleep(random.uniform(0, 0.1 if kill % 10 else 3))
        child.kill()
        child.wait()
    steps = int(RunFolder(run).checkpoint()["learner.step"]) + 5
    ab.resume(run, log_reward=reward, steps=steps, progress=False)
    calls = log.read_text().split()
    env = ab.envs.Sequences("ACGT", 12, lambda word: 0.1 * word.count("A"))
    ab.train(env, steps=steps, out=folder / "alone", **OPTIONS)
    names = "checkpoint.safetensors", "rewards.jsonl"
    same = [(run / name).read_bytes() == (folder / "alone" / name).read_bytes() for name in names]
    print(f"{kills} kills in {steps} steps; checkpoint and ledger the same: {same};")
    print(f"{len(calls)} calls, {len(calls) - len(set(calls))} of them made again")


if __name__ == "__main__":
    main(int([*sys.argv, 100][1]))
