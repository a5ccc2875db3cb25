from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import anabranch as ab
from anabranch.cli.common import Result, command
from anabranch.cli.options import General, Seed, TaskOptions
from anabranch.errors import require


@command
def search(
    task: str,
    *,
    budget: int | None = None,
    exhaustive: Annotated[bool, Parameter(negative=())] = False,
    mode: Literal["terminating", "no-reward", "energy", "tree"] | None = None,
    rule: Literal["flow", "optimistic", "ments", "disagreement"] = "flow",
    workers: int | None = None,
    run: Annotated[Path | None, Parameter(name="--from")] = None,
    seed: Seed = 0,
    task_options: TaskOptions = TaskOptions(),
    general: General = General(),
) -> Result:
    """Estimate log Z by Monte Carlo DAG Search alone; an exhausted search is exact.

    Parameters
    ----------
    task
        As for train.
    budget
        Simulations (1,024).
    exhaustive
        Search until every flow is exact.
    mode
        Default: energy where the task has one, else terminating.
    rule
        How a simulation picks an edge.
    workers
        Simulations that share one batched call: 16, or 128 if exhaustive.
    run
        A run of this task, whose model gives the first estimates.
    """
    require(budget is None or not exhaustive, "give --budget or --exhaustive, not both")
    env = task_options.build(task)
    settings: Result = {
        "workers": (128 if exhaustive else 16) if workers is None else workers,
        "seed": seed,
        "rule": rule,
    }
    found = (
        ab.Search(env, mode, **settings)
        if run is None
        else ab.load(run, env=env).search(mode, **settings)
    )
    if exhaustive:
        found.exhaust()
    else:
        found.run(1024 if budget is None else budget)
        found.sweep()
    names = "log_z", "nodes", "edges", "exhausted", "simulations", "reward_calls"
    return {name: getattr(found, name) for name in names}
