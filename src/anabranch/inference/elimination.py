"""Exact inference by variable elimination, in logarithms."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.special import logsumexp

from anabranch.errors import TooLarge
from anabranch.formats.uai import Factor

# In all tables together: 1 GiB.
MAX_ENTRIES = 1 << 27


def neighbours_of(sizes: Sequence[int], factors: Sequence[Factor]) -> list[set[int]]:
    neighbours: list[set[int]] = [set() for _ in sizes]
    for scope, _ in factors:
        for variable in scope:
            neighbours[variable] |= set(scope) - {variable}
    return neighbours


def cheapest_first(
    sizes: Sequence[int], neighbours: list[set[int]], largest: int
) -> Iterator[tuple[int, int]]:
    """Eliminates from `neighbours` the variable that joins the fewest pairs, again and again.

    Gives each with the entries of its table, until no table of at most `largest` is left.
    """

    def cost(variable: int) -> tuple[float, int]:
        near = neighbours[variable]
        if len(near) > math.log2(largest):
            return math.inf, 0
        entries = sizes[variable] * math.prod(sizes[other] for other in near)
        if entries > largest:
            return math.inf, 0
        return sum(b not in neighbours[a] for a, b in combinations(near, 2)), entries

    costs = {variable: cost(variable) for variable in range(len(sizes))}
    queue = sorted((c, variable) for variable, c in costs.items())
    while queue and queue[0][0][0] < math.inf:
        queued, variable = heapq.heappop(queue)
        if costs.get(variable) != queued:
            continue
        yield variable, costs.pop(variable)[1]
        near = neighbours[variable]
        for other in near:
            neighbours[other] |= near
            neighbours[other] -= {other, variable}
        for other in near.union(*(neighbours[n] for n in near)) if queued[0] else near:
            costs[other] = cost(other)
            heapq.heappush(queue, (costs[other], other))


def cheap_order(sizes: Sequence[int], factors: Sequence[Factor]) -> list[int]:
    order, total = [], 0
    for variable, entries in cheapest_first(sizes, neighbours_of(sizes, factors), MAX_ENTRIES):
        if (total := total + entries) > MAX_ENTRIES:
            break
        order.append(variable)
    if len(order) < len(sizes):
        raise TooLarge(
            f"exact inference would need over {MAX_ENTRIES:,} table entries; "
            "use the method auto or gflownet"
        )
    return order


def added(factors: Sequence[Factor], scope: Sequence[int], sizes: Sequence[int]) -> Factor:
    """The sum of log-tables whose variables all lie in the scope."""
    total = np.zeros([sizes[v] for v in scope])
    for own, table in factors:
        axes = np.argsort([scope.index(variable) for variable in own])
        total += table.transpose(axes).reshape([sizes[v] if v in own else 1 for v in scope])
    return Factor(tuple(scope), total)


def log_rewards(
    factors: Sequence[Factor], values: Int[np.ndarray, "variables n"]
) -> Float[np.ndarray, " n"]:
    tables = (table[tuple(values[v] for v in scope)] for scope, table in factors)
    return sum(tables, np.zeros(values.shape[1]))


class Elimination:
    """Turns the model into one conditional for each variable, given those eliminated after it.

    With `np.max` in place of the log-sum, the conditionals lead to the best assignment.
    """

    def __init__(
        self, sizes: Sequence[int], factors: Sequence[Factor], total: Callable[..., Any] = logsumexp
    ) -> None:
        self.sizes, self.log_z = sizes, 0.0
        self.order = cheap_order(sizes, factors)
        self._turn = {variable: turn for turn, variable in enumerate(self.order)}
        self._buckets: list[list[Factor]] = [[] for _ in sizes]
        # A scope starts with its own variable, and follows the order.
        self.conditionals: list[Factor] = []
        for factor in factors:
            self._file(factor)
        for variable in self.order:
            bucket, self._buckets[variable] = self._buckets[variable], []
            scope = sorted({variable}.union(*(f.scope for f in bucket)), key=self._turn.__getitem__)
            joint = added(bucket, scope, sizes).log_table
            message = total(joint, axis=0)
            self._file(Factor(tuple(scope[1:]), message))
            joint -= np.where(message > -np.inf, message, 0)
            self.conditionals.append(Factor(tuple(scope), joint))

    def _file(self, factor: Factor) -> None:
        if factor.scope:
            self._buckets[min(factor.scope, key=self._turn.__getitem__)].append(factor)
        else:
            self.log_z += float(factor.log_table)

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
