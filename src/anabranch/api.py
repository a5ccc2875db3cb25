"""Train, resume, load, check and report."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from anabranch import tasks
from anabranch.arrays import unflatten
from anabranch.envs.rewards import PythonReward
from anabranch.errors import InputError, require
from anabranch.evaluation.evaluator import Evaluator, Snapshot
from anabranch.evaluation.recall import Recall
from anabranch.formats.code import names_code, source_digest
from anabranch.graphs.base import Graph
from anabranch.graphs.build import as_graph
from anabranch.graphs.calls import Workers
from anabranch.graphs.check import check_thoroughly
from anabranch.graphs.scorer import Scorer
from anabranch.policies.model import Params
from anabranch.training import parts
from anabranch.training.config import PLACES, Config
from anabranch.training.data import Data, scored_states
from anabranch.training.devices import is_first
from anabranch.training.folder import RunFolder, locked
from anabranch.training.loop import Loop, run_loops
from anabranch.training.progress import progress_bar
from anabranch.training.sampler import Sampler
from anabranch.training.team import require_alike
from anabranch.training.trainer import Trainer

Callback = Callable[[dict[str, Any]], None]
CODE_OPTIONS = ("objective", "policy", "source")
MAX_SEEDS = 256
BUDGETS = ("steps", "seconds", "reward_calls")


def train(
    env: Any,
    *,
    out: str | Path | None = None,
    data: Data | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    started: float | None = None,
    **options: Any,
) -> Sampler:
    """Trains a sampler for an environment, or for a task by name or file.

    `options` are the fields of `Config`, such as `steps`, `seconds`, `reward_calls` and `seed`.
    `data` holds objects with their log-rewards, which cost no calls. `out` names a new run folder.
    `callback` gets each line of metrics. The progress bar shows by default on a terminal.
    `started`, by `time.monotonic`, is when `seconds` began to count.
    """
    started = started or time.monotonic()
    if out is not None and is_first(options.get("devices", 1)):
        RunFolder.require_free(out)
    trainer = Trainer(tasks.as_environment(env), data=data, **options)
    folder = _new_folder(out, trainer) if out is not None and trainer.is_first else None
    guard = locked(folder.path) if folder else _scores_on_error(trainer.scorer)
    with guard, progress_bar(progress) as on_status:
        return run_loops([Loop(trainer, folder, started, callback, on_status)])[0]


def train_seeds(
    env: Any,
    seeds: int | Sequence[int],
    *,
    out: str | Path | None = None,
    progress: bool | None = None,
    started: float | None = None,
    **options: Any,
) -> list[Sampler]:
    """Trains several seeds in one compiled program. A number of them counts from `seed`.

    Each gets a run folder of its own in `out`. The environment, policy and reward must be JAX.
    """
    started, first, env = (
        started or time.monotonic(),
        options.pop("seed", 0),
        tasks.as_environment(env),
    )
    count = len(seeds) if isinstance(seeds, Sized) else seeds
    require(0 < count <= MAX_SEEDS, f"there must be from 1 to {MAX_SEEDS} seeds")
    seeds = list(dict.fromkeys(seeds) if isinstance(seeds, Sized) else range(first, first + count))
    if out is not None:
        RunFolder.require_free(out)
    trainers = [Trainer(env, seed=seed, **options) for seed in seeds]
    require_alike(trainers)
    with ExitStack() as stack:
        loops, on_status = list[Loop](), stack.enter_context(progress_bar(progress))
        for seed, trainer in zip(seeds, trainers, strict=True):
            if folder := None if out is None else _new_folder(Path(out, f"seed-{seed}"), trainer):
                stack.enter_context(locked(folder.path))
            loops.append(Loop(trainer, folder, started, None, None if loops else on_status))
        return run_loops(loops)


def resume(
    run: str | Path,
    *,
    env: Any = None,
    log_reward: Any = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    started: float | None = None,
    **changes: Any,
) -> Sampler:
    """Goes on from the last checkpoint, bit for bit.

    `steps` and `reward_calls` are totals for the run, and `seconds` counts from now. Whatever was
    the user's code (`env` or `log_reward`, `policy`, `objective`, `source`) must be given again.
    """
    started, folder = started or time.monotonic(), RunFolder(run)
    changes = {name: value for name, value in changes.items() if value is not None}
    free, stored = {*BUDGETS, *CODE_OPTIONS, *PLACES, "workers"}, folder.config["options"]
    fixed = [name for name in changes.keys() - free if changes[name] != stored.get(name)]
    require(not fixed, f"a run cannot change its {', '.join(sorted(fixed))}")
    guard = locked(folder.path) if is_first(changes.get("devices", 1)) else nullcontext()
    with guard, progress_bar(progress) as on_status:
        options = _options(folder, changes, CODE_OPTIONS)
        if changes.keys() & set(BUDGETS):
            options |= {"steps": changes.get("steps"), "seconds": changes.get("seconds")}
        trainer = Trainer(
            tasks.reopen(folder.path, folder.task, env, log_reward),
            data=folder.data(),
            ledger=folder.ledger(),
            **options,
        )
        _note_an_edited_reward(folder, trainer.graph)
        if (saved := folder.checkpoint()) is not None:
            trainer.restore(saved)
        require(
            changes.get("steps", trainer.steps) >= trainer.steps,
            f"{run} has already taken {trainer.steps} steps; --steps counts from its start",
        )
        if trainer.is_first:
            folder.set_options(_stored(trainer))
        before = trainer.steps
        (sampler,) = run_loops([Loop(trainer, folder, started, callback, on_status)])
    if trainer.steps == before and sampler.result["stopped_by"] == "reward_calls":
        warnings.warn(
            f"{run} took no step: it has made {sampler.reward_calls} reward calls, those for "
            "samples included; give a higher total as reward_calls",
            stacklevel=2,
        )
    return sampler


def given_again(options: dict[str, Any]) -> dict[str, Any]:
    """Of the options of `train`, those that `resume` needs because no folder stores them."""
    return {k: v for k, v in options.items() if k in PLACES or (k in CODE_OPTIONS and _is_code(v))}


def load(
    run: str | Path, *, env: Any = None, log_reward: Any = None, policy: Any = None
) -> Sampler:
    """The sampler at a run's last checkpoint. Whatever was the user's code must be given again."""
    folder = RunFolder(run)
    options = _options(folder, {} if policy is None else {"policy": policy}, ("policy",))
    config = Config.of(**options)
    graph = as_graph(tasks.reopen(folder.path, folder.task, env, log_reward))
    _note_an_edited_reward(folder, graph)
    model = parts.build_model(config, graph, folder.config["edge_flows"])
    scorer = Scorer(
        graph,
        config.reward_temperature,
        config.reward_calls,
        Workers(config.workers),
        folder.ledger(),
    )
    if (data := folder.data()) is not None:
        scorer.give(**scored_states(graph, data))
    if (saved := folder.checkpoint()) is None:
        raise InputError(f"{run} has no checkpoint yet; resume it")
    scorer.fused_calls = int(saved["calls"][0])
    zeros = np.zeros(len(graph.roots))
    part = "learner.average" if config.average else "learner.params"
    params = unflatten(Params(model.network.weights, zeros, [], zeros), part, saved)
    recall = None
    if config.recall:
        recall = Recall(graph, graph.fetch(saved["memory/states"]), saved["memory/log_rewards"])
    evaluator = Evaluator(model, scorer, folder.config["has_flows"])
    sampler = Sampler(evaluator, Snapshot(params, recall), config.seed)
    sampler.result, sampler.history = folder.result, folder.metrics()
    return sampler


def check(env: Any, *, seed: int = 0) -> int:
    """Raises if the environment breaks a rule, naming the rule and a state that shows it.

    It calls a costly reward at most 8 times, and returns the number of such calls.
    """
    graph = as_graph(tasks.as_environment(env))
    scorer = Scorer(graph)
    check_thoroughly(graph, scorer, seed)
    return scorer.calls


def write_report(
    runs: Sequence[str | Path] | str | Path,
    out: str | Path,
    *,
    seed: int = 0,
    env: Any = None,
    log_reward: Any = None,
    policy: Any = None,
) -> None:
    """Writes one HTML page. It calls no costly reward, so a built-in space needs none given."""
    from anabranch.report.page import write_page

    def open_run(run: Path) -> Sampler:
        # The stand-in counts as costly, so the plots use only the scores that the run holds.
        return load(run, env=env, log_reward=log_reward or {}.__getitem__, policy=policy)

    write_page([runs] if isinstance(runs, str | Path) else runs, out, open_run, seed)


def _new_folder(out: str | Path, trainer: Trainer) -> RunFolder:
    config = {
        "options": _stored(trainer),
        "reward_source": _reward_source(trainer.graph),
        "edge_flows": trainer.model.edge_flows,
        "has_flows": trainer.evaluator.has_flows,
    }
    data = trainer.data and trainer.data | {"states": trainer.graph.store(trainer.data["states"])}
    folder = RunFolder.create(out, tasks.describe(trainer.env), config, data)
    trainer.scorer.ledger.path = folder.ledger().path
    return folder


@contextmanager
def _scores_on_error(scorer: Scorer) -> Iterator[None]:
    """With no folder, the exception is the only place left for what was paid for."""
    try:
        yield
    except BaseException as error:
        if not scorer.is_free and (ledger := scorer.ledger).values:
            paid = {text: ledger.values[i] for text, i in ledger.positions.items()}
            vars(error)["scores"] = ledger.given | paid
            error.add_note("The scores so far are in this error's `scores`, which `data=` takes.")
        raise


def _reward_source(graph: Graph) -> str | None:
    return source_digest(graph.reward.function) if isinstance(graph.reward, PythonReward) else None


def _note_an_edited_reward(folder: RunFolder, graph: Graph) -> None:
    """Mending a reward and going on is fine, and only the user knows if the scores still hold."""
    stored, given = folder.config.get("reward_source"), _reward_source(graph)
    if stored and given and stored != given:
        warnings.warn(
            f"the reward's code is not what {folder.path} began with. The run keeps the scores "
            "that it has; if the edit changes them, start a new run",
            stacklevel=3,
        )


def _is_code(value: Any) -> bool:
    return value is not None and (not isinstance(value, str) or names_code(value))


def _without_places(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in PLACES}


def _stored(trainer: Trainer) -> dict[str, Any]:
    options = _without_places(trainer.config.given())
    return options | {name: {"code": True} for name in CODE_OPTIONS if _is_code(options.get(name))}


def _options(folder: RunFolder, given: dict[str, Any], needed: tuple[str, ...]) -> dict[str, Any]:
    """The stored options, in which nothing may name code to run, or a cluster."""
    stored = _without_places(folder.config["options"])
    for name in needed:
        require(
            _is_code(stored.get(name)) == (name in given),
            f"{folder.path}: the run's {name} is built in, and cannot be changed"
            if name in given
            else f"{folder.path}: the run's {name} is code, and a run never executes code by "
            f"itself: name it again with --{name} file.py:name (in Python, {name}=)",
        )
    return stored | given
