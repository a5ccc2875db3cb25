"""One episode's behaviour: which event to pursue, and which action to take toward it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from anabranch.schemas.acting.options import Options
from anabranch.schemas.events.episodes import Episode, Parts

# Steps for which an event is pursued before another is chosen.
PATIENCE = 48
EXPLORATION = 0.02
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
    ) -> None:
        self.detector, self.options, self.plan, self.rng = detector, options, plan, rng
        self.withheld, self.achieved, self.tried = withheld, set[str](), set[str]()
        self._failed, self._taken = Counter[str](), dict[bytes, np.ndarray]()
        self._goal: str | None = None
        self._last: tuple[Parts, int] | None = None
        self._left = 0

    def choose(self, parts: Parts, allowed: np.ndarray | None, named: dict[str, int]) -> int | None:
        fired = self._notice(parts, named)
        if self.withheld in fired:
            return None
        if self._goal in fired or self._left <= 0 or (fired and self._goal is None):
            self._failed[self._goal or ""] += self._left <= 0
            self._goal, self._left = self.plan(self.achieved, self._failed), PATIENCE
            self._taken.clear()
            if self._goal == STOP:
                return None
            self.tried |= {self._goal} if self._goal else set()
        self._left -= 1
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
        if self.withheld and hasattr(self.detector, "causes"):
            chances[self.detector.causes(self.withheld, parts)] *= 1e-30
        running = np.cumsum(chances if allowed is None or not allowed.any() else chances * allowed)
        action = int(np.searchsorted(running, (1 - self.rng.random()) * running[-1]))
        taken[action] += 1
        self._last = parts, action
        return action

    def _notice(self, parts: Parts, named: dict[str, int]) -> list[str]:
        """Adds each event that fired, and removes one whose inverse did."""
        if self._last is None or not self.detector.names:
            return []
        before, action = self._last
        both = {name: np.array([before[name], part]) for name, part in parts.items()}
        fired = self.detector.step(Episode(both, np.array([action]), np.zeros(1), False, named))
        for name in fired:
            self.achieved -= getattr(self.detector, "undone", {}).get(name, set())
        self.achieved.update(fired)
        return fired
