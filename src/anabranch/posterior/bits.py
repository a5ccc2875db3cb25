"""A graph as one integer for each node: bit i says that i is a parent."""

from typing import Any

import numba
import numpy as np
from jaxtyping import Bool, Int
from numba.core.cgutils import true_bit
from numba.extending import intrinsic as _intrinsic

MAX_NODES = 62
Parents = Int[np.ndarray, " nodes"]
Graphs = Int[np.ndarray, "graphs nodes"]
intrinsic: Any = _intrinsic
kernel = numba.njit(cache=True, nogil=True)


@intrinsic
def lowest(context: Any, mask: Any) -> Any:
    """The position of the lowest set bit."""
    return mask(mask), lambda _, builder, __, args: builder.cttz(args[0], true_bit)


@intrinsic
def size(context: Any, mask: Any) -> Any:
    return mask(mask), lambda _, builder, __, args: builder.ctpop(args[0])


def as_matrix(masks: Int[np.ndarray, "*graphs nodes"]) -> Bool[np.ndarray, "*graphs nodes nodes"]:
    """The row is the parent."""
    return masks[..., None, :] >> np.arange(masks.shape[-1])[:, None] & 1 == 1


def as_masks(edges: Bool[np.ndarray, "*graphs nodes nodes"]) -> Int[np.ndarray, "*graphs nodes"]:
    return (1 << np.arange(edges.shape[-2])) @ edges.astype(np.int64)


# Numba cannot compile a new caller of a generator that it has loaded from its cache.
@numba.njit
def members(mask: int) -> Any:
    while mask:
        yield lowest(mask)
        mask &= mask - 1


@kernel
def edge_count(parents: Parents) -> int:
    total = 0
    for mask in parents:
        total += size(mask)
    return total


@kernel
def close(parents: Parents, reduced: bool, ancestors: Parents) -> bool:
    """Fills in the ancestors. False for a cycle or, if `reduced`, an edge that a path implies."""
    left = (1 << len(parents)) - 1
    while left:
        before = waiting = left
        while waiting:
            node, waiting = lowest(waiting), waiting & (waiting - 1)
            if parents[node] & left == 0:
                further, rest = 0, parents[node]
                while rest:
                    further, rest = further | ancestors[lowest(rest)], rest & (rest - 1)
                if reduced and further & parents[node]:
                    return False
                ancestors[node], left = further | parents[node], left ^ (1 << node)
        if left == before:
            return False
    return True


@kernel
def closures(graphs: Graphs, reduced: bool) -> tuple[Graphs, Bool[np.ndarray, " graphs"]]:
    ancestors, valid = np.zeros_like(graphs), np.empty(len(graphs), np.bool_)
    for g in range(len(graphs)):
        valid[g] = close(graphs[g], reduced, ancestors[g])
    return ancestors, valid


@kernel
def edge_weights(graphs: Graphs, weights: np.ndarray) -> np.ndarray:
    """The total weight of the graphs that hold each edge."""
    total = np.zeros((graphs.shape[1], graphs.shape[1]))
    for g in range(len(graphs)):
        for node in range(graphs.shape[1]):
            for parent in members(graphs[g, node]):
                total[parent, node] += weights[g]
    return total


def distinct(graphs: Graphs, weights: np.ndarray | None = None) -> tuple[Graphs, np.ndarray]:
    """Each graph once, with its count or its total weight."""
    rows = np.ascontiguousarray(graphs).view(f"V{8 * graphs.shape[1]}").ravel()
    _, first, inverse = np.unique(rows, return_index=True, return_inverse=True)
    return graphs[first], np.bincount(inverse, weights)


def reduction(edges: Bool[np.ndarray, "nodes nodes"]) -> Parents:
    """The fewest edges that give the same order; nodes on a cycle are left unordered."""
    reach = edges.copy()
    for node in range(len(reach)):
        reach |= reach[:, node, None] & reach[node]
    reach &= ~reach.T
    return as_masks(reach & ~(reach @ reach))
