"""Episodes, and what a detector makes of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from anabranch.errors import InputError, require
from anabranch.formats.code import load_named, names_code
from anabranch.schemas.log import Log

SUCCESS = "success"
# An observation's numeric arrays by name; in an episode, each has time as its first axis.
Parts = dict[str, np.ndarray]
Fired = Bool[np.ndarray, "steps events"]


@dataclass
class Episode:
    observations: Parts  # one more than there are actions
    actions: Int[np.ndarray, " steps"]
    rewards: Float[np.ndarray, " steps"]
    success: bool
    named: dict[str, int] = field(default_factory=dict)  # the first step of each named event
    tried: frozenset[str] = frozenset()  # by a probe

    def __len__(self) -> int:
        return len(self.actions)


class Detector(Protocol):
    names: list[str]

    def __call__(self, episode: Episode) -> Fired: ...

    def step(self, transition: Episode) -> list[str]:
        """The events of an episode of one step."""


def parts_of(observation: Any, name: str = "observation") -> Parts:
    """Copies. Text is left out."""
    if isinstance(observation, Mapping | tuple):
        items = observation.items() if isinstance(observation, Mapping) else enumerate(observation)
        prefix = "" if name == "observation" else f"{name}."
        return {k: v for key, part in items for k, v in parts_of(part, f"{prefix}{key}").items()}
    if isinstance(observation, str):
        return {}
    array = np.array(observation)
    return {name: array} if array.dtype.kind in "biuf" else {}


def is_success(info: Mapping[str, Any], has_ended: bool, reward: float) -> bool:
    return bool(info["is_success"]) if "is_success" in info else bool(has_ended and reward > 0)


def success_test(success: Any) -> Callable[..., bool] | None:
    test = load_named(success) if names_code(success) else success
    require(test is None or callable(test), "success is a function, or file.py:name")
    return test


def recorded(source: Iterable[Any], success: Any = None) -> list[Episode]:
    """From Minari's episodes, or dictionaries of `observations`, `actions` and `rewards`.

    `success` gets an episode as it was given.
    """
    episodes, success = [], success_test(success)
    for i, given in enumerate(source):
        own = given if isinstance(given, Mapping) else vars(given)
        try:
            parts, actions = parts_of(own["observations"]), np.array(own["actions"])
        except KeyError as error:
            raise InputError(f"episode {i} has no {error}") from error
        require(
            actions.ndim == 1 and len(actions) and (actions % 1 == 0).all() and actions.min() >= 0,
            f"episode {i}: the actions must be one or more whole numbers from 0",
        )
        require(
            parts and all(part.shape[:1] == (len(actions) + 1,) for part in parts.values()),
            f"episode {i}: {len(actions)} actions need {len(actions) + 1} numeric observations",
        )
        rewards = np.array(own.get("rewards", 0 * actions), float)
        last = {k: v[-1] for k, v in (own.get("infos") or {}).items() if k == "is_success"}
        usual = is_success(last, own.get("terminations", [True])[-1], rewards[-1])
        won = success(given) if success else own.get("success", usual)
        episodes.append(Episode(parts, actions.astype(int), rewards, bool(won)))
    require(episodes, "there are no episodes")
    return episodes


def to_log(names: Sequence[str], episodes: Sequence[Episode], fired: Iterable[Fired]) -> Log:
    """Success is an event too, just after the last step."""
    times = [
        [
            *np.where(own.any(axis=0), own.argmax(axis=0) + 1, np.inf),
            len(e) + 0.5 if e.success else np.inf,
        ]
        for e, own in zip(episodes, fired, strict=True)
    ]
    log = Log.of([*names, SUCCESS], np.array(times))
    log.tried[:] = [[name in episode.tried for name in log.events] for episode in episodes]
    return log


class Named:
    """Events that the environment or the user's predicates named as they happened."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = sorted(set(names) - {SUCCESS})

    def __call__(self, episode: Episode) -> Fired:
        steps = [episode.named.get(name, -1) for name in self.names]
        return np.arange(len(episode))[:, None] == np.array(steps, int)

    def step(self, transition: Episode) -> list[str]:
        return [name for name in transition.named if name in self.names]
