"""Values that the zeros of a model rule out, and the smaller model that is left."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from anabranch.formats.uai import Factor

Domain = Int[np.ndarray, " kept"]


def possible_values(
    sizes: Sequence[int], factors: Sequence[Factor], fixed: dict[int, int]
) -> list[Domain] | None:
    """Drops each value that has only zeros left in some table. None if no assignment is left."""
    domains = [np.array([fixed[v]]) if v in fixed else np.arange(n) for v, n in enumerate(sizes)]
    hard = [i for i, factor in enumerate(factors) if np.isneginf(factor.log_table).any()]
    touching: list[list[int]] = [[] for _ in sizes]
    for i in hard:
        for variable in factors[i].scope:
            touching[variable].append(i)
    queue, queued = deque(hard), set(hard)
    while queue:
        queued.remove(i := queue.popleft())
        scope, allowed = factors[i].scope, _within(factors[i], domains) > -np.inf
        if not allowed.any():
            return None
        for axis, variable in enumerate(scope):
            kept = np.moveaxis(allowed, axis, 0).reshape(allowed.shape[axis], -1).any(axis=1)
            if not kept.all():
                domains[variable] = domains[variable][kept]
                queue.extend(j for j in touching[variable] if j not in queued)
                queued.update(touching[variable])
    return domains


def restricted(factors: Sequence[Factor], domains: Sequence[Domain]) -> list[Factor]:
    """A variable with one possible value leaves the tables, which keeps them narrow."""
    return [
        Factor(tuple(v for v in f.scope if len(domains[v]) > 1), _within(f, domains).squeeze())
        for f in factors
    ]


def _within(factor: Factor, domains: Sequence[Domain]) -> np.ndarray:
    table = factor.log_table
    for axis, variable in enumerate(factor.scope):
        if len(domains[variable]) < table.shape[axis]:
            table = table.take(domains[variable], axis)
    return table
