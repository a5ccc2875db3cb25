"""One change at a time: python benchmarks/ablations.py

Exact TV of the policy alone on the sparse 20^4 grid, as the median of 3 seeds.
"""

import numpy as np
from tasks import TUNED, Bench, distances, train_to

STEPS = 512
PAPER = {"recipe": "paper"}
SETTINGS = {
    "paper": PAPER,
    "paper, no lag": PAPER | {"search_lag": 0},
    "paper, optimistic rule": PAPER | {"search_rule": "optimistic"},
    "paper, MENTS": PAPER | {"search_rule": "ments"},
    "paper, disagreement": PAPER | {"search_rule": "disagreement"},
    "paper, lasting DAG": PAPER | {"search_memory": 64},
    "default": {},
    "with search": {"search_mix": 0.25},
    "with Thompson sampling": {"thompson_mix": 0.25},
    "replay by loss": {"replay_by": "loss"},
    "no replay or local search": {"replay_mix": 0},
    "Adam": {"optimizer": "adam"},
    "no decay or average": {"decay_steps": 0, "average": False},
    "uniform backward policy": {"backward": "uniform"},
}

if __name__ == "__main__":
    bench = Bench(TUNED["grid20"])
    for name, options in SETTINGS.items():
        runs = (train_to(bench.trainer(seed=seed, **options), STEPS) for seed in range(3))
        print(f"| {name} | {np.median([distances(run)[0] for run in runs]):.3f} |", flush=True)
