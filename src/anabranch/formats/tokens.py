"""A file as a stream of words."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import numpy as np

from anabranch.errors import InputError
from anabranch.formats.text import read_text


class Tokens:
    """The words of a file, with errors that name the line."""

    def __init__(self, path: str | Path, split: Callable[[str], list[list[str]]]) -> None:
        self.path = path
        lines = split(read_text(path))
        self.line_ends = np.cumsum([len(line) for line in lines])
        self.words = [word for line in lines for word in line]
        self.position = 0

    @property
    def remaining(self) -> int:
        return len(self.words) - self.position

    def fail(self, cause: str) -> NoReturn:
        line = 1 + np.searchsorted(self.line_ends, self.position)
        raise InputError(f"{self.path}, line {line}: {cause}")

    def word(self, what: str) -> str:
        if not self.remaining:
            self.fail(f"the file ends before {what}")
        self.position += 1
        return self.words[self.position - 1]

    def integer(self, what: str, least: int = 0, most: int = 10**9) -> int:
        word = self.word(what)
        if not (word.isdecimal() and len(word) < 19 and least <= int(word) <= most):
            self.fail(f"expected {what}, from {least} to {most}, and found {word[:40]!r}")
        return int(word)

    def log_potential(self, what: str) -> float:
        word = self.word(what)
        try:
            value = float(word)
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            self.fail(f"expected {what}, a finite number of at least 0, and found {word[:40]!r}")
        return math.log(value) if value else -math.inf

    def finish(self) -> None:
        if self.remaining:
            self.fail(f"unexpected {self.word('')[:40]!r} after the end")
