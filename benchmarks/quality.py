"""The default recipe against its baselines: python benchmarks/quality.py NAME...

Each figure is the median of 5 seeds. Only `held_out` reads a clock. TFBind8 is read from the
folder named by ANABRANCH_DATA.
"""

import sys
import time
from functools import partial

import numpy as np
from tasks import HELD_OUT, TUNED, Bench, distances, tfbind8_log_rewards, train_to

import anabranch as ab

SEEDS = range(5)
UNLIMITED = 10**9  # a budget makes the calls count distinct objects


def show(*labels, rows):
    print(*labels, np.median(rows, axis=0).round(3).tolist(), flush=True)


def _steps_until(bench, alone, steps, most=62_500, **options):
    """Steps to an exact TV of 0.05, looking at every 15% more, until most seeds are there."""
    left = [bench.trainer(seed=seed, **options) for seed in SEEDS]
    while steps <= most:
        left = [t for t in left if distances(train_to(t, steps))[0 if alone else 1] > 0.05]
        if len(left) <= len(SEEDS) // 2:
            return steps
        steps = round(steps * 1.15)
    return f"over {most}"


def default_steps():
    for task in ("grid20", "grid32"):
        bench = Bench(TUNED[task])
        print(task, "sampler", _steps_until(bench, False, 512), flush=True)
        print(task, "policy alone", _steps_until(bench, True, 1024), flush=True)


def baseline_steps():
    """On-policy TB stays at one mode. SubTB gets as many steps as DB needed."""
    for task in ("grid20", "grid32"):
        until = partial(_steps_until, Bench(TUNED[task]), True, 4096, recipe="on-policy")
        db = until(objective="db")
        print(task, "db", db, "subtb", until(db, objective="subtb"), flush=True)


def calls():
    """The paper recipe after 10,000 steps, then the default with half of its distinct calls."""
    for task, make in TUNED.items():
        bench = Bench(make)
        paper = [
            train_to(bench.trainer(recipe="paper", reward_calls=UNLIMITED, seed=s), 10_000)
            for s in SEEDS
        ]
        rows = [(distances(t)[0], t.scorer.calls) for t in paper]
        show(task, "paper: TV, calls", rows=rows)
        half = int(np.median(rows, axis=0)[1] / 2)
        ours = (train_to(bench.trainer(reward_calls=half, seed=s), 10_000) for s in SEEDS)
        show(
            task,
            "default: TV alone, TV, calls",
            rows=[(*distances(t), t.scorer.calls) for t in ours],
        )


def deceptive():
    bench, rows = Bench(partial(ab.envs.Hypergrid, 4, 32, "deceptive")), []
    for seed in SEEDS:
        trainer = train_to(bench.trainer(reward_calls=384_000, seed=seed), 12_000)
        samples = trainer.sampler().policy_alone().sample(200_000)
        modes = samples.states[samples.log_rewards > 0]
        found = len(np.unique(modes, axis=0))
        rows.append((found, len(modes) / len(samples), distances(trainer)[0], trainer.scorer.calls))
    show("modes drawn, their mass, TV alone, calls", rows=rows)


def metropolis(log_rewards, budget, seed):
    """Point mutations, until `budget` distinct words are scored."""
    rng = np.random.default_rng(seed)
    here = int(rng.integers(4**8))
    seen = {here}
    while len(seen) < budget:
        there = here ^ int(rng.integers(1, 4)) << 2 * int(rng.integers(8))
        seen.add(there)
        if np.log(rng.random()) < log_rewards[there] - log_rewards[here]:
            here = there
    return log_rewards[list(seen)]


def discovery(budget=5000):
    """How many of TFBind8's top 1% are among the objects that each method scores."""
    bench, log_rewards = Bench(TUNED["tfbind8"]), tfbind8_log_rewards()
    top = np.sort(log_rewards)[-656] - 1e-6
    methods = {f"on-policy {o}": {"recipe": "on-policy", "objective": o} for o in ("db", "tb")}
    methods["reward replay"] = methods["on-policy tb"] | {"replay_mix": 0.5, "replay_by": "reward"}
    methods["rank replay"] = methods["reward replay"] | {"replay_by": "rank"}
    for name, options in (methods | {"default": {}}).items():
        runs = (
            train_to(bench.trainer(reward_calls=budget, seed=s, **options), UNLIMITED)
            for s in SEEDS
        )
        show(name, rows=[np.sum(np.array(t.scorer.ledger.values) >= top) for t in runs])
    show("Metropolis", rows=[np.sum(metropolis(log_rewards, budget, s) >= top) for s in SEEDS])


def held_out(seconds=1.0):
    """Exact TV of the policy alone after equal training time."""
    methods = {o: {"recipe": "on-policy", "objective": o} for o in ("db", "subtb", "tb")}
    for task, make in HELD_OUT.items():
        bench = Bench(make)
        for name, options in (methods | {"default": {}}).items():
            rows = []
            for seed in SEEDS:
                trainer, start = bench.trainer(seed=seed, **options), time.perf_counter()
                while time.perf_counter() - start < seconds:
                    trainer.advance(32)
                rows.append(distances(trainer)[0])
            show(task, name, rows=rows)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
