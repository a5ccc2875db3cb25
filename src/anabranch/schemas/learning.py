"""`learn`: a schema from a log, from recorded episodes, or from an environment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from anabranch.errors import InputError, require
from anabranch.formats.code import describe_failure
from anabranch.posterior.solve import Method
from anabranch.schemas.events import detect
from anabranch.schemas.events.episodes import SUCCESS, Episode, recorded, to_log
from anabranch.schemas.fitting import fit
from anabranch.schemas.likelihood import Kind
from anabranch.schemas.log import Log
from anabranch.schemas.probing import Design
from anabranch.schemas.reading import Columns, as_log
from anabranch.schemas.schema import Schema
from anabranch.training.budget import Budget
from anabranch.training.folder import RunFolder

SAMPLE = Path(__file__).with_name("breakfast.csv")
DEFAULT_SECONDS, DEFAULT_ENV_STEPS = 27.0, 100_000


def learn(
    log: Any = None,
    *,
    episodes: Any = None,
    env: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
    env_steps: int = DEFAULT_ENV_STEPS,
    success: Callable[..., bool] | str | None = None,
    events: Mapping[str, Callable[..., bool]] | None = None,
    detector: detect.Kind = "auto",
    probes: Design = "adaptive",
    likelihood: Kind = "auto",
    method: Method = "auto",
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    out: str | Path | None = None,
    started: float | None = None,
    **options: Any,
) -> Schema:
    """Give one of `log`, `episodes` and `env`. The user guide describes each.

    `options` read a log (`episode`, `event`, `time`, `time_format`, `sheet`, `encoding`) and set
    the prior (`edge_prior`, `beliefs`, `required`, `forbidden`, `max_parents`).
    `seconds` or `steps` is the posterior's budget, which starts once the events are found.
    """
    budget = Budget(seconds, steps, started, DEFAULT_SECONDS)
    require(
        sum(x is not None for x in (log, episodes, env)) == 1,
        "give one of a log, episodes and an environment",
    )
    if out is not None:
        RunFolder.require_free(out)
    columns = Columns(**{f.name: options.pop(f.name, None) for f in fields(Columns)})
    if log is not None:
        schema = fit(as_log(log, columns), method, budget, seed, likelihood, **options)
        schema.reading = vars(columns)
    else:
        if env is not None:
            from anabranch.schemas.acting.gathering import gather
            from anabranch.schemas.acting.world import World

            world = World(env, env_kwargs, success, events)
            found, played = gather(world, env_steps, detector, probes, seed)
        else:
            played = recorded(_opened(episodes), success)
            kind = detect.choose_detector(played, detector)
            found = detect.find_events(played, kind, np.random.default_rng(seed))
        own, pictures = _described(found, played)
        budget = Budget(seconds, steps, default=DEFAULT_SECONDS)
        schema = fit(
            own, method, budget, seed, "gates" if likelihood == "auto" else likelihood, **options
        )
        metrics = detect.relevance(found, played).values()
        schema.pictures = pictures
        schema.details |= {
            "detector": type(found).__name__.lower(),
            "env_steps": sum(map(len, played)) if env is None else world.steps,
            "successes": sum(episode.success for episode in played),
            "relevance": dict(zip(own.events, metrics, strict=False)),
        }
    if out is not None:
        schema.save(out)
    return schema


def _described(detector: Any, episodes: Sequence[Episode]) -> tuple[Log, dict[str, np.ndarray]]:
    wins = sum(episode.success for episode in episodes)
    require(
        detector.names,
        f"no events were found in {len(episodes):,} episodes, of which {wins:,} succeeded. Give "
        "more steps or episodes, or name the events; ConSpec needs about ten successes",
    )
    log = to_log(detector.names, episodes, map(detector, episodes))
    if not hasattr(detector, "attention"):
        return log, {}
    pictures, words = detect.portraits(detector, episodes)
    names = {name: f"{name} ({words[name]})" if name in words else name for name in detector.names}
    return replace(log, events=[*names.values(), SUCCESS]), {
        names[k]: v for k, v in pictures.items()
    }


def _opened(episodes: Any) -> Any:
    """A Minari data set may be named by its id or its folder. Nothing is downloaded."""
    if not isinstance(episodes, str | Path):
        return episodes
    require(find_spec("minari"), "a Minari data set needs: pip install 'anabranch[rl]'")
    import minari

    try:
        folder = Path(episodes)
        if folder.is_dir():
            return minari.MinariDataset(folder / "data" if (folder / "data").is_dir() else folder)
        return minari.load_dataset(str(episodes))
    except (OSError, ValueError, KeyError) as error:
        raise InputError(
            f"{episodes}: not a Minari data set ({describe_failure(error)})"
        ) from error
