"""One episode's behaviour: which event to pursue, and which action to take toward it."""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from anabranch.schemas.acting.options import Options
from anabranch.schemas.events.episodes import Episode, Parts

EXPLORATION = 0.01
# Given the events achieved and how often each was pursued in vain: the next, or None to wander.
Plan = Callable[[set[str], Counter[str]], str | None]
STOP = ""  # as a plan's answer, ends the episode


class Actor:
    def __init__(
        self,
        detector: Any,
        options: Options,
        plan: Plan,
        rng: np.random.Generator,
        withheld: str | None = None,
        avoided: Collection[str] = (),
    ) -> None:
        self.detector, self.options, self.plan, self.rng = detector, options, plan, rng
        self.withheld, self.achieved = withheld, set[str]()
        # Whether the first pursuit of each event reached it; the length of each that did.
        self.first_tries: dict[str, bool] = {}
        self.durations: list[tuple[str, int]] = []
        self.goals: list[str | None] = []  # at each step
        self._avoided = [*avoided, *filter(None, [withheld])] * hasattr(detector, "causes")
        self.failed, self._taken = Counter[str](), dict[bytes, np.ndarray]()
        self._goal: str | None = None
        self._last: tuple[Parts, int] | None = None
        self._left = self._patience = 0

    def choose(self, parts: Parts, allowed: np.ndarray | None, named: dict[str, int]) -> int | None:
        fired = self.notice(*self._last, parts, named) if self._last else []
        if self.withheld in fired:
            return None
        is_reached = self._goal in fired
        if is_reached or self._left <= 0:
            self._conclude(is_reached)
            self._goal = self.plan(self.achieved, self.failed)
            self._left = self._patience = self.options.patience(self._goal)
            self._taken.clear()
            if self._goal == STOP:
                self._last, self._left = None, 0
                return None
            if self._goal:
                self.first_tries.setdefault(self._goal, False)
        self._left -= 1
        self.goals.append(self._goal)
        tokens = self.options.tokens({name: part[None] for name, part in parts.items()})[0]
        actions = self.options.weights.heads.shape[2]
        chances = np.ones(actions)
        if self._goal and self.options.knows(self._goal):
            chances = self.options.chances(tokens, self._goal)
        # What was already tried from the same observation did not work.
        taken = self._taken.setdefault(tokens.tobytes(), np.zeros(actions))
        chances = (chances / chances.sum() + EXPLORATION / actions) * 0.1 ** np.minimum(
            taken - taken.min(), 8
        )
        for name in self._avoided:
            chances[self.detector.causes(name, parts)] *= 1e-30
        running = np.cumsum(chances if allowed is None or not allowed.any() else chances * allowed)
        action = int(np.searchsorted(running, (1 - self.rng.random()) * running[-1]))
        taken[action] += 1
        self._last = parts, action
        return action

    def _conclude(self, is_reached: bool) -> None:
        if self._goal and is_reached:
            self.first_tries[self._goal] |= not self.failed[self._goal]
            self.durations.append((self._goal, self._patience - self._left))
        elif self._goal:
            self.failed[self._goal] += 1

    def notice(self, before: Parts, action: int, parts: Parts, named: dict[str, int]) -> list[str]:
        """Adds each event that fired, and removes one whose inverse did."""
        if not self.detector.names:
            return []
        both = {name: np.array([before[name], part]) for name, part in parts.items()}
        fired = self.detector.step(Episode(both, np.array([action]), np.zeros(1), False, named))
        for name in fired:
            self.achieved -= getattr(self.detector, "undone", {}).get(name, set())
        self.achieved.update(fired)
        return fired
