"""Time for each training step, beside the rivals: python benchmarks/speed.py [GROUP...]

The two sides take turns at short stretches of the same run, so that drift in the machine's speed
falls on both. Run it on an idle machine.
"""

import sys
import time
from itertools import pairwise

import jax
import numpy as np
import workload as w
from rivals import Worker
from with_anabranch import environment

import anabranch as ab
from anabranch.graphs.build import as_graph

SHARED = [(t, o) for t in ("grid20", "grid32") for o in ("db", "tb", "subtb")]
SHARED += [(t, o) for t in ("sequences", "peptides", "ising", "dags") for o in ("db", "tb")]
# Our task, the objective and the batch; then the rival, and its task and objective.
GROUPS = {
    "16": [(t, o, 16, "gfnx", t, o) for t, o in SHARED],
    "256": [(t, o, 256, "gfnx", t, o) for t, o in SHARED],
    "torchgfn": [("grid20", "db", 16, "torchgfn", "grid20", "db")],
    "python": [("grid20-python", "db", 16, "torchgfn", "grid20", "db")],
    "default": [(task, "default", 16, "gfnx", task, "db") for task in ("grid20", "grid32")],
    "others": [
        ("grid20", "subtb", 16, "gfnx", "grid20", "subtb-sums"),
        ("sequences-python", "db", 16, "anabranch", "sequences", "db"),
    ],
}
TURNS = 4
# Grids are timed for long enough that trajectories grow to their usual length.
STEPS = {"grid20": 768, "grid32": 512, "sequences": 4096, "sequences-python": 4096}


def products_ms(task, states):
    """The matrix products alone, for all visited states at once: two passes and a gradient."""
    shapes = as_graph(environment(task.removesuffix("-python"))).shapes
    sizes = [int(np.prod(shapes.features)), *[w.WIDTH] * w.DEPTH, shapes.outputs]
    weights = [jax.numpy.ones(pair) / w.WIDTH for pair in pairwise(sizes)]

    def forward(weights, x):
        for weight in weights:
            x = x @ weight
        return x

    @jax.jit
    def step(weights, x, y):
        out, pull_back = jax.vjp(lambda weights: forward(weights, x), weights)
        return forward(weights, y), pull_back(out)

    times, x = [], jax.numpy.ones((states, sizes[0]))
    for _ in range(12):
        start = time.perf_counter()
        jax.block_until_ready(step(weights, x, x))
        times.append(time.perf_counter() - start)
    return 1e3 * min(times)


def compare(task, objective, batch_size, rival, rival_task, rival_objective):
    with (
        Worker("anabranch", task=task, objective=objective, batch_size=batch_size) as ours,
        Worker(rival, task=rival_task, objective=rival_objective, batch_size=batch_size) as theirs,
    ):
        steps = 256 if rival == "torchgfn" else STEPS.get(task, 192) * 16 // batch_size
        steps = max(steps, 192) if task in w.GRIDS and objective != "tb" else steps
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
        f"| {rival_ms / ms:.2f} | {length:.0f}, {rival_length:.0f} | {peak[-1][0]:.0f} "
        f"| {ms / products_ms(task, round(length * batch_size)):.1f} |",
        flush=True,
    )
    return rival_ms / ms


def seeds_at_once():
    for task in ("sequences", "grid20"):
        options = {"recipe": "on-policy", "steps": 256, "progress": False}
        alone, team = (ab.train_seeds(environment(task), n, **options)[0] for n in (1, 8))
        ratio = 8 * alone.result["train_seconds"] / team.result["train_seconds"]
        print(f"{task}: 8 seeds at once are {ratio:.2f} times as fast as in turn", flush=True)


if __name__ == "__main__":
    print("| Task | Loss | Rival | Our ms | Its ms | Ratio | Lengths | Our MB | Over products |")
    print("|---" * 9 + "|")
    for group in sys.argv[1:] or GROUPS:
        if group == "seeds":
            seeds_at_once()
            continue
        ratios = [compare(*row) for row in GROUPS[group]]
        print(f"{group}: a geometric mean of {np.exp(np.log(ratios).mean()):.2f}", flush=True)
