"""Exact inference by variable elimination, in logarithms."""

import heapq
import math
from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.special import logsumexp

from anabranch.errors import TooLarge
from anabranch.formats.uai import Factor

# In all tables together: 1 GiB.
MAX_ENTRIES = 1 << 27


def cheap_order(sizes: Sequence[int], scopes: Sequence[Sequence[int]]) -> list[int]:
    """Greedily, the variable whose elimination joins the fewest pairs. Raises TooLarge early."""
    neighbours: list[set[int]] = [set() for _ in sizes]
    for scope in scopes:
        for variable in scope:
            neighbours[variable] |= set(scope) - {variable}

    def cost(variable: int) -> tuple[float, int]:
        near = neighbours[variable]
        if len(near) > math.log2(MAX_ENTRIES):
            return math.inf, 2 * MAX_ENTRIES
        joined = sum(b not in neighbours[a] for a, b in combinations(near, 2))
        return joined, sizes[variable] * math.prod(sizes[other] for other in near)

    costs = {variable: cost(variable) for variable in range(len(sizes))}
    queue, order, entries = sorted((c, variable) for variable, c in costs.items()), [], 0
    while queue:
        queued, variable = heapq.heappop(queue)
        if costs.get(variable) != queued:
            continue
        if (entries := entries + costs.pop(variable)[1]) > MAX_ENTRIES:
            raise TooLarge(
                f"exact inference would need over {MAX_ENTRIES:,} table entries; "
                "`anabranch train` learns a sampler for a UAI model of any width"
            )
        order.append(variable)
        near = neighbours[variable]
        for other in near:
            neighbours[other] = (neighbours[other] | near) - {other, variable}
        for other in near.union(*(neighbours[n] for n in near)) if queued[0] else near:
            costs[other] = cost(other)
            heapq.heappush(queue, (costs[other], other))
    return order


class Elimination:
    """Turns the model into one conditional for each variable, given those eliminated after it.

    With `np.max` in place of the log-sum, the conditionals lead to the best assignment.
    """

    def __init__(
        self, sizes: Sequence[int], factors: Sequence[Factor], total: Callable[..., Any] = logsumexp
    ) -> None:
        self.sizes, self.log_z = sizes, 0.0
        self.order = cheap_order(sizes, [scope for scope, _ in factors])
        self._turn = {variable: turn for turn, variable in enumerate(self.order)}
        self._buckets: list[list[Factor]] = [[] for _ in sizes]
        # A scope starts with its own variable, and follows the order.
        self.conditionals: list[Factor] = []
        for factor in factors:
            self._file(factor)
        for variable in self.order:
            bucket, self._buckets[variable] = self._buckets[variable], []
            scope = sorted({variable}.union(*(f.scope for f in bucket)), key=self._turn.__getitem__)
            joint = np.zeros([sizes[v] for v in scope])
            for factor in bucket:
                joint += self._spread(factor, scope)
            message = total(joint, axis=0)
            self._file(Factor(tuple(scope[1:]), message))
            joint -= np.where(message > -np.inf, message, 0)
            self.conditionals.append(Factor(tuple(scope), joint))

    def _file(self, factor: Factor) -> None:
        if factor.scope:
            self._buckets[min(factor.scope, key=self._turn.__getitem__)].append(factor)
        else:
            self.log_z += float(factor.log_table)

    def _spread(self, factor: Factor, scope: Sequence[int]) -> np.ndarray:
        axes = np.argsort([self._turn[variable] for variable in factor.scope])
        shape = [self.sizes[v] if v in factor.scope else 1 for v in scope]
        return factor.log_table.transpose(axes).reshape(shape)

    def marginals(self) -> list[Float[np.ndarray, " values"]]:
        found, joints = {}, dict[int, tuple[tuple[int, ...], np.ndarray]]()
        # A scope's later variables all lie in the scope of the first of them.
        last_use = {scope[1]: scope[0] for scope, _ in self.conditionals[::-1] if scope[1:]}
        for scope, log_table in self.conditionals[::-1]:
            joint = np.exp(log_table)
            if scope[1:]:
                wider, table = (
                    joints.pop(scope[1]) if last_use[scope[1]] == scope[0] else joints[scope[1]]
                )
                joint *= table.sum(axis=tuple(i for i, v in enumerate(wider) if v not in scope))
            if scope[0] in last_use:
                joints[scope[0]] = scope, joint
            found[scope[0]] = joint.reshape(len(joint), -1).sum(axis=1)
        return [found[variable] for variable in range(len(self.sizes))]

    def assign(
        self, count: int, rng: np.random.Generator | None
    ) -> Int[np.ndarray, "count variables"]:
        """Samples or, without a generator, takes each variable's best value."""
        values = np.zeros((count, len(self.sizes)), np.int32)
        for scope, log_table in self.conditionals[::-1]:
            rows = np.moveaxis(log_table, 0, -1)[tuple(values[:, v] for v in scope[1:])]
            noise = rng.gumbel(size=(count, len(log_table))) if rng else 0
            values[:, scope[0]] = np.argmax(rows + noise, axis=-1)
        return values
