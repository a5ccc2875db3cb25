"""`infer`: questions to a UAI model, a BIF network or arrays of factors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Int

from anabranch.errors import InputError, TooLarge, require
from anabranch.formats import bif, uai
from anabranch.formats.text import position
from anabranch.formats.uai import Factor
from anabranch.inference.elimination import Elimination, log_rewards
from anabranch.inference.zeros import possible_values, restricted
from anabranch.training.budget import Budget

Model = str | Path | Iterable[tuple[Sequence[int], Any]]
Variables = dict[str, list[str]]
Method = Literal["auto", "exact", "gflownet"]
MAX_VALUES = 1 << 24


class Answer:
    """`log_z` is the log of the weight that fits the evidence; for a network, of its chance.

    `log_z_error` and `marginal_errors` are standard errors. `doubts` says why an answer is not
    `reliable`.
    """

    def __init__(
        self,
        variables: Variables,
        factors: list[Factor],
        fixed: dict[int, int],
        method: Method,
        budget: Budget,
        seed: int,
    ) -> None:
        self.variables = variables
        impossible = (
            "the evidence is impossible" if fixed else "the model gives no assignment any weight"
        )
        domains = possible_values([len(values) for values in variables.values()], factors, fixed)
        if domains is None:
            raise InputError(impossible)
        self._domains, self._sizes = domains, [len(domain) for domain in domains]
        self._factors = restricted(factors, domains)
        self._solver = _solve(self._sizes, self._factors, method, budget, seed)
        self.log_z: float = self._solver.log_z
        require(self.log_z > -math.inf, impossible)
        is_exact = isinstance(self._solver, Elimination)
        self.method = "exact" if is_exact else "gflownet"
        self.log_z_error: float = 0.0 if is_exact else self._solver.log_z_error
        self.doubts: list[str] = [] if is_exact else self._solver.doubts
        self.reliable = not self.doubts

    def __repr__(self) -> str:
        verdict = "" if self.reliable else f"UNRELIABLE ({'; '.join(self.doubts)}): "
        return f"<Answer {verdict}{self.method}, log_z={self.log_z:.6g} ± {self.log_z_error:.2g}>"

    @cached_property
    def marginals(self) -> dict[str, dict[str, float]]:
        return self._by_name(self._solver.marginals())

    @cached_property
    def marginal_errors(self) -> dict[str, dict[str, float]]:
        is_exact = self.method == "exact"
        return self._by_name([*map(np.zeros, self._sizes)] if is_exact else self._solver.errors())

    @cached_property
    def best(self) -> dict[str, str]:
        """The most probable assignment; from a sampler, the most probable that it finds."""
        return self.best_assignments(1)[0][0]

    def best_assignments(self, n: int = 10) -> list[tuple[dict[str, str], float]]:
        """`best` and the next best among samples, each with the log of its probability."""
        require(n >= 1, "ask for at least one assignment")
        rng = np.random.default_rng(0)
        if self.method == "exact":
            found = [Elimination(self._sizes, self._factors, np.max).assign(1, None)]
            found.append(self._solver.assign(100 * (n - 1), rng))
        else:
            found = [drawn := self._solver.assign(64 * n, rng), self._solver.climb(drawn, rng)]
        rows = np.unique(np.concatenate(found), axis=0)
        log_chances = log_rewards(self._factors, rows.T) - self.log_z
        top = [i for i in np.argsort(-log_chances, kind="stable")[:n] if log_chances[i] > -np.inf]
        return list(zip(self._named(rows[top]), log_chances[top].tolist(), strict=True))

    def sample(self, n: int, *, seed: int = 0) -> list[dict[str, str]]:
        most = MAX_VALUES // len(self._sizes)
        require(0 <= n <= most, f"the number of samples must be from 0 to {most:,}")
        return self._named(self._solver.assign(n, np.random.default_rng(seed)))

    def write_mar(self, path: str | Path) -> None:
        rows = (
            f"{len(m)} " + " ".join(f"{p:.9g}" for p in m.values()) for m in self.marginals.values()
        )
        Path(path).write_text(f"MAR\n{len(self.variables)} {' '.join(rows)}\n")

    def write_pr(self, path: str | Path) -> None:
        """The competition's format holds log10."""
        Path(path).write_text(f"PR\n{self.log_z / math.log(10):.9g}\n")

    def _by_name(self, numbers: list[np.ndarray]) -> dict[str, dict[str, float]]:
        return {
            name: dict.fromkeys(values, 0.0)
            | {values[k]: float(x) for k, x in zip(domain, own, strict=True)}
            for (name, values), domain, own in zip(
                self.variables.items(), self._domains, numbers, strict=True
            )
        }

    def _named(self, assignments: Int[np.ndarray, "n variables"]) -> list[dict[str, str]]:
        columns = [
            [values[k] for k in domain[column].tolist()]
            for values, domain, column in zip(
                self.variables.values(), self._domains, assignments.T, strict=True
            )
        ]
        return [dict(zip(self.variables, row, strict=True)) for row in zip(*columns, strict=True)]


def _solve(
    sizes: list[int], factors: list[Factor], method: Method, budget: Budget, seed: int
) -> Any:
    if method != "gflownet":
        try:
            return Elimination(sizes, factors)
        except TooLarge:
            if method == "exact":
                raise
    # An exact answer needs no JAX or Numba.
    from anabranch.inference.sampled import Sampled

    return Sampled(sizes, factors, budget, seed)


def infer(
    model: Model,
    *,
    evidence: str | Path | None = None,
    given: Mapping[Any, Any] | None = None,
    method: Method = "auto",
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    started: float | None = None,
) -> Answer:
    """Answers for a .uai or .bif file, or for pairs of a scope and a table of log-potentials.

    `evidence` is a UAI evidence file, and `given` maps variables to values by name. The names of
    variables and values that have none are "0", "1", and so on. `auto` is exact if that is cheap,
    and otherwise trains a sampler for `steps`, or within `seconds` (60) of `started`.
    """
    budget = Budget(seconds, steps, started)
    require(method in ("auto", "exact", "gflownet"), "the method is auto, exact or gflownet")
    variables, factors = _read(model)
    sizes, names = [len(values) for values in variables.values()], list(variables)
    fixed = {} if evidence is None else uai.read_evidence(evidence, sizes)
    for name, value in (given or {}).items():
        variable = position(names, name, "variable")
        k = position(variables[names[variable]], value, f"value of {names[variable]}")
        require(fixed.setdefault(variable, k) == k, f"{name} is given two values")
    return Answer(variables, factors, fixed, method, budget, seed)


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
