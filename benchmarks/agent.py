"""The schema agent: python benchmarks/agent.py CASE [SEEDS [TASK...]]

The cases are the functions below. After every tenth more steps, the agent is tested in a copy of
the environment, which teaches it nothing. A run stops at 90% success on 200 fresh episodes.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import anabranch as ab
from anabranch.schemas.acting.world import World

CRAFTING, KEYS = "anabranch/Crafting-v0", "anabranch/KeysAndDoors-v0"
# The greatest budget for each.
MINIGRID = {
    "DoorKey-8x8": 60_000,
    "KeyCorridorS3R3": 200_000,
    "UnlockPickup": 200_000,
    "BlockedUnlockPickup": 200_000,
    "DoorKey-16x16": 500_000,
    "ObstructedMaze-1Dlhb": 500_000,
}
SCRATCH = Path(tempfile.mkdtemp())


def solve(env, seed, steps, stops=True, **options):
    start, test, tested = time.monotonic(), World(env, options.get("env_kwargs")), {}

    def is_solved(agent):
        nonlocal start
        start -= time.monotonic()
        for episodes, least in ((3, 0.6), (12, 0.8), (40, 0.85), (200, 0.9)):
            tested.update(agent.evaluate(test, episodes))
            if tested["success_rate"] < least:
                break
        start += time.monotonic()
        return episodes == 200 and tested["success_rate"] >= 0.9

    def check(agent):
        wins = [won for _, won, *_ in agent.curve[-10:]]
        return stops and sum(wins) >= 0.7 * len(wins) > 0 and is_solved(agent)

    options = {"method": "mcmc", "test_episodes": 0, "callback": check} | options
    agent = ab.schemas.solve(env, steps=steps, seed=seed, **options)
    if not stops or agent.result["steps"] >= steps or options["method"] != "mcmc":
        is_solved(agent)
    agent.result |= tested | {"seconds": time.monotonic() - start}
    return agent


def report(name, agents):
    results = [agent.result for agent in agents]
    steps = [r["steps"] if r["success_rate"] >= 0.9 else np.inf for r in results]
    medians = (
        f"{key} {np.median([r[key] for r in results]):.2f}"
        for key in ("success_rate", "mean_return", "seconds")
    )
    each = [(r["steps"], r["success_rate"]) for r in results]
    print(f"{name}: {np.median(steps):,.0f} steps,", ", ".join(medians), each, flush=True)
    return agents


def minigrid(seeds, names, planner="schema"):
    for name in names or MINIGRID:
        env, steps = f"MiniGrid-{name}-v0", MINIGRID[name]
        report(f"{name}, {planner}", [solve(env, s, steps, planner=planner) for s in seeds])


def without_graph(seeds, names):
    minigrid(seeds, names, "none")


def paths(seeds, _):
    """The default, which goes on shortening its paths."""
    report("DoorKey-8x8", [solve("MiniGrid-DoorKey-8x8-v0", s, 30_000, stops=False) for s in seeds])


def graph(seeds, names):
    """Each seed has its own crafting world. The other planners stop at 4 times our steps."""
    tasks = {
        "crafting": lambda s: (CRAFTING, {"items": 16, "world": s}),
        "crafting-hidden": lambda s: (CRAFTING, {"items": 16, "world": s, "hidden": True}),
        "keys-hidden": lambda s: (KEYS, {"hidden": True}),
    }
    for name in names or tasks:
        own = [tasks[name](s) for s in seeds]
        ours = [solve(e, s, 200_000, env_kwargs=k) for s, (e, k) in zip(seeds, own, strict=True)]
        report(f"{name}, schema", ours)
        for planner in ("none", "paper"):
            others = [
                solve(e, s, 4 * agent.result["steps"], env_kwargs=k, planner=planner)
                for s, (e, k), agent in zip(seeds, own, ours, strict=True)
            ]
            report(f"{name}, {planner}", others)


def pixels(seeds, _):
    for seed in seeds:
        options = {"env_kwargs": {"observation": "pixels"}, "method": "gflownet"}
        (agent,) = report("pixels", [solve(KEYS, seed, 400_000, **options)])
        print(agent.schema and agent.schema.edges, flush=True)


def reuse(seeds, _):
    """New goals, and a changed prerequisite."""
    rates, runs = [], {}
    for seed in seeds:
        arguments, run = {"items": 16, "world": seed}, SCRATCH / f"reuse{seed}"
        agent = solve(CRAFTING, seed, 200_000, env_kwargs=arguments, out=run)
        world = ab.schemas.worlds.gymnasium.make(CRAFTING, **arguments).unwrapped
        goals = {f"observation[{i + 1}] rises": i for i in range(16) if i != world.goal}
        own = [
            agent.evaluate(CRAFTING, 20, goal=name, env_kwargs=arguments | {"goal": i})
            if name in agent.detector.names
            else {"success_rate": 0}
            for name, i in goals.items()
        ]
        rates.append(np.mean([found["success_rate"] for found in own]))
        options = [arguments | {"extra": [pair]} for pair in _new_needs(world)]
        before = [agent.evaluate(CRAFTING, 10, env_kwargs=own)["success_rate"] for own in options]
        changed = options[np.argmin(before)]
        print("success just after the change that hurts most:", min(before), flush=True)
        _compare("changed", CRAFTING, seed, run, runs, env_kwargs=changed)
    print("success on every other item as the goal:", np.round(rates, 2), flush=True)
    for name, agents in runs.items():
        report(name, agents)


def _compare(name, env, seed, run, runs, **options):
    starts = {
        "nothing": {},
        "the schema": {"from_runs": run},
        "the policy alone": {"from_runs": run, "planner": "none"},
    }
    for start, more in starts.items():
        found = solve(env, seed, 60_000, **options, **more)
        runs.setdefault(f"{name}, from {start}", []).append(found)


def sequence(seeds, _):
    """Five worlds with one trunk. The first is then tested again, told only its goal's event."""
    kept, runs = [], {}
    for seed in seeds:
        worlds = [{"world": seed, "branch": branch} for branch in range(5)]
        folders = [SCRATCH / f"branch{seed}-{branch}" for branch in range(5)]
        for i, (own, out) in enumerate(zip(worlds, folders, strict=True)):
            agent = solve(
                CRAFTING, seed, 200_000, env_kwargs=own, out=out, from_runs=folders[:i][-1:]
            )
        kept.append(agent.evaluate(CRAFTING, goal="observation[14] rises", env_kwargs=worlds[0]))
        _compare("second world", CRAFTING, seed, folders[0], runs, env_kwargs=worlds[1])
    print("success in the first world:", [found["success_rate"] for found in kept], flush=True)
    for name, agents in runs.items():
        report(name, agents)


def _new_needs(world):
    """Pairs of an item that the goal did not need, and one on its way that could need it."""
    reach = np.linalg.matrix_power(world.needs | np.eye(len(world.needs), dtype=bool), 20)
    way = np.flatnonzero(reach[:, world.goal] & ~world.is_any)
    pairs = [(i, j) for j in way for i in np.flatnonzero(~reach[:, world.goal]) if not reach[j, i]]
    return np.array(pairs[:12]).tolist()


def transfer(seeds, _):
    source, target = "MiniGrid-UnlockPickup-v0", "MiniGrid-BlockedUnlockPickup-v0"
    for seed in seeds:
        solve(source, seed, 200_000, out=SCRATCH / f"unlock{seed}")
    for planner in ("schema", "none"):
        agents = [
            solve(target, s, 200_000, from_runs=SCRATCH / f"unlock{s}", planner=planner)
            for s in seeds
        ]
        report(f"BlockedUnlockPickup from UnlockPickup, {planner}", agents)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    globals()[sys.argv[1]](range(int([*sys.argv, 5][2])), sys.argv[3:])
