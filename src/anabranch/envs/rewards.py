"""The three kinds of reward. Each gives log R; minus infinity is a reward of zero."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import jax

from anabranch.errors import BrokenReward, InputError, require
from anabranch.formats.scores import read_log_rewards
from anabranch.formats.text import as_text


@dataclass(frozen=True)
class JaxReward:
    """A JAX function of one object's array, compiled into the training step."""

    function: Callable[..., Any]


@dataclass(frozen=True)
class PythonReward:
    """A plain function of the readable object, called once for each distinct object."""

    function: Callable[..., Any]
    batched: bool = False  # takes a list of objects, and returns a list
    cheap: bool = False  # evaluation may call it freely, on the whole space if that is small


@dataclass(frozen=True)
class TableReward:
    """Log-rewards looked up by an object's text. Without a default, a missing one is an error."""

    log_rewards: Mapping[str, float]
    default: float | None = None

    def __call__(self, obj: Any) -> float:
        value = self.log_rewards.get(as_text(obj), self.default)
        if value is None:
            raise BrokenReward(
                f"the table has no row for {as_text(obj)}; add one, or give a default log-reward"
            )
        return value

    def respelled(self, spelling: Callable[[str], str]) -> Self:
        """The same table under a space's own spelling of each object."""
        log_rewards: dict[str, float] = {}
        for text, value in self.log_rewards.items():
            try:
                obj = spelling(text)
            except (ValueError, TypeError) as error:
                raise InputError(
                    f"the table's row {text!r} is not in the space: {error}"
                ) from error
            if log_rewards.setdefault(obj, value) != value:
                raise InputError(f"the table has two different rewards for {obj}")
        return type(self)(log_rewards, self.default)

    @classmethod
    def read(
        cls,
        path: str | Path,
        column: str | None = None,
        *,
        default: float | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> Self:
        """Reads objects and their scores from a CSV, Excel or Parquet file.

        A column named `log_reward` holds log R, and any other holds R itself.
        """
        return cls(read_log_rewards(path, column, encoding, sheet), default)


Reward = JaxReward | PythonReward | TableReward
RewardLike = Reward | Callable[..., Any] | Mapping[Any, float] | str | Path


def as_reward(reward: RewardLike) -> Reward:
    """A path is a table, a jitted function is JAX, and any other function is plain Python."""
    if isinstance(reward, JaxReward | PythonReward | TableReward):
        return reward
    if isinstance(reward, str | Path):
        return TableReward.read(reward)
    if isinstance(reward, Mapping):
        return TableReward({as_text(obj): float(value) for obj, value in reward.items()})
    require(callable(reward), f"log_reward must be a function or a table, not {reward!r}")
    return JaxReward(reward) if isinstance(reward, jax.stages.Wrapped) else PythonReward(reward)
