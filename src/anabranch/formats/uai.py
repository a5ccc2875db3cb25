"""UAI model and evidence files."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from anabranch.errors import require
from anabranch.formats.tokens import Tokens

MAX_SCOPE = 32


class Factor(NamedTuple):
    scope: tuple[int, ...]
    log_table: Float[np.ndarray, "*values"]  # one axis for each variable of the scope


def checked_factor(
    sizes: Sequence[int], index: int, scope: Sequence[int], log_table: Any
) -> Factor:
    """A copy of a factor that a user built."""
    table = np.array(log_table, float)
    require(
        all(0 <= variable < len(sizes) for variable in scope)
        and len(set(scope)) == len(scope)
        and table.shape == tuple(sizes[variable] for variable in scope),
        f"factor {index}: a table of shape {table.shape} does not fit the scope {scope}",
    )
    require((table < np.inf).all(), f"factor {index} holds NaN or +inf")
    return Factor(tuple(map(int, scope)), table)


def _split(text: str) -> list[list[str]]:
    return [line.partition("#")[0].split() for line in text.split("\n")]


def read_model(path: str | Path) -> tuple[list[int], list[Factor]]:
    """The number of values of each variable, and the factors."""
    tokens = Tokens(path, _split)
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
    tokens = Tokens(path, _split)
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
