"""Bayesian networks in the Bayesian Interchange Format."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from anabranch.formats.tokens import Tokens
from anabranch.formats.uai import MAX_SCOPE, Factor

MAX_ENTRIES = 1 << 26
_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?(?:\*/|\Z)', re.S)
# Commas and bars only separate. A name may hold nearly anything else, as in `>=7.5` or `Asy/Patch`.
_TOKEN = re.compile(r'"[^"\n]*"|[{}()\[\];]|[^\s{}()\[\];,|"]+')


def _split(text: str) -> list[list[str]]:
    bare = _COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
    return [[word.strip('"') for word in _TOKEN.findall(line)] for line in bare.split("\n")]


def _expect(tokens: Tokens, *words: str) -> None:
    for expected in words:
        if (found := tokens.word(repr(expected))).lower() != expected:
            tokens.fail(f"expected {expected!r} and found {found[:40]!r}")


def _until(tokens: Tokens, end: str) -> list[str]:
    return list(iter(lambda: tokens.word(repr(end)), end))


def _variable(tokens: Tokens, name: str) -> list[str]:
    _expect(tokens, "{")
    values: list[str] = []
    while (word := tokens.word("'}'").lower()) != "}":
        if word == "type":
            _expect(tokens, "discrete", "[")
            count = tokens.integer(f"the number of values of {name}", 1)
            _expect(tokens, "]", "{")
            values = _until(tokens, "}")
            if not len(set(values)) == len(values) == count:
                tokens.fail(
                    f"{name} claims {count} values, and lists {len(set(values))} different ones"
                )
        elif word not in (";", "property"):
            tokens.fail(f"expected the type of {name} and found {word[:40]!r}")
        if word == "property":
            _until(tokens, ";")
    if not values:
        tokens.fail(f"{name} has no values")
    return values


def _probability(tokens: Tokens, variables: dict[str, list[str]]) -> tuple[list[str], np.ndarray]:
    """The variable and its parents, and a table with the variable's own axis first."""
    _expect(tokens, "(")
    scope = _until(tokens, ")")
    for name in scope:
        if name not in variables or scope.count(name) > 1:
            tokens.fail(f"{name[:40]!r} is not a variable declared above, or is named twice")
    shape = [len(variables[name]) for name in scope]
    if not 0 < len(scope) <= MAX_SCOPE or np.prod(shape, dtype=float) > MAX_ENTRIES:
        tokens.fail(
            f"a table needs 1 to {MAX_SCOPE} variables, and at most {MAX_ENTRIES:,} entries"
        )
    table, default = np.full(shape, np.nan), np.full(shape[0], np.nan)

    def numbers(count: int) -> np.ndarray:
        found = np.array(
            [tokens.log_potential(f"a probability of {scope[0]}") for _ in range(count)]
        )
        _expect(tokens, ";")
        return found

    _expect(tokens, "{")
    while (word := tokens.word("'}'").lower()) != "}":
        if word == "(":
            labels = _until(tokens, ")")
            pairs = list(zip(scope[1:], labels, strict=False))
            if len(labels) != len(scope) - 1 or any(v not in variables[n] for n, v in pairs):
                tokens.fail(f"({', '.join(labels)[:80]}) are not values of {', '.join(scope[1:])}")
            row: Any = (slice(None), *(variables[name].index(label) for name, label in pairs))
            if not np.isnan(table[row]).all():
                tokens.fail(f"the row ({', '.join(labels)}) of {scope[0]} is given twice")
            table[row] = numbers(shape[0])
        elif word == "table":
            table = numbers(table.size).reshape(shape)
        elif word == "default":
            default = numbers(shape[0])
        elif word == "property":
            _until(tokens, ";")
        else:
            tokens.fail(f"expected a row of {scope[0]} and found {word[:40]!r}")
    table = np.where(np.isnan(table.T), default, table.T).T
    if np.isnan(table).any():
        tokens.fail(f"the table of {scope[0]} lacks a row")
    if np.abs(np.exp(table).sum(axis=0) - 1).max() > 0.02:
        tokens.fail(f"the probabilities of {scope[0]} do not sum to 1 for each row of its parents")
    return scope, table


def read_network(path: str | Path) -> tuple[dict[str, list[str]], list[Factor]]:
    """Each variable's values, and a factor for each variable."""
    tokens, variables, factors = Tokens(path, _split), dict[str, list[str]](), dict[str, Factor]()
    while tokens.remaining or not variables:
        word = tokens.word("any variable").lower()
        if word == "network":
            _until(tokens, "}")
        elif word == "variable":
            if (name := tokens.word("a variable's name")) in variables:
                tokens.fail(f"{name} is declared twice")
            variables[name] = _variable(tokens, name)
        elif word == "probability":
            scope, table = _probability(tokens, variables)
            if scope[0] in factors:
                tokens.fail(f"{scope[0]} has two tables")
            factors[scope[0]] = Factor(tuple(map(list(variables).index, scope)), table)
        else:
            tokens.fail(f"expected network, variable or probability and found {word[:40]!r}")
    for name in variables.keys() - factors.keys():
        tokens.fail(f"{name} has no table")
    return variables, list(factors.values())
