"""The three kinds of reward. Each gives log R; minus infinity is a reward of zero."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import jax

from anabranch.errors import BrokenReward, InputError, require
from anabranch.formats.tables import read_table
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
                raise InputError(f"the table's row {text!r} is not in the space: {error}") from error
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
    ) -> Self:
        """Reads objects and their scores from a CSV file.

        A column named `log_reward` holds log R, and any other holds R itself.
        """
        objects, values, name, lines = read_scores(path, column, encoding)
        is_log = name.lower().replace(" ", "_").replace("-", "_") == "log_reward"
        log_rewards: dict[str, float] = {}
        for obj, value, line in zip(objects, values, lines, strict=True):
            place = f"{path}, line {line}"
            if math.isnan(value) or value == math.inf:
                raise InputError(f"{place}: {obj} has no finite {name}")
            if not is_log:
                if value < 0:
                    raise InputError(
                        f"{place}: a reward cannot be negative ({value}); "
                        "if the column holds logarithms, name it log_reward"
                    )
                value = math.log(value) if value else -math.inf
            if log_rewards.setdefault(obj, value) != value:
                raise InputError(f"{place}: {obj} appears again with another {name}")
        return cls(log_rewards, default)


def read_scores(
    path: str | Path, column: str | None, encoding: str | None
) -> tuple[list[str], list[float], str, list[int]]:
    """A table's objects, their numbers, the name of that column, and each row's line."""
    table = read_table(path, encoding)
    titles = [title.lower() for title in table.header]
    numeric = [i for i in range(len(titles)) if table.is_numeric(i)]
    named = [i for i, title in enumerate(titles) if title in ("object", "sequence")]
    worded = [i for i in range(len(titles)) if i not in numeric]
    objects = (named or worded or [0])[0]
    if column is not None:
        scores = [table.column(column)]
    else:
        scores = [i for i, title in enumerate(titles) if title in ("log_reward", "reward")]
        scores = scores[:1] or [i for i in numeric if i != objects]
    require(
        len(scores) == 1,
        f"{path}: name the column of scores with --column; the columns are "
        + ", ".join(table.header),
    )
    texts = table.texts(objects)
    if "" in texts:
        raise InputError(f"{path}, line {table.lines[texts.index('')]}: the object is missing")
    return texts, table.numbers(scores[0]), table.header[scores[0]], table.lines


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
