"""Sets and multisets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anabranch.envs.moves import Cells, Counts
from anabranch.envs.rewards import RewardLike
from anabranch.envs.space import Space, Vocabulary, parse, require_size
from anabranch.errors import require


class Sets(Space):
    """Collections of exactly `size` items, or of `min_size` to `max_size` (default: any number).

    An item may appear up to `repeats` times. An object is a tuple in the order of `items`;
    a JAX reward gets each item's count.
    """

    def __init__(
        self,
        items: Sequence[Any] | int,
        log_reward: RewardLike,
        *,
        size: int | None = None,
        min_size: int = 0,
        max_size: int | None = None,
        repeats: int = 1,
    ) -> None:
        self.items = Vocabulary(items, "item")
        require(repeats >= 1, "repeats must be at least 1")
        if size is not None:
            require(not min_size and max_size is None, "give size, or min_size and max_size")
            min_size = max_size = size
        capacity = len(self.items) * repeats
        most = capacity if max_size is None else min(max_size, capacity)
        require(0 <= min_size <= most, f"no collection has at least {min_size} and at most {most}")
        require_size(most, capacity)
        super().__init__(
            Counts(len(self.items), repeats, min_size, most),
            log_reward,
            items=self.items.words,
            min_size=min_size,
            max_size=most,
            repeats=repeats,
        )

    def readable(self, state: Cells) -> tuple[Any, ...]:
        return tuple(self.items.words[i] for i in np.repeat(np.arange(len(state)), state))

    def encode(self, obj: Any) -> Cells:
        positions = np.array([self.items.position(item) for item in parse(obj)], int)
        return np.bincount(positions, minlength=len(self.items))
