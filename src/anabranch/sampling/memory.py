"""The objects that training has scored."""

import numpy as np
from jaxtyping import Float

from anabranch.arrays import Saved, States
from anabranch.graphs.index import StateIndex

MAX_OBJECTS = 1 << 18
MAX_ENTRIES = 1 << 23


class Memory:
    """Distinct objects, each with its log-reward and its latest loss."""

    def __init__(self, width: int, capacity: int | None = None) -> None:
        self.capacity = capacity or min(MAX_OBJECTS, MAX_ENTRIES // width)
        self._index = StateIndex(width)
        self._scores = np.empty((2, 0), np.float32)

    def __len__(self) -> int:
        return self._index.count

    @property
    def states(self) -> States:
        return self._index.states

    @property
    def log_rewards(self) -> Float[np.ndarray, " n"]:
        return self._scores[0, : len(self)]

    @property
    def losses(self) -> Float[np.ndarray, " n"]:
        return self._scores[1, : len(self)]

    def add(
        self, states: States, log_rewards: np.ndarray, losses: np.ndarray | None = None
    ) -> None:
        """An object not yet trained on counts as the worst fitted."""
        if losses is None:
            losses = np.full(len(states), self.losses.max(initial=1))
        numbers = self._index.add(states)
        if missing := len(self._index.rows) - self._scores.shape[1]:
            self._scores = np.pad(self._scores, ((0, 0), (0, missing)))
        self._scores[:, numbers] = log_rewards, losses

    def trim(self) -> None:
        """Past the capacity, keeps half of it: the best objects, and then the newest."""
        if len(self) > self.capacity:
            kept = np.zeros(len(self), bool)
            kept[np.argsort(-self.log_rewards, kind="stable")[: -(-self.capacity // 4)]] = True
            kept[len(self) - self.capacity // 4 :] = True
            self.restore({name: array[kept] for name, array in self.save().items()})

    def save(self) -> Saved:
        return {"states": self.states, "log_rewards": self.log_rewards, "losses": self.losses}

    def restore(self, saved: Saved) -> None:
        self._index, self._scores = StateIndex(self.states.shape[1]), np.empty((2, 0), np.float32)
        self.add(saved["states"], saved["log_rewards"], saved["losses"])
