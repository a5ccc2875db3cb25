import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

import anabranch as ab
from anabranch.cli.common import STARTED, Result, command
from anabranch.cli.options import General, Processes, TaskOptions
from anabranch.errors import require
from anabranch.training.config import Config

HEADLINES = "run", "steps", "trajectories", "reward_calls", "train_seconds", "stopped_by", "log_z"
MORE = "log_z_exact", "tv", "tv_policy", "ess", "modes", "best_log_reward"


@command
def train(
    task: str,
    *,
    out: Path | None = None,
    data: Path | None = None,
    seeds: int | None = None,
    options: Annotated[Config, Parameter(name="*", group=Group("Training", sort_key=1))] = Config(),
    task_options: TaskOptions = TaskOptions(),
    peers: Processes = Processes(),
    general: General = General(),
) -> Result:
    """Train a sampler.

    Parameters
    ----------
    task
        hypergrid, chain, permuted-chain, factorgraphs1, ising, sequences, mutants, sets, dags or
        blocksworld; a .uai model; a .pddl problem; a .csv table of sequences; or file.py:name.
    out
        A new folder for the run. Default: a free name under runs/.
    data
        A CSV table of objects scored before, which cost no calls. A column named log_reward
        holds log R, and any other R.
    seeds
        Train this many seeds at once, each into a folder within --out.
    """
    require(seeds is None or data is None, "--seeds takes no --data; use `sweep`")
    given: Result = options.given() | peers.join()
    from anabranch.tasks import read_data

    of_task = task_options.given()
    scored = data and read_data(data, task, of_task)
    env, out = task_options.build(task, of_task), out or _free_folder(task)
    given |= {"out": out, "progress": True, "started": STARTED}
    if seeds is not None:
        with saved_on_interrupt(out / f"seed-{options.seed}"):
            runs = [own.result for own in ab.train_seeds(env, seeds, **given)]
        shown = ({name: run.get(name) for name in ("run", "steps", "log_z", "tv")} for run in runs)
        return {"runs": runs if general.json else list(shown)}
    with saved_on_interrupt(out):
        sampler = ab.train(env, data=scored, **given)
    return summary(sampler, general)


def summary(sampler: Any, general: General) -> Result:
    if general.json:
        return sampler.result
    return {name: sampler.result.get(name) for name in (*HEADLINES, *MORE)}


@contextmanager
def saved_on_interrupt(run: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if not (run / "config.json").exists():
            raise
        raise KeyboardInterrupt(f"stopped; go on with: anabranch resume {run}") from None


def _free_folder(task: str) -> Path:
    name = re.sub(r"[^\w-]", "-", Path(task.partition(".py:")[0]).stem)
    folders = (Path("runs", name if n == 1 else f"{name}-{n}") for n in count(1))
    return next(folder for folder in folders if not folder.exists())
