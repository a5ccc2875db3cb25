"""UAI model and evidence files."""

import math
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np
from jaxtyping import Float

from anabranch.errors import InputError
from anabranch.formats.text import read_text

MAX_SCOPE = 32


class Factor(NamedTuple):
    scope: tuple[int, ...]
    log_table: Float[np.ndarray, "*values"]  # one axis for each variable of the scope


class _Tokens:
    """The words of a file, with errors that name the line."""

    def __init__(self, path: str | Path) -> None:
        self.path = path
        lines = [line.partition("#")[0].split() for line in read_text(path).split("\n")]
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


def read_model(path: str | Path) -> tuple[list[int], list[Factor]]:
    """The number of values of each variable, and the factors."""
    tokens = _Tokens(path)
    if (header := tokens.word("MARKOV or BAYES")).upper() not in ("MARKOV", "BAYES"):
        tokens.fail(f"expected MARKOV or BAYES and found {header[:40]!r}")
    count = tokens.integer("the number of variables", 1)
    sizes = [tokens.integer(f"the size of variable {i}", 1) for i in range(count)]
    scopes = []
    for i in range(tokens.integer("the number of factors")):
        arity = tokens.integer(f"the number of variables in factor {i}", 0, MAX_SCOPE)
        scope = [tokens.integer(f"a variable of factor {i}", 0, count - 1) for _ in range(arity)]
        if len(set(scope)) < arity:
            tokens.fail(f"factor {i} names a variable twice")
        scopes.append(tuple(scope))
    factors = []
    for i, variables in enumerate(scopes):
        shape = [sizes[variable] for variable in variables]
        entries = tokens.integer(f"the number of entries in table {i}")
        if entries != math.prod(shape):
            tokens.fail(f"table {i} claims {entries} entries; its scope needs {math.prod(shape)}")
        what = f"an entry of table {i}"
        table = np.array([tokens.log_potential(what) for _ in range(entries)])
        factors.append(Factor(variables, table.reshape(shape)))
    tokens.finish()
    return sizes, factors


def read_evidence(path: str | Path, sizes: list[int]) -> dict[int, int]:
    """The observed value of each observed variable."""
    tokens = _Tokens(path)
    if not tokens.remaining:
        return {}
    # A count and pairs make an odd number of words; the older layout puts one more before them.
    if tokens.remaining % 2 == 0 and tokens.word("the number of evidence sets") != "1":
        tokens.fail("expected one set of evidence: a count, then that many variable-value pairs")
    evidence: dict[int, int] = {}
    for _ in range(tokens.integer("the number of observed variables")):
        variable = tokens.integer("an observed variable", 0, len(sizes) - 1)
        value = tokens.integer(f"the value of variable {variable}", 0, sizes[variable] - 1)
        if evidence.setdefault(variable, value) != value:
            tokens.fail(f"variable {variable} is given two values")
    tokens.finish()
    return evidence
