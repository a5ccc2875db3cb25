"""Features for plain Python values, with no help from the user.

Each part of a value is a token, and each token is a few signed positions of a vector.
"""

import dataclasses
import hashlib
from collections.abc import Hashable, Iterator, Mapping, Set
from functools import lru_cache
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from anabranch.formats.text import as_json

CODES = 4


def tokens(value: Any, place: tuple[Any, ...] = ()) -> Iterator[Hashable]:
    """A sequence's items by position, and a set's members without one."""
    if isinstance(value, tuple | list) or (isinstance(value, str) and len(value) > 1):
        yield place, "length", len(value)
        for position, item in enumerate(value):
            if type(item) is int:
                yield (*place, position), item
            else:
                yield from tokens(item, (*place, position))
    elif isinstance(value, Set):
        yield from ((place, member) for member in value)
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from tokens(item, (*place, key))
    elif dataclasses.is_dataclass(value):
        fields = [field.name for field in dataclasses.fields(value) if field.compare]
        yield place, type(value).__name__
        yield from tokens({name: getattr(value, name) for name in fields}, place)
    elif hasattr(value, "__dict__") and type(value).__repr__ is object.__repr__:
        yield from tokens(vars(value), place)
    else:
        yield place, value


def _codes(token: Hashable, width: int) -> list[int]:
    """Positions in a vector of `width` followed by its negative."""
    digest = hashlib.blake2b(as_json(token).encode(), digest_size=4 * CODES).digest()
    return (np.frombuffer(digest, "<u4") % (2 * width)).tolist()


class Hasher:
    def __init__(self, width: int) -> None:
        self.width = width
        self.codes = lru_cache(1 << 16)(lambda token: _codes(token, width))
        self.code_rows = lru_cache(1 << 12)(self._code_rows)

    def _code_rows(self, actions: tuple[Hashable, ...]) -> Int[np.ndarray, "actions codes"]:
        return np.array([self.codes(action) for action in actions], np.int16).reshape(-1, CODES)

    def features(self, value: Any) -> Float[np.ndarray, " width"]:
        codes = np.array([code for token in tokens(value) for code in self.codes(token)], int)
        counts = np.bincount(codes, minlength=2 * self.width)
        return np.multiply(
            counts[: self.width] - counts[self.width :], CODES**-0.5, dtype="float32"
        )
