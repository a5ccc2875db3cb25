"""Words over an alphabet, and mutants of one word."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np

from anabranch.envs.moves import Assignments, Cells, Insertions
from anabranch.envs.rewards import RewardLike
from anabranch.envs.space import Space, Vocabulary, parse, require_size
from anabranch.errors import require


class _Words(Space):
    """An object is a string if the alphabet is one, and a tuple of tokens if it is a list."""

    def _set_alphabet(self, alphabet: Sequence[Any]) -> Sequence[Any]:
        self.letters = Vocabulary(alphabet, "letter")
        self.is_text = isinstance(alphabet, str)
        return alphabet if self.is_text else self.letters.words

    def _spell(self, positions: Cells) -> Any:
        letters = [self.letters.words[i] for i in positions.tolist() if i >= 0]
        return "".join(letters) if self.is_text else tuple(letters)

    def spelling(self, text: str) -> str:
        clean = self.is_text and self.letters.positions.keys() >= set(text)
        return text if clean else super().spelling(text)

    def _positions(self, word: Any) -> list[int]:
        return [self.letters.position(letter) for letter in (word if self.is_text else parse(word))]


class Sequences(_Words):
    """Words of `length` letters or, with `min_length`, of any length between the two.

    They grow left to right, at either end, or at any position. A JAX reward gets the letters'
    positions in the alphabet, padded with -1.
    """

    def __init__(
        self,
        alphabet: Sequence[Any],
        length: int,
        log_reward: RewardLike,
        *,
        min_length: int | None = None,
        order: Literal["left-to-right", "ends", "any"] = "left-to-right",
    ) -> None:
        least = length if min_length is None else min_length
        require(length >= 1, "length must be at least 1")
        require(0 <= least <= length, "min_length must be from 0 to length")
        require(
            order in ("left-to-right", "ends", "any"),
            f"a sequence's order is left-to-right, ends or any, not {order!r}",
        )
        alphabet = self._set_alphabet(alphabet)
        require_size(length, length * len(self.letters))
        super().__init__(
            Assignments(np.ones((length, len(self.letters)), bool))
            if order == "any" and least == length
            else Insertions(len(self.letters), least, length, order),
            log_reward,
            alphabet=alphabet,
            length=length,
            min_length=least,
            order=order,
        )

    def readable(self, state: Cells) -> Any:
        return self._spell(state)

    def encode(self, obj: Any) -> Cells:
        positions = self._positions(obj)
        require(len(positions) <= self.max_steps, f"it is longer than {self.max_steps}")
        return positions + [-1] * (self.max_steps - len(positions))


class Mutants(_Words):
    """Words that differ from `parent` in at most `max_mutations` places, none of them `fixed`.

    Positions count from 0. A JAX reward gets the mutant's positions in the alphabet.
    """

    def __init__(
        self,
        parent: Sequence[Any],
        alphabet: Sequence[Any],
        log_reward: RewardLike,
        *,
        max_mutations: int | None = None,
        fixed: Iterable[int] = (),
    ) -> None:
        alphabet = self._set_alphabet(alphabet)
        self.parent = np.array(self._positions(parent), np.int32)
        fixed = sorted({int(position) for position in fixed})
        require(len(parent) > 0, "the parent is empty")
        require(
            all(0 <= position < len(parent) for position in fixed),
            f"fixed positions must be from 0 to {len(parent) - 1}",
        )
        free = len(parent) - len(fixed)
        most = free if max_mutations is None else min(max_mutations, free)
        require(most >= 0, "max_mutations cannot be negative")
        require_size(most, len(parent) * len(self.letters))
        allowed = np.arange(len(self.letters)) != self.parent[:, None]
        allowed[fixed] = False
        super().__init__(
            Assignments(allowed, 0, most),
            log_reward,
            parent=parent if self.is_text else list(parent),
            alphabet=alphabet,
            max_mutations=most,
            fixed=fixed,
        )

    def as_array(self, state: Cells) -> Cells:
        return jnp.where(state < 0, self.parent, state)

    def readable(self, state: Cells) -> Any:
        return self._spell(np.where(state < 0, self.parent, state))

    def encode(self, obj: Any) -> Cells:
        positions = np.array(self._positions(obj))
        require(len(positions) == len(self.parent), "its length is not the parent's")
        return np.where(positions == self.parent, -1, positions)
