"""A flow for partial assignments that comes from the model alone: elimination with small tables.

Variables are assigned in the reverse order of elimination. A state's flow is the product of the
factors that it completes and the messages from the variables that it has yet to assign. Those
messages carry zeros back, so most dead ends are masked.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from anabranch.formats.uai import Factor
from anabranch.inference.elimination import added, cheapest_first, neighbours_of
from anabranch.inference.particles import Tables, pack


class Guide(NamedTuple):
    order: Int[np.ndarray, " variables"]  # of assignment
    tables: Tables  # they add up to each step's change of log-flow
    log_z: float  # the log-flow of the empty assignment
    inexact: int  # after this many steps the flows are exact


def _barren(sizes: Sequence[int], factors: Sequence[Factor]) -> tuple[list[int], list[Factor]]:
    """Variables that sum out of their only factor and leave nothing, and the other factors.

    In a Bayesian network, these are all that have no observed descendant.
    """
    within: list[set[int]] = [set() for _ in sizes]
    for i, (scope, _) in enumerate(factors):
        for variable in scope:
            within[variable].add(i)
    order, left, queue = [], dict(enumerate(factors)), list(range(len(sizes)))
    while queue:
        if len(within[variable := queue.pop()]) == 1:
            scope, table = left[i := min(within[variable])]
            if _is_flat(_log_sum(table, scope.index(variable))):
                order.append(variable)
                queue += left.pop(i).scope
                for other in scope:
                    within[other].remove(i)
    return order, list(left.values())


def _is_flat(table: np.ndarray) -> bool:
    """What is left of a rounded row's sum goes into the weights."""
    return bool(table.min() > table.max() - 1e-3)


def elimination_order(sizes: Sequence[int], factors: Sequence[Factor], largest: int) -> list[int]:
    """First what small tables can eliminate. Then a sweep, in which an error shows soon."""
    barren, factors = _barren(sizes, factors)
    neighbours = neighbours_of(sizes, factors)
    cheap = [variable for variable, _ in cheapest_first(sizes, neighbours, largest)]
    rest = set(range(len(sizes))) - set(cheap)
    pairs = np.array([(a, b) for a in rest for b in neighbours[a]], np.int32).reshape(-1, 2)
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(sizes),) * 2).tocsr()
    return list(dict.fromkeys(barren + cheap + reverse_cuthill_mckee(graph, True).tolist()))


def build_guide(
    sizes: Sequence[int], factors: Sequence[Factor], order: list[int], largest: int
) -> Guide:
    """Weighted mini-buckets (Liu and Ihler, 2011). They overstate flows, so they hide no mode."""
    turn = {variable: i for i, variable in enumerate(order)}
    buckets: list[list[Factor]] = [[] for _ in sizes]
    terms: list[list[tuple[Factor, int]]] = [[] for _ in sizes]
    log_z, inexact = 0.0, 0

    def file(factor: Factor) -> Factor:
        """Tables are kept near 0, where float32 is precise."""
        nonlocal log_z
        log_z += (top := float(factor.log_table.max()))
        factor = Factor(factor.scope, factor.log_table - (top if top > -math.inf else 0))
        if factor.scope:
            buckets[min(factor.scope, key=turn.__getitem__)].append(factor)
        return factor

    for factor in factors:
        file(factor)
    for i, variable in enumerate(order):
        groups = _split(buckets[variable], variable, sizes, largest)
        joints = [added(part, sorted(s, key=turn.__getitem__), sizes) for s, part in groups]
        buckets[variable] = []
        if len(joints) > 1:
            inexact = inexact or len(order) - i
        messages = _messages([joint.log_table for joint in joints])
        for (scope, table), message in zip(joints, messages, strict=True):
            flat = Factor((), message.max())
            sent = file(flat if _is_flat(message) else Factor(scope[1:], message))
            # The constant that `file` moved to log Z leaves this step too.
            own = Factor(scope, table - max(message.max(), np.finfo(np.float32).min))
            terms[variable] += [(own, 1), (sent, -1)]
    return Guide(np.array(order[::-1]), pack(sizes, terms), log_z, inexact)


def _split(
    bucket: list[Factor], variable: int, sizes: Sequence[int], largest: int
) -> list[tuple[set[int], list[Factor]]]:
    """Widest first, each factor joins the group that it widens least."""
    groups: list[tuple[set[int], list[Factor]]] = []
    for factor in sorted(bucket, key=lambda factor: -factor.log_table.size):
        scope = set(factor.scope)
        fitting = [
            group
            for group in groups[-16:]
            if scope <= group[0] or math.prod(sizes[v] for v in scope | group[0]) <= largest
        ]
        if fitting:
            joined, members = min(fitting, key=lambda group: len(scope - group[0]))
            joined |= scope
            members.append(factor)
        else:
            groups.append((scope, [factor]))
    return groups or [({variable}, [])]


def _log_sum(table: Float[np.ndarray, "..."], axis: int) -> Float[np.ndarray, "..."]:
    """SciPy's takes ten times as long on small tables."""
    top = np.maximum(table.max(axis, keepdims=True), -1e300)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(table - top).sum(axis)) + top.squeeze(axis)


def _messages(tables: list[np.ndarray]) -> list[np.ndarray]:
    """Sums out the first axis of each table by Hölder's inequality, after matching moments."""
    if (power := len(tables)) == 1:
        return [_log_sum(tables[0], 0)]
    rows = [power * table.reshape(len(table), -1) for table in tables]
    beliefs = np.array([_log_sum(row, 1) for row in rows])
    shifts = beliefs.mean(axis=0) - np.nan_to_num(beliefs, neginf=0)
    return [
        (_log_sum(row + shift[:, None], 0) / power).reshape(table.shape[1:])
        for row, shift, table in zip(rows, shifts, tables, strict=True)
    ]
