"""A crafting world with a random, hidden graph of AND and OR prerequisites."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from anabranch.errors import require
from anabranch.posterior.bits import as_matrix
from anabranch.schemas.simulate import random_graph

LEFT, RIGHT, CRAFT = range(3)
BRANCHES = 5


class Crafting(gymnasium.Env):
    """Each item has a bench on a ring, where it is made once its prerequisites have been.

    The observation is the bench, then a flag for each item that is made; with `hidden`, only for
    the step in which it is. Making `goal`, by default the deepest item, ends the episode with
    the only reward. `world` fixes the prerequisites and the order of the benches; `extra` adds
    prerequisites, as pairs of the needed item and the other. With a `branch`, the ring has ten more
    benches, of which that branch's two work: the first needs two items, and the second is the goal.
    """

    def __init__(
        self,
        items: int = 12,
        world: int = 0,
        goal: int | None = None,
        hidden: bool = False,
        any_share: float = 0.25,
        extra: Sequence[Sequence[int]] = (),
        branch: int | None = None,
    ) -> None:
        require(2 <= items <= 50, "items must be from 2 to 50")
        require(branch in (None, *range(BRANCHES)), f"the branch is from 0 to {BRANCHES - 1}")
        require(goal is None or 0 <= goal < items, f"the goal is an item from 0 to {items - 1}")
        rng = np.random.default_rng(world)
        parents, is_any = random_graph(items, rng, any_share)
        # An item's number is its bench, and says nothing of the order.
        order, depth = rng.permutation(items), np.zeros(items)
        for item, own in enumerate(as_matrix(parents).T):
            depth[item] = 1 + ((np.min if is_any[item] else np.max)(depth[own]) if own.any() else 0)
        self.needs, self.is_any = as_matrix(parents)[np.ix_(order, order)], is_any[order]
        self.goal = int(depth[order].argmax()) if goal is None else goal
        if branch is not None:
            first, deepest = items + 2 * branch, np.argsort(-depth[order], kind="stable")
            bases = rng.permuted(np.tile(deepest[:4], (BRANCHES, 1)), axis=1)[branch, :2]
            self.needs, self.is_any = (
                np.pad(x, (0, 2 * BRANCHES)) for x in (self.needs, self.is_any)
            )
            # An item that needs itself is never made.
            idle = [i for i in range(items, len(self.needs)) if i not in (first, first + 1)]
            self.needs[idle, idle] = self.needs[bases, first] = self.needs[first, first + 1] = True
            self.goal, items = first + 1 if goal is None else goal, len(self.needs)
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
