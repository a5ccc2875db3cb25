"""What the built-in spaces have in common."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from anabranch.arrays import Array
from anabranch.envs.rewards import Reward, RewardLike, TableReward, as_reward
from anabranch.errors import InputError, require
from anabranch.formats.text import as_text

# Beyond this, one trajectory's masks alone take gigabytes.
MAX_PATH_ENTRIES = 1 << 27


class Space:
    """An `Environment` made of moves, a readable form and any kind of reward."""

    def __init__(self, moves: Any, log_reward: RewardLike, **arguments: Any) -> None:
        self.log_reward: Reward = as_reward(log_reward)
        # The constructor's arguments, from which a run folder builds the space again.
        self.arguments = arguments
        self.min_steps, self.max_steps = moves.min_steps, moves.max_steps
        self.start, self.legal, self.can_stop = moves.start, moves.legal, moves.can_stop
        self.step, self.incoming, self.undo = moves.step, moves.incoming, moves.undo
        self.features = moves.features
        if isinstance(self.log_reward, TableReward):
            self.log_reward = self.log_reward.respelled(self.spelling)

    def as_array(self, state: Array) -> Array:
        """What a JAX reward is given."""
        return state

    def readable(self, state: Array) -> Any:
        return state.tolist()

    def encode(self, obj: Any) -> Array:
        return parse(obj)

    def spelling(self, text: str) -> str:
        """The library's own text for an object that a person wrote."""
        return as_text(self.readable(np.asarray(self.encode(text))))


def require_size(steps: int, actions: int) -> None:
    require(
        (steps + 1) * actions <= MAX_PATH_ENTRIES,
        f"the space is too large: {steps} steps times {actions} actions "
        f"is over the limit of {MAX_PATH_ENTRIES:,}",
    )


class Vocabulary:
    """Distinct letters, items or node names, by position."""

    def __init__(self, words: Sequence[Any] | int, what: str) -> None:
        if isinstance(words, int):
            require_size(0, words)
        self.words: list[Any] = list(range(words) if isinstance(words, int) else words)
        self.what = what
        self.positions = {as_text(word): i for i, word in enumerate(self.words)}
        require(self.words, f"there must be at least one {what}")
        require(len(self.positions) == len(self.words), f"each {what} must appear once")

    def __len__(self) -> int:
        return len(self.words)

    def position(self, word: Any) -> int:
        text = as_text(word)
        if text in self.positions:
            return self.positions[text]
        alike = [i for known, i in self.positions.items() if known.lower() == text.lower()]
        if len(alike) != 1:
            raise InputError(f"unknown {self.what} {word!r}")
        return alike[0]


def parse(obj: Any) -> Any:
    """An object, or its text in a CSV file."""
    return json.loads(obj) if isinstance(obj, str) else obj
