"""The moves of the Metropolis chains. Each changes a graph in place, and gives its log ratio."""

import numpy as np
from jaxtyping import Float

from anabranch.posterior.bits import Graphs, Parents, close, edge_count, kernel, lowest, size

EACH_NODE, ONE_NODE, TURN, REDIRECT, RELATE = range(5)


@kernel
def _pick(mask: int, uniform: float) -> int:
    """One of the set bits."""
    for _ in range(int(uniform * size(mask))):
        mask &= mask - 1
    return mask & -mask


@kernel
def _an_edge(parents: Parents, uniform: float) -> tuple[int, int]:
    place, child = uniform * edge_count(parents), 0
    while place >= size(parents[child]):
        place, child = place - size(parents[child]), child + 1
    return lowest(_pick(parents[child], place / size(parents[child]))), child


@kernel
def _change_parents(parents: Parents, node: int, free: int, rng: np.random.Generator) -> float:
    """Adds, drops or replaces one."""
    held, absent, kind = free & parents[node], free & ~parents[node], rng.random()
    adds, drops = kind < 0.65, kind > 0.35
    if (adds and not absent) or (drops and not held):
        return 0.0
    if adds:
        parents[node] ^= _pick(absent, rng.random())
    if drops:
        parents[node] ^= _pick(held, rng.random())
    if adds == drops:
        return 0.0
    return np.log(size(absent) / (size(held) + 1) if adds else size(held) / (size(absent) + 1))


@kernel
def _turn(parents: Parents, rng: np.random.Generator) -> float:
    """Reverses an edge. Its ends then trade places, or deal their other parents anew."""
    (parent, child), before = _an_edge(parents, rng.random()), edge_count(parents)
    first, second, kind = parents[parent], parents[child] ^ 1 << parent, rng.random()
    if kind < 0.4:
        first, second = second, first
    if kind < 0.2:
        ends = 1 << parent | 1 << child
        for node in range(len(parents)):
            parents[node] ^= ends * (size(parents[node] & ends) == 1)
    rest, rate = (first | second) * (kind >= 0.2), rng.random() * 0.6
    while rest:
        bit, rest, draw = rest & -rest, rest & (rest - 1), rng.random()
        if draw < rate:
            # 1, 2 and 3 stand for a parent of the first, of the second and of both.
            role = ((first & bit > 0) + 2 * (second & bit > 0) + (draw < rate / 2)) % 3 + 1
            first, second = first & ~bit | bit * (role & 1), second & ~bit | bit * (role >> 1)
    parents[parent], parents[child] = first | 1 << child, second
    return np.log(before / edge_count(parents))


@kernel
def _redirect(parents: Parents, rng: np.random.Generator) -> float:
    """Gives an edge another child."""
    (parent, child), other = _an_edge(parents, rng.random()), int(rng.random() * len(parents))
    if not parents[other] >> parent & 1:
        parents[child] ^= 1 << parent
        parents[other] ^= 1 << parent
    return 0.0


@kernel
def _addable(ancestors: Parents) -> Parents:
    """The unordered pairs that can be ordered without ordering any other."""
    pairs, later = np.zeros_like(ancestors), np.zeros_like(ancestors)
    for j in range(len(pairs)):
        for i in range(len(pairs)):
            later[i] |= (ancestors[j] >> i & 1) << j
    for j in range(len(pairs)):
        for i in range(len(pairs)):
            pairs[j] |= (ancestors[i] & ~ancestors[j] | later[j] & ~later[i] == 0) << i
        pairs[j] &= ~(ancestors[j] | 1 << j)
    return pairs


@kernel
def _relate(parents: Parents, rng: np.random.Generator) -> float:
    """Adds or drops one pair of a partial order, and reduces the graph again."""
    ancestors, adds = np.empty_like(parents), rng.random() < 0.5
    close(parents, False, ancestors)
    choices = _addable(ancestors) if adds else parents
    before = edge_count(choices)
    if not before:
        return 0.0
    earlier, later = _an_edge(choices, rng.random())
    ancestors[later] ^= 1 << earlier
    for node in range(len(parents)):
        parents[node] = rest = ancestors[node]
        while rest:
            parents[node], rest = parents[node] & ~ancestors[lowest(rest)], rest & (rest - 1)
    return np.log(before / edge_count(parents if adds else _addable(ancestors)))


@kernel
def propose(
    graphs: Graphs,
    proposed: Graphs,
    changed: np.ndarray,
    allowed: Parents,
    required: Parents,
    most: int,
    move: int,
    rng: np.random.Generator,
) -> Float[np.ndarray, "chains nodes"]:
    """The log Hastings ratios: one for each node under EACH_NODE, else just the first."""
    ratios, free = np.zeros(graphs.shape), allowed & ~required
    for c in range(len(graphs)):
        old, new = graphs[c], proposed[c]
        for node in range(len(old)):
            new[node] = old[node]
            if move == EACH_NODE:
                ratios[c, node] = _change_parents(new, node, free[node], rng)
        if move == ONE_NODE:
            node = int(rng.random() * len(old))
            ratios[c, 0] = _change_parents(new, node, free[node], rng)
        elif move == RELATE:
            ratios[c, 0] = _relate(new, rng)
        elif move != EACH_NODE and edge_count(old):
            ratios[c, 0] = _turn(new, rng) if move == TURN else _redirect(new, rng)
        for node in range(len(old)):
            changed[c, node] = new[node] != old[node]
            if new[node] & ~allowed[node] or required[node] & ~new[node] or size(new[node]) > most:
                changed[c, node], ratios[c, node * (move == EACH_NODE)] = False, -np.inf
    return ratios
