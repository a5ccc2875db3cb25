"""Time for each training step, beside the rivals: python benchmarks/speed.py [GROUP...]

The two sides take turns at short stretches of the same run, so that drift in the machine's speed
falls on both. Run it on an idle machine.
"""

import sys

import numpy as np
from rivals import Worker

OBJECTIVES = ("db", "tb", "subtb")
# Our task, the objective and the batch; then the rival, and its task and objective.
GROUPS = {
    "grids": [(t, o, 16, "gfnx", t, o) for t in ("grid20", "grid32") for o in OBJECTIVES],
    "spaces": [
        (t, o, 16, "gfnx", t, o)
        for t in ("sequences", "peptides", "ising", "dags")
        for o in ("db", "tb")
    ],
    "python": [("grid20-python", "db", 16, "torchgfn", "grid20", "db")],
    "default": [(task, "default", 16, "gfnx", task, "db") for task in ("grid20", "grid32")],
    "others": [
        ("grid20", "subtb", 16, "gfnx", "grid20", "subtb-sums"),
        ("grid20", "db", 16, "torchgfn", "grid20", "db"),
        ("sequences-python", "db", 16, "anabranch", "sequences", "db"),
    ],
}
TURNS = 8
# Grids are timed for long enough that trajectories grow to their usual length.
STEPS = {"grid20": 1024, "grid32": 1024, "sequences": 4096, "sequences-python": 4096}


def compare(task, objective, batch_size, rival, rival_task, rival_objective):
    with (
        Worker("anabranch", task=task, objective=objective, batch_size=batch_size) as ours,
        Worker(rival, task=rival_task, objective=rival_objective, batch_size=batch_size) as theirs,
    ):
        steps = 512 if rival == "torchgfn" else STEPS.get(task, 256)
        # The first turn compiles, and is not counted.
        turns = [[side.train(steps // TURNS) for side in (ours, theirs)] for _ in range(TURNS + 1)][
            1:
        ]
    ms, length, peak = (
        [[side[k] for side in turn] for turn in turns] for k in ("ms", "length", "peak_mb")
    )
    (ms, rival_ms), (length, rival_length) = np.mean(ms, axis=0), np.mean(length, axis=0)
    print(
        f"| {task} | {objective} | {rival} {rival_objective} | {ms:.2f} | {rival_ms:.2f} "
        f"| {rival_ms / ms:.2f} | {length:.0f}, {rival_length:.0f} | {peak[-1][0]:.0f} |",
        flush=True,
    )


if __name__ == "__main__":
    print("| Task | Objective | Rival | Our ms | Its ms | Ratio | Mean lengths | Our peak MB |")
    print("|---" * 8 + "|")
    for group in sys.argv[1:] or GROUPS:
        for row in GROUPS[group]:
            compare(*row)
