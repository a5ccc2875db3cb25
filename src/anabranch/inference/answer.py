"""`infer`: questions to a UAI model, a BIF network or arrays of factors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from anabranch.errors import InputError, require
from anabranch.formats import bif, uai
from anabranch.formats.uai import Factor
from anabranch.inference.elimination import Elimination

Model = str | Path | Iterable[tuple[Sequence[int], Any]]
Variables = dict[str, list[str]]
MAX_VALUES = 1 << 24


class Answer:
    """`log_z` is the log of the weight that fits the evidence; for a network, of its chance."""

    method, reliable = "exact", True

    def __init__(self, variables: Variables, factors: list[Factor], fixed: dict[int, int]) -> None:
        self.variables = variables
        # A variable with one possible value leaves the tables, which keeps them narrow.
        self._fixed = {
            i: 0 for i, values in enumerate(variables.values()) if len(values) == 1
        } | fixed
        self._sizes = [1 if i in self._fixed else len(v) for i, v in enumerate(variables.values())]
        self._factors = [
            Factor(
                tuple(v for v in scope if v not in self._fixed),
                np.asarray(table[tuple(self._fixed.get(v, slice(None)) for v in scope)]),
            )
            for scope, table in factors
        ]
        self._sums = Elimination(self._sizes, self._factors)
        self.log_z = self._sums.log_z
        cause = (
            "the evidence is impossible" if fixed else "the model gives no assignment any weight"
        )
        require(self.log_z > -math.inf, cause)

    @cached_property
    def marginals(self) -> dict[str, dict[str, float]]:
        found = {}
        for i, ((name, values), chances) in enumerate(
            zip(self.variables.items(), self._sums.marginals(), strict=True)
        ):
            whole = np.arange(len(values)) == self._fixed[i] if i in self._fixed else chances
            found[name] = dict(zip(values, map(float, whole), strict=True))
        return found

    @cached_property
    def best(self) -> dict[str, str]:
        """The most probable assignment."""
        return self._named(Elimination(self._sizes, self._factors, np.max).assign(1, None))[0]

    def sample(self, n: int, *, seed: int = 0) -> list[dict[str, str]]:
        most = MAX_VALUES // len(self._sizes)
        require(0 <= n <= most, f"the number of samples must be from 0 to {most:,}")
        return self._named(self._sums.assign(n, np.random.default_rng(seed)))

    def write_mar(self, path: str | Path) -> None:
        rows = (
            f"{len(m)} " + " ".join(f"{p:.9g}" for p in m.values()) for m in self.marginals.values()
        )
        Path(path).write_text(f"MAR\n{len(self.variables)} {' '.join(rows)}\n")

    def write_pr(self, path: str | Path) -> None:
        """The competition's format holds log10."""
        Path(path).write_text(f"PR\n{self.log_z / math.log(10):.9g}\n")

    def _named(self, assignments: np.ndarray) -> list[dict[str, str]]:
        assignments[:, list(self._fixed)] = list(self._fixed.values())
        return [
            {name: values[k] for (name, values), k in zip(self.variables.items(), row, strict=True)}
            for row in assignments.tolist()
        ]


def infer(
    model: Model, *, evidence: str | Path | None = None, given: Mapping[Any, Any] | None = None
) -> Answer:
    """Exact answers for a .uai or .bif file, or for pairs of a scope and a table of log-potentials.

    `evidence` is a UAI evidence file, and `given` maps variables to values by name. The names of
    variables and values that have none are "0", "1", and so on.
    """
    variables, factors = _read(model)
    sizes, names = [len(values) for values in variables.values()], list(variables)
    fixed = {} if evidence is None else uai.read_evidence(evidence, sizes)
    for name, value in (given or {}).items():
        variable = _position(names, name, "variable")
        k = _position(variables[names[variable]], value, f"value of {names[variable]}")
        require(fixed.setdefault(variable, k) == k, f"{name} is given two values")
    return Answer(variables, factors, fixed)


def _read(model: Model) -> tuple[Variables, list[Factor]]:
    if isinstance(model, str | Path):
        kind = Path(model).suffix.lower()
        require(kind in (".uai", ".bif"), f"{model}: a model is a .uai or a .bif file")
        if kind == ".bif":
            return bif.read_network(model)
        sizes, factors = uai.read_model(model)
    else:
        pairs = [(scope, np.asarray(table)) for scope, table in model]
        known = {v: n for scope, table in pairs for v, n in zip(scope, table.shape, strict=False)}
        require(known and known.keys() == set(range(len(known))), "number the variables from 0")
        sizes = [known[variable] for variable in range(len(known))]
        factors = [uai.checked_factor(sizes, i, *pair) for i, pair in enumerate(pairs)]
    require(sum(sizes) <= MAX_VALUES, f"the variables have over {MAX_VALUES:,} values in all")
    return {str(i): list(map(str, range(size))) for i, size in enumerate(sizes)}, factors


def _position(names: list[str], name: Any, what: str) -> int:
    """In any letter case, where that is not ambiguous."""
    text = str(name)
    found = (
        [names.index(text)]
        if text in names
        else [i for i, n in enumerate(names) if n.lower() == text.lower()]
    )
    if len(found) != 1:
        raise InputError(f"{text!r} is not a {what}; try {', '.join(names[:12])}")
    return found[0]
