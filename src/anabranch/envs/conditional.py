"""One sampler for many temperatures or goals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from anabranch.envs.rewards import Reward, RewardLike, TableReward, as_reward
from anabranch.envs.space import Vocabulary
from anabranch.errors import InputError, require


class Conditional:
    """Trains on every listed condition of `env` at once.

    With `temperatures`, the target is R^(1/T). With `goals`, `log_reward(object, goal)` replaces
    the environment's reward. The policy reads numbers and vectors as they are, so it can also
    sample between them; any other goal is a label.
    """

    def __init__(
        self,
        env: Any,
        *,
        temperatures: Sequence[float] | None = None,
        goals: Sequence[Any] | None = None,
        log_reward: RewardLike | None = None,
    ) -> None:
        require(not isinstance(env, Conditional), "conditions cannot be nested")
        require(
            (temperatures is None) != (goals is None) and (goals is None) == (log_reward is None),
            "give either temperatures, or goals and log_reward(object, goal)",
        )
        self.env = env
        self.log_reward: Reward | None = None if log_reward is None else as_reward(log_reward)
        require(not isinstance(self.log_reward, TableReward), "goals need a function, not a table")
        self.listed = Vocabulary(list(goals if goals is not None else temperatures), "condition")  # type: ignore[arg-type]
        self.is_numeric = _numbers(self.listed.words) is not None
        if goals is None:
            self.features(self.listed.words)

    def features(self, conditions: Sequence[Any]) -> Float[np.ndarray, "conditions features"]:
        if not self.is_numeric:
            return np.eye(len(self.listed))[[self.listed.position(c) for c in conditions]]
        listed, given = _numbers(self.listed.words), _numbers(conditions)
        if listed is None or given is None or given.shape[1] != listed.shape[1]:
            raise InputError(f"a condition must look like {self.listed.words[0]!r}")
        if self.log_reward is None:
            require(given.shape[1] == 1 and given.min() > 0, "a temperature must be above 0")
            # Logits are linear in the inverse temperature.
            listed, given = 1 / listed, 1 / given
        spread = listed.std(axis=0)
        return (given - listed.mean(axis=0)) / np.where(spread > 0, spread, 1)


def _numbers(conditions: Sequence[Any]) -> Float[np.ndarray, "conditions features"] | None:
    try:
        array = np.array(conditions)
    except ValueError:
        return None
    return array.reshape(len(array), -1).astype(float) if array.dtype.kind in "biuf" else None
