"""Discrete graphical models, assigned one variable at a time."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from anabranch.arrays import Array
from anabranch.envs.moves import Assignments, Cells
from anabranch.envs.rewards import JaxReward
from anabranch.envs.space import Space, require_size
from anabranch.errors import require
from anabranch.formats import uai

Order = Literal["any", "fixed"]
# An energy must be finite, so there a zero counts as this far under its table's least entry.
ZERO_PENALTY = 10.0


class FactorGraph(Space):
    """log R is the sum of the factors, each a scope and a table of log-potentials.

    An action assigns any free variable or, with `order="fixed"`, the next one in a walk over
    the model's neighbourhoods. A fixed order makes the graph a tree with far fewer states.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        factors: Iterable[tuple[Sequence[int], Any]],
        evidence: Mapping[int, int] | None = None,
        order: Order = "fixed",
    ) -> None:
        require(order in ("any", "fixed"), f"a model's order is any or fixed, not {order!r}")
        require(len(sizes) > 0 and min(sizes) >= 1, "each variable needs at least one value")
        require_size(len(sizes), len(sizes) * max(sizes))
        self.sizes = [int(size) for size in sizes]
        self.factors = [uai.checked_factor(sizes, i, *factor) for i, factor in enumerate(factors)]
        allowed = np.arange(max(sizes)) < np.array(sizes)[:, None]
        evidence = {int(variable): int(value) for variable, value in (evidence or {}).items()}
        for variable, value in evidence.items():
            require(
                0 <= variable < len(sizes) and 0 <= value < sizes[variable],
                f"the evidence gives variable {variable} the value {value}; there is no such pair",
            )
            allowed[variable] = np.arange(max(sizes)) == value
        for i, (scope, table) in enumerate(self.factors):
            possible = table[tuple(evidence.get(variable, slice(None)) for variable in scope)]
            require(
                np.isfinite(possible).any(),
                f"factor {i} is zero for every assignment that fits the evidence",
            )
        self._stack_factors()
        super().__init__(
            Assignments(allowed, order=self._walk(evidence) if order == "fixed" else None),
            JaxReward(self._log_reward),
            sizes=self.sizes,
            factors=[[list(scope), table.tolist()] for scope, table in self.factors],
            evidence={str(variable): value for variable, value in evidence.items()},
            order=order,
        )

    @classmethod
    def read(
        cls, path: str | Path, evidence: str | Path | None = None, order: Order = "fixed"
    ) -> Self:
        """A UAI model file, and an evidence file in either layout."""
        sizes, factors = uai.read_model(path)
        observed = {} if evidence is None else uai.read_evidence(evidence, sizes)
        return cls(sizes, factors, observed, order)

    def _log_reward(self, state: Cells) -> Float[Array, ""]:
        return self._assigned_sum(self._entries, state)

    def energy(self, state: Cells) -> Float[Array, ""]:
        return -self._assigned_sum(self._finite_entries, state)

    def _stack_factors(self) -> None:
        """All tables in one vector, so that one gather reads every factor."""
        factors = self.factors or [uai.Factor((), np.zeros(()))]
        shape = len(factors), max(len(scope) for scope, _ in factors)
        self._scopes, self._strides = np.zeros(shape, np.int32), np.zeros(shape, np.int32)
        for i, (scope, table) in enumerate(factors):
            self._scopes[i, : len(scope)] = scope
            self._strides[i, : len(scope)] = [
                np.prod(table.shape[j + 1 :]) for j in range(table.ndim)
            ]
        tables = [table.ravel() for _, table in factors]
        self._offsets = np.cumsum([0] + [len(table) for table in tables[:-1]])
        self._entries = np.concatenate(tables)
        self._finite_entries = np.concatenate(
            [np.maximum(table, table[table > -np.inf].min() - ZERO_PENALTY) for table in tables]
        )

    def _assigned_sum(self, entries: Float[np.ndarray, " n"], state: Cells) -> Float[Array, ""]:
        terms = state[self._scopes] * self._strides
        values = jnp.asarray(entries)[self._offsets + terms.sum(axis=1)]
        return jnp.where((terms >= 0).all(axis=1), values, 0).sum()

    def _walk(self, evidence: Mapping[int, int]) -> list[int]:
        """Observed variables first; then neighbours stay close, so that factors complete early."""
        import networkx as nx

        neighbours = nx.empty_graph(len(self.sizes))
        for scope, _ in self.factors:
            neighbours.add_edges_from(nx.complete_graph(scope).edges)
        walk = nx.utils.cuthill_mckee_ordering(neighbours)
        return sorted(walk, key=lambda variable: variable not in evidence)
