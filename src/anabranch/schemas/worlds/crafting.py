"""A crafting world with a random, hidden graph of AND and OR prerequisites."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from anabranch.errors import require
from anabranch.posterior.bits import MAX_NODES, as_matrix
from anabranch.schemas.simulate import random_graph

LEFT, RIGHT, CRAFT = range(3)


class Crafting(gymnasium.Env):
    """Each item has a bench on a ring, where it is made once its prerequisites have been.

    The observation is the bench, then a flag for each item that is made; with `hidden`, only for
    the step in which it is. Making `goal`, by default the deepest item, ends the episode with
    the only reward. `world` fixes the prerequisites and the order of the benches; `extra` adds
    prerequisites, as pairs of the needed item and the other.
    """

    def __init__(
        self,
        items: int = 12,
        world: int = 0,
        goal: int | None = None,
        hidden: bool = False,
        any_share: float = 0.25,
        extra: Sequence[Sequence[int]] = (),
    ) -> None:
        require(2 <= items < MAX_NODES, f"items must be from 2 to {MAX_NODES - 1}")
        require(goal is None or 0 <= goal < items, f"the goal is an item from 0 to {items - 1}")
        rng = np.random.default_rng(world)
        parents, is_any = random_graph(items, rng, any_share)
        # An item's number is its bench, and says nothing of the order.
        order, depth = rng.permutation(items), np.zeros(items)
        for item, own in enumerate(as_matrix(parents).T):
            depth[item] = 1 + ((np.min if is_any[item] else np.max)(depth[own]) if own.any() else 0)
        self.needs, self.is_any = as_matrix(parents)[np.ix_(order, order)], is_any[order]
        self.goal = int(depth[order].argmax()) if goal is None else goal
        for needed, item in extra:
            self.needs[needed, item], self.is_any[item] = True, False
        self._hidden, self._limit = hidden, items**2
        self.action_space = Discrete(3)
        self.observation_space = Box(0, items, (1 + items,), np.int8)

    def get_action_meanings(self) -> list[str]:
        return ["left", "right", "craft"]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._made = np.zeros(len(self.needs), bool)
        self._bench, self._time = int(self.np_random.integers(len(self.needs))), 0
        return np.array([self._bench, *self._made], np.int8), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        before, self._time = self._made.copy(), self._time + 1
        if action == CRAFT:
            has = self._made[self.needs[:, self._bench]]
            self._made[self._bench] = has.any() if self.is_any[self._bench] else has.all()
        else:
            self._bench = (self._bench + (1 if action == RIGHT else -1)) % len(before)
        flags, is_won = (
            self._made & ~before if self._hidden else self._made,
            bool(self._made[self.goal]),
        )
        observation, is_over = np.array([self._bench, *flags], np.int8), self._time >= self._limit
        return observation, float(is_won), is_won, is_over and not is_won, {"is_success": is_won}
