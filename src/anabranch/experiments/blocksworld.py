"""Tables 1 and 3 of the MCDS paper."""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from anabranch.errors import require
from anabranch.formats.tables import read_table
from anabranch.planning import Environment, Planner, Task, blocksworld
from anabranch.planning.blocksworld import WORDING
from anabranch.planning.corridor import Corridor
from anabranch.planning.graph import PlanGraph
from anabranch.planning.lessons import Given, Teacher, evenly, walker_for
from anabranch.planning.planner import attempts, scores

Groups = dict[int, list[Environment]]
Row = dict[str, Any]
TRAINING, SAMPLES = 15, 20
# By the steps of the shortest plan.
SIZES = {2: 30, 4: 57, 6: 114, 8: 153}
METHODS: dict[str, dict[str, Any]] = {
    "DB on-policy": {"recipe": "on-policy", "objective": "db"},
    "DB MCDS": {"recipe": "paper", "objective": "db"},
    "SubTB on-policy": {"recipe": "on-policy", "objective": "subtb"},
    "SubTB MCDS": {"recipe": "paper", "objective": "subtb"},
    "TB": {"recipe": "on-policy", "objective": "tb"},
    "TBVar": {"recipe": "on-policy", "objective": "variance"},
    "default": {},
}
# The relational policy overfits 15 problems if it sees their exact flows for longer.
STEPS, DEFAULT_STEPS = 200, 150


def groups(data: str | Path | None) -> Groups:
    """PlanBench's problems, from a folder with domain.pddl and index.csv; or as many of ours."""
    found: Groups = {steps: [] for steps in SIZES}
    for steps, task in _generated() if data is None else _listed(Path(data)):
        if len(found.get(steps, ())) < SIZES.get(steps, 0):
            found[steps].append(Environment(task, steps))
        if all(len(found[steps]) == size for steps, size in SIZES.items()):
            break
    return {steps: envs for steps, envs in found.items() if envs}


def _listed(folder: Path) -> Iterator[tuple[int, Task]]:
    table = read_table(folder / "index.csv")
    for steps, file in zip(*(table.texts(table.column(c)) for c in ("steps", "file")), strict=True):
        yield int(steps), Task.read(folder / "domain.pddl", folder / file)


def _generated() -> Iterator[tuple[int, Task]]:
    seen = set()
    for instance in itertools.count():
        task = blocksworld(4 + (instance % 12 == 0), instance)
        if (key := (task.problem.start, task.problem.wanted)) not in seen:
            seen.add(key)
            (corridor := Corridor(task, None)).search(lambda: False)
            yield corridor.shortest, task


def sizes(env: Environment) -> Row:
    """From an exhausted search. As in the paper, the sink and the edges into it count."""
    search = Teacher(PlanGraph([env], evenly, plans=False), None).search
    ends = int((search.dag.visits[:, -1] > 0).sum())
    counts = {"states": search.nodes + 1, "terminating": ends, "edges": search.edges + ends}
    return counts | {"z": float(np.exp(search.log_flows[0]))}


def table3(problems: Groups) -> list[Row]:
    rows = []
    for steps, envs in problems.items():
        found = list(map(sizes, envs))
        for name in ("states", "terminating", "edges"):
            values = [own[name] for own in found]
            spread = {"median": np.median(values), "least": min(values), "most": max(values)}
            rows.append({"steps": steps, "size": name} | spread)
    return rows


def table1(problems: Groups, seeds: range, steps: int | None, model: str | None) -> list[Row]:
    """Each group has its own policy. No search runs at test time."""
    rows = []
    for length, envs in problems.items():
        require(len(envs) > TRAINING, f"the {length}-step group has no problems to test on")
        methods = ["uniform", *["untuned", "CoT 2-shot", "CoT 5-shot"] * bool(model), *METHODS]
        for method in methods:
            print(f"table1: {length} steps, {method}", file=sys.stderr)
            found = [run(method, envs[:TRAINING], envs[TRAINING:], s, steps, model) for s in seeds]
            rows.append({"steps": length, "method": method})
            for name in ("accuracy", "reward"):
                values = [own[name] for own in found]
                rows[-1] |= {name: np.mean(values), f"{name}_sd": np.std(values)}
    return rows


def run(
    method: str,
    training: list[Environment],
    test: list[Environment],
    seed: int,
    steps: int | None = None,
    model: str | None = None,
) -> dict[str, float]:
    if method == "uniform":
        walker = walker_for(PlanGraph(test, evenly, plans=True), Given(), [])
        return scores(attempts(walker, SAMPLES, seed))
    options = METHODS.get(method)
    language: Any = {"wording": WORDING, "dropout": 0.1 * bool(options)} if model else {}
    planner = Planner(test[0].task.domain, model, seed=seed, **language)
    if method.startswith("CoT"):
        from anabranch.planning.thought import chain_of_thought

        shown = training[: int(method[4])]
        drawn = attempts(walker_for(PlanGraph(shown, evenly, True), Given(), []), 20_000, seed)
        plans = (max(own, key=lambda attempt: attempt.reward).actions for own in drawn)
        examples = list(zip(shown, plans, strict=True))
        return scores([chain_of_thought(planner, examples, env, SAMPLES) for env in test])
    if options is not None:
        count = steps or (STEPS if options or model else DEFAULT_STEPS)
        planner.train(training, count, held_out=[env.task for env in test], **options)
    return planner.evaluate(test, SAMPLES)
