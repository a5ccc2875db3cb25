"""`plan`: many different valid plans for each of some problems."""

import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from anabranch.errors import require
from anabranch.planning.blocksworld import WORDING, blocksworld
from anabranch.planning.corridor import MORE_STATES, MOST_STATES, Corridor
from anabranch.planning.environment import MAX_HORIZON, Environment
from anabranch.planning.lessons import Teacher
from anabranch.planning.planner import Planner, attempts
from anabranch.planning.task import Task
from anabranch.planning.wording import Wording
from anabranch.training.budget import Budget
from anabranch.training.folder import RunFolder, create_folder

# For the relational policy and for a language model.
DEFAULT_SECONDS, CHECK_DRAWS, FIRST_CHECK = (55.0, 600.0), (64, 8), 60
# Training stops once this share of each task's draws reaches the goal.
GOOD_ENOUGH = 0.9
# Draws get hotter for as long as there are too few different plans.
TEMPERATURES, MAX_PLANS = (1, 1, 1.3, 1.7, 2.2), 10_000
Found = dict[Task, dict[tuple[str, ...], str]]


class Plan(NamedTuple):
    problem: str
    actions: list[str]
    reaches_goal: bool
    source: str  # "policy" or, if that found none in its time, "search"


@dataclass
class Plans(Sequence[Plan]):
    plans: list[Plan]
    planner: Planner
    result: dict[str, Any]

    def __getitem__(self, index: Any) -> Any:
        return self.plans[index]

    def __len__(self) -> int:
        return len(self.plans)

    def write(self, folder: str | Path) -> None:
        """To a new folder, as PROBLEM.1.plan and so on, with an action on each line."""
        files, counts = {}, dict[str, int]()
        for plan in self.plans:
            counts[plan.problem] = number = counts.get(plan.problem, 0) + 1
            lines = [*plan.actions, f"; cost = {len(plan.actions)} (unit cost)\n"]
            files[f"{plan.problem}.{number}.plan"] = "\n".join(lines).encode()
        create_folder(folder, files)


def plan(
    domain: str | Path | Task | Sequence[Task] | None = None,
    problems: Sequence[str | Path] | str | Path = (),
    *,
    n: int = 10,
    horizon: int | None = None,
    model: str | Path | None = None,
    prompt: Wording | str | Path | None = None,
    from_run: str | Path | None = None,
    out: str | Path | None = None,
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    rank: int | None = None,
    dropout: float | None = None,
    started: float | None = None,
    **training: Any,
) -> Plans:
    """Up to `n` plans for each problem, none of them over `horizon` steps.

    Give a domain's file and its problems' files, or tasks, or nothing for a Blocksworld problem.
    A policy `from_run` trains only if it finds no plan, or if `steps` says so. `training` holds
    the options of `Planner.lessons`.
    """
    started = started or time.monotonic()
    require(isinstance(n, Integral) and 0 < n <= MAX_PLANS, f"n must be from 1 to {MAX_PLANS:,}")
    sizes = rank, training.get("batch_size"), training.get("learning_rate")
    require(all(x is None or x > 0 for x in sizes), "the rank, batch and rate must be positive")
    if out is not None:
        RunFolder.require_free(out)
    tasks = _tasks(domain, problems)
    Environment(tasks[0], horizon or 0)
    wording = Wording.read(prompt) if isinstance(prompt, str | Path) else prompt
    wording = WORDING if domain is None and model and not wording else wording
    given = {"model": model, "wording": wording, "rank": rank, "dropout": dropout, "seed": seed}
    options: Any = {name: value for name, value in given.items() if value is not None}
    own = tasks[0].domain
    planner = Planner.load(from_run, own, **options) if from_run else Planner(own, **options)
    budget = Budget(seconds, steps, started, DEFAULT_SECONDS[bool(planner.model)])
    corridors = {task: Corridor(task, horizon) for task in tasks}
    found: Found = {task: {} for task in tasks}
    steps_before, rates = planner.steps, {}
    if steps == 0 or (from_run and steps is None):
        rates = _serve(planner, corridors, horizon, found, n, budget)
    if steps != 0 and not all(found.values()):
        rates |= _learn(planner, corridors, found, n, budget, training)
    unsolved = {task.name: _why_none(corridors[task], horizon) for task in tasks if not found[task]}
    for name, why in unsolved.items():
        warnings.warn(f"{name}: {why}", stacklevel=2)
    if out is not None:
        planner.save(out)
    plans = [
        Plan(task.name, list(actions), True, source)
        for task, own_plans in found.items()
        for actions, source in sorted([*own_plans.items()][:n], key=lambda pair: len(pair[0]))
    ]
    result = {
        "run": out and str(out),
        "steps": planner.steps - steps_before,
        "reward_calls": planner.reward_calls,
        "searched_states": sum(corridor.states - 1 for corridor in corridors.values()),
        "unsolved": unsolved,
        "success_rate": {task.name: rates.get(task) for task in tasks},
    }
    return Plans(plans, planner, result)


def _tasks(domain: Any, problems: Any) -> list[Task]:
    if domain is None or isinstance(domain, Task):
        return [domain or blocksworld(6)]
    if isinstance(domain, str | Path):
        problems = [problems] if isinstance(problems, str | Path) else problems
        domain = [Task.read(domain, problem) for problem in dict.fromkeys(problems)]
    require(domain, "give at least one problem after the domain")
    names = [task.name for task in domain]
    for i, task in enumerate(domain):
        task.name += f"-{i + 1}" * (names.count(task.name) > 1)
    return list(domain)


def _serve(
    planner: Planner,
    corridors: dict[Task, Corridor],
    horizon: int | None,
    found: Found,
    n: int,
    budget: Budget,
) -> dict[Task, float]:
    """With no search. The horizon doubles until plans appear."""
    rates: dict[Task, float] = {}
    for growth in (2, 4, 8) if horizon is None else (0,):
        envs = [
            Environment(task, min(horizon or growth * (c.estimate + 2), MAX_HORIZON), "plans", True)
            for task, c in corridors.items()
            if not found[task] and c.estimate <= MAX_HORIZON
        ]
        if envs and not (rates and _is_late(budget, 0)):
            rates |= _collect(planner, planner.walker(envs), found, n, budget)
    return rates


def _learn(
    planner: Planner,
    corridors: dict[Task, Corridor],
    found: Found,
    n: int,
    budget: Budget,
    training: dict[str, Any],
) -> dict[Task, float]:
    solved, more = {}, MORE_STATES // math.isqrt(len(corridors))
    for i, (task, corridor) in enumerate(corridors.items()):
        reserve = budget.seconds_left * (1 - 0.6 / min(len(corridors) - i, 3))
        if corridor.search(lambda reserve=reserve: _is_late(budget, reserve), more):  # type: ignore[misc]
            solved[task] = corridor
    if all(found[task] for task in solved):
        return {}
    envs = [Environment(task, own.horizon, "plans", True) for task, own in solved.items()]
    walker, is_large = planner.walker(envs), bool(planner.model)
    lessons, check = planner.lessons(walker, corridors=solved, **training), FIRST_CHECK
    if any(env.task.unmet(env.task.start) for env in envs):
        for step, _ in enumerate(budget.phase(0.75, budget.steps or 0), 1):
            next(lessons)
            if step == check and budget.steps is None:
                drawn = planner.draw(walker, max(CHECK_DRAWS[is_large] // len(envs), 8), step)
                if min(np.mean([a.reaches_goal for a in own]) for own in drawn) >= GOOD_ENOUGH:
                    break
                check = int(1.3 * check)
    rates = _collect(planner, walker, found, n, budget)
    if missing := [task for task in solved if not found[task]]:
        teacher = Teacher(walker.model.graph, solved).walker  # type: ignore[arg-type]
        for task, own in zip(solved, attempts(teacher, 4 * n, planner.seed), strict=True):
            if task in missing:
                found[task] = {_without_loops(task, a.actions): "search" for a in own}
    return rates


def _collect(planner: Planner, walker: Any, found: Found, n: int, budget: Budget) -> Any:
    """Adds the plans that it draws. Gives the share of each task's first draws that succeeded."""
    tasks, rates = [env.task for env in walker.model.graph.envs], dict[Task, float]()
    count = 2 * n if planner.model else max(4 * n, CHECK_DRAWS[0] // len(tasks))
    for i, temperature in enumerate(TEMPERATURES):
        start = time.monotonic()
        drawn = planner.draw(walker, count, planner.seed * len(TEMPERATURES) + i, temperature)
        for task, own in zip(tasks, drawn, strict=True):
            rates.setdefault(task, float(np.mean([a.reaches_goal for a in own])))
            plans = (_without_loops(task, a.actions) for a in own if a.reaches_goal)
            found[task] |= dict.fromkeys(plans, "policy")
        if all(len(found[t]) >= n for t in tasks) or _is_late(budget, time.monotonic() - start):
            break
    return rates


def _is_late(budget: Budget, reserve: float) -> bool:
    return budget.steps is None and budget.seconds_left < reserve


def _without_loops(task: Task, actions: list[str]) -> tuple[str, ...]:
    path, facts = {task.start: ""}, task.start
    for action in actions:
        facts = task.apply(facts, action)
        path.setdefault(facts, action)
        while next(reversed(path)) != facts:
            path.popitem()
    return tuple(path.values())[1:]


def _why_none(corridor: Corridor, horizon: int | None) -> str:
    if corridor.estimate > MAX_HORIZON:
        return "no plan exists, since no actions can make all of the goal true"
    if corridor.is_hopeless:
        return f"no plan of at most {MAX_HORIZON if horizon is None else horizon:,} steps exists"
    if corridor.states == 1:
        return "the policy found no plan, and nothing was searched"
    advice = "" if corridor.states > MOST_STATES else "; give it more seconds or steps"
    return f"no plan was found among {corridor.states:,} states{advice}"
