"""A Gymnasium environment as the agent meets it: observations, actions, and a count of steps."""

import importlib
import importlib.util
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from anabranch.errors import InputError, require
from anabranch.formats.code import describe_failure, load_named, names_code
from anabranch.schemas.events.episodes import Episode, Parts, is_success, parts_of, success_test

MOST_ACTIONS, MOST_EPISODE_STEPS = 1024, 10_000
Predicate = Callable[[Any, Mapping[str, Any]], bool]


def gymnasium() -> Any:
    require(importlib.util.find_spec("gymnasium"), "this needs: pip install 'anabranch[rl]'")
    import anabranch.schemas.worlds

    return anabranch.schemas.worlds.gymnasium


def told(info: Mapping[str, Any]) -> list[str]:
    names = info.get("achievements", info.get("events", ()))
    return [str(name) for name in names if not isinstance(names, Mapping) or names[name]]


def mask_in(observation: Any, info: Mapping[str, Any]) -> np.ndarray | None:
    holders = (x for x in (info, observation) if isinstance(x, Mapping) and "action_mask" in x)
    return next((np.asarray(holder["action_mask"], bool) for holder in holders), None)


def make(env: Any, arguments: Mapping[str, Any]) -> Any:
    """From an id, `file.py:name`, a function that makes one, or the environment itself."""
    gym = gymnasium()
    source = load_named(env) if names_code(env) else env
    try:
        if not isinstance(source, str):
            return source if isinstance(source, gym.Env) else source(**arguments)
        # A package registers its ids when it is imported, and by custom they start with its name.
        package = source.replace("/", "-").partition("-")[0].lower()
        if (
            source not in gym.registry
            and package.isidentifier()
            and importlib.util.find_spec(package)
        ):
            importlib.import_module(package)
        return gym.make(source, **arguments)
    except Exception as error:
        raise InputError(f"{env}: no environment was made ({describe_failure(error)})") from error


class World:
    """`success` and each of `events` get the observation and the info of a step."""

    def __init__(
        self,
        env: Any,
        arguments: Mapping[str, Any] | None = None,
        success: Predicate | str | None = None,
        events: Mapping[str, Predicate] | None = None,
        reads_names: bool = True,
    ) -> None:
        success, self._reads_names = success_test(success), reads_names
        self.env, self._success, self._events = make(env, arguments or {}), success, events or {}
        space = getattr(self.env, "action_space", None)
        require(
            isinstance(space, gymnasium().spaces.Discrete) and space.n <= MOST_ACTIONS,
            f"the actions must be Discrete, at most {MOST_ACTIONS}, and these are {space}",
        )
        self.actions, self.first_action, self.steps = int(space.n), int(space.start), 0  # type: ignore[union-attr]

    @property
    def action_names(self) -> list[str]:
        inner = self.env.unwrapped
        if hasattr(inner, "get_action_meanings"):
            return list(inner.get_action_meanings())
        return list(getattr(getattr(inner, "actions", None), "__members__", ()))

    def play(
        self,
        actor: Any,
        seed: int,
        most: int = MOST_EPISODE_STEPS,
        on_step: Callable[[], None] | None = None,
    ) -> Episode:
        """`actor.choose(parts, allowed, named)` gives each action, or None to end the episode."""
        observation, info = self.env.reset(seed=seed)
        seen, actions, rewards = [parts_of(observation)], list[int](), list[float]()
        named: dict[str, int] = {}
        require(seen[0], "the observations hold no numbers")
        new: dict[str, int] = {}
        won = has_ended = is_cut = False
        while not (won or has_ended or is_cut) and len(actions) < min(most, MOST_EPISODE_STEPS):
            action = actor.choose(seen[-1], self._allowed(observation, info), new)
            if action is None:
                break
            observation, reward, has_ended, is_cut, info = self.env.step(action + self.first_action)
            self.steps += 1
            if on_step:
                on_step()
            new = {
                name: len(actions) for name in self._named(observation, info) if name not in named
            }
            named |= new
            seen.append(parts_of(observation))
            actions.append(action)
            rewards.append(float(reward))
            won = (
                bool(self._success(observation, info))
                if self._success
                else is_success(info, has_ended, reward)
            )
        stacked: Parts = {name: np.stack([parts[name] for parts in seen]) for name in seen[0]}
        return Episode(stacked, np.array(actions, int), np.array(rewards), won, named)

    def _allowed(self, observation: Any, info: Mapping[str, Any]) -> np.ndarray | None:
        masks = getattr(self.env.unwrapped, "action_masks", None)
        return mask_in(observation, info) if masks is None else np.asarray(masks(), bool)

    def _named(self, observation: Any, info: Mapping[str, Any]) -> list[str]:
        if self._events:
            return [name for name, holds in self._events.items() if holds(observation, info)]
        return told(info) * self._reads_names
