"""The objects that training has scored."""

import numpy as np
from jaxtyping import Float, Int

from anabranch.arrays import Saved, States
from anabranch.graphs.index import StateIndex

MAX_OBJECTS = 1 << 18
MAX_ENTRIES = 1 << 23
Column = Float[np.ndarray, " n"]


class Memory:
    """Distinct objects, each with its log-reward, its latest loss, and the variants tried of it."""

    def __init__(self, width: int, capacity: int | None = None) -> None:
        self.capacity = capacity or min(MAX_OBJECTS, MAX_ENTRIES // width)
        self._index = StateIndex(width)
        self._columns = np.zeros((3, 0), np.float32)

    def __len__(self) -> int:
        return self._index.count

    @property
    def states(self) -> States:
        return self._index.states

    @property
    def log_rewards(self) -> Column:
        return self._columns[0, : len(self)]

    @property
    def losses(self) -> Column:
        return self._columns[1, : len(self)]

    @property
    def tries(self) -> Column:
        return self._columns[2, : len(self)]

    def add(self, states: States, log_rewards: Column, losses: Column | None = None) -> None:
        """An object not yet trained on counts as the worst fitted."""
        if losses is None:
            losses = np.full(len(states), self.losses.max(initial=1))
        numbers = self._index.add(states)
        if missing := len(self._index.rows) - self._columns.shape[1]:
            self._columns = np.pad(self._columns, ((0, 0), (0, missing)))
        self._columns[:2, numbers] = log_rewards, losses

    def find(self, states: States) -> Int[np.ndarray, " n"]:
        return self._index.find(states)

    def unseen(self, states: States) -> States:
        """The distinct ones that it does not hold, in order."""
        new = StateIndex(states.shape[1])
        new.add(states[self.find(states) < 0])
        return new.states

    def trim(self) -> None:
        """Past the capacity, keeps half of it: the best objects, and the newest."""
        if len(self) > self.capacity:
            kept = np.zeros(len(self), bool)
            kept[np.argsort(-self.log_rewards, kind="stable")[: -(-self.capacity // 4)]] = True
            kept[len(self) - self.capacity // 4 :] = True
            self.restore({name: array[kept] for name, array in self.save().items()})

    def save(self) -> Saved:
        return {name: getattr(self, name) for name in ("states", "log_rewards", "losses", "tries")}

    def restore(self, saved: Saved) -> None:
        self._index, self._columns = StateIndex(self.states.shape[1]), np.zeros((3, 0), np.float32)
        self.add(saved["states"], saved["log_rewards"], saved["losses"])
        self.tries[:] = saved["tries"]
