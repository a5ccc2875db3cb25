"""Running measures that training gets for free from its own trajectories."""

import numpy as np

from anabranch.arrays import Array, Saved
from anabranch.evaluation import bounds
from anabranch.evaluation.evaluator import Measures, mean_of

WINDOW = 2048


class Recent:
    """The latest trajectories."""

    def __init__(self) -> None:
        self._columns = np.zeros((6, 0), np.float32)

    def add(self, record: Array, condition: Array) -> None:
        fields = record.loss, record.length, record.log_reward, record.log_weight, record.on_policy
        new = np.array([*map(np.ravel, fields), condition], np.float32)
        self._columns = np.concatenate([self._columns, new], axis=1)[:, -WINDOW:]

    def measures(self, most: int) -> Measures:
        """Over at most `most` trajectories."""
        if not self._columns.size:
            return {}
        loss, length, log_reward, log_weight, on_policy, condition = self._columns[:, -most:]
        own = [(on_policy > 0) & (condition == c) for c in np.unique(condition[on_policy > 0])]
        measures = mean_of(bounds.from_samples(log_weight[rows]) for rows in own)
        if np.isfinite(log_reward).any():
            measures["mean_log_reward"] = float(log_reward[np.isfinite(log_reward)].mean())
        return {"loss": float(loss.mean()), "length": float(length.mean())} | measures

    def save(self) -> Saved:
        return {"columns": self._columns}

    def restore(self, saved: Saved) -> None:
        self._columns = saved["columns"]
