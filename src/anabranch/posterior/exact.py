"""The exact posterior over DAGs, by a sum over layers that takes 4^nodes steps.

A DAG is a unique sequence of layers, in which each node has a parent in the layer before its own
and the rest earlier (Talvitie et al., 2019). Every term is positive, so nothing cancels.
"""

import numpy as np
from jaxtyping import Float

from anabranch.errors import TooLarge
from anabranch.posterior.bits import Graphs, closures, kernel, members, size
from anabranch.posterior.target import Target

MAX_NODES, MAX_LISTED = 15, 6
# Indexed by a child, a parent that it must have, and the set within which its parents lie.
Sums = Float[np.ndarray, "nodes nodes sets"]


def listed(target: Target) -> Graphs:
    """Every graph that the target allows."""
    if len(target) > MAX_LISTED:
        raise TooLarge(f"the exact method takes at most {MAX_LISTED} nodes here; use gflownet")
    graphs = np.zeros((1, len(target)), np.int64)
    for node, scores in enumerate(_table(target.by_node())):
        choices = np.flatnonzero(scores > -np.inf)
        graphs = np.repeat(graphs, len(choices), axis=0)
        graphs[:, node] = np.resize(choices, len(graphs))
        graphs = graphs[closures(graphs, target.reduced)[1]]
    return graphs[target.valid(graphs)]


def _table(target: Target) -> Float[np.ndarray, "nodes sets"]:
    every = np.repeat(np.arange(1 << len(target))[:, None], len(target), axis=1)
    return target.node_scores(every).T.copy()


def _over_subsets(values: np.ndarray, supersets: bool = False) -> np.ndarray:
    """In place, along the last axis."""
    for bit in range(values.shape[-1].bit_length() - 1):
        halves = values.reshape(-1, 2, 1 << bit)[:, :: -1 if supersets else 1]
        np.logaddexp(halves[:, 0], halves[:, 1], out=halves[:, 1])
    return values


class Layers:
    def __init__(self, target: Target) -> None:
        if (nodes := len(target)) > MAX_NODES:
            raise TooLarge(f"the exact method takes at most {MAX_NODES} nodes; use gflownet")
        self._scores = _table(target)
        self._holds = np.arange(1 << nodes) >> np.arange(nodes)[:, None] & 1 == 1
        self._sums = _over_subsets(np.where(self._holds, self._scores[:, None], -np.inf))
        # A state is the placed nodes and the last layer: a number in base 3.
        self._ternary = 3 ** np.arange(nodes) @ self._holds
        self._onward = _onward(self._scores, self._sums, self._ternary)
        self.log_z = float(self._onward[0])

    def edge_probability(self) -> Float[np.ndarray, "nodes nodes"]:
        used = _uses(self._scores, self._sums, self._ternary, self._onward)
        with np.errstate(divide="ignore"):
            per_weight = np.log(used) - np.where(used > 0, self._sums, 0)
        logs = _over_subsets(per_weight, supersets=True) + self._scores[:, None]
        return self._holds @ np.exp(np.where(self._holds, logs, -np.inf)).sum(axis=1).T

    def sample(self, count: int, rng: np.random.Generator) -> Graphs:
        return _sample(self._scores, self._sums, self._ternary, self._onward, count, rng)


@kernel
def _next_layers(
    scores: np.ndarray, sums: Sums, placed: int, last: int, layers: np.ndarray, logs: np.ndarray
) -> int:
    """Lists each layer that can follow, with the log-weight of its nodes. The first is empty."""
    count, layers[0], logs[0] = 1, 0, 0.0
    for node in members(scores.shape[1] - 1 - placed):
        own, within = -np.inf if placed else scores[node, 0], placed
        for parent in members(last):
            own, within = np.logaddexp(own, sums[node, parent, within]), within ^ 1 << parent
        if own > -np.inf:
            for i in range(count):
                layers[count + i], logs[count + i] = layers[i] | 1 << node, logs[i] + own
            count *= 2
    return count


@kernel
def _onward(scores: np.ndarray, sums: Sums, ternary: np.ndarray) -> np.ndarray:
    """For each state, the log-weight of all ways to place the other nodes."""
    onward, everyone = np.full(2 * ternary[-1] + 1, -np.inf), len(ternary) - 1
    onward[ternary[-1] + ternary] = 0
    layers, logs = np.empty_like(ternary), np.empty(len(ternary))
    for placed in range(everyone - 1, -1, -1):
        last = placed
        while True:
            count, top, total = _next_layers(scores, sums, placed, last, layers, logs), -1e300, 0.0
            for i in range(1, count):
                logs[i] += onward[ternary[placed] + 2 * ternary[layers[i]]]
                top = max(top, logs[i])
            for i in range(1, count):
                total += np.exp(logs[i] - top) if logs[i] > top - 40 else 0
            onward[ternary[placed] + ternary[last]] = top + np.log(total)
            last = (last - 1) & placed
            if not last:
                break
    return onward


@kernel
def _uses(scores: np.ndarray, sums: Sums, ternary: np.ndarray, onward: np.ndarray) -> Sums:
    """The chance that each of the sums gives its node's parents."""
    reached, used, joins = np.zeros(len(onward)), np.zeros_like(sums), np.empty(len(scores))
    layers, logs, reached[0] = np.empty_like(ternary), np.empty(len(ternary)), 1
    for placed in range(len(ternary) - 1):
        last = placed
        while True:
            state = ternary[placed] + ternary[last]
            if reached[state] > 1e-18:
                joins[:] = 0
                for i in range(1, _next_layers(scores, sums, placed, last, layers, logs)):
                    after = ternary[placed] + 2 * ternary[layers[i]]
                    chance = reached[state] * np.exp(logs[i] + onward[after] - onward[state])
                    reached[after] += chance
                    if chance > 1e-20:
                        for node in members(layers[i]):
                            joins[node] += chance
                for node in np.flatnonzero(joins * last):
                    shares, within = _shares(sums[node], placed, last), placed
                    for i, parent in enumerate(members(last)):
                        used[node, parent, within] += joins[node] * shares[i]
                        within ^= 1 << parent
            last = (last - 1) & placed
            if not last:
                break
    return used


@kernel
def _shares(sums: Float[np.ndarray, "nodes sets"], placed: int, last: int) -> np.ndarray:
    """For each node of the last layer, the chance that it is the first parent there."""
    logs = np.empty(size(last))
    for i, parent in enumerate(members(last)):
        logs[i], placed = sums[parent, placed], placed ^ 1 << parent
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


@kernel
def _draw_parents(
    scores: np.ndarray, sums: np.ndarray, placed: int, last: int, rng: np.random.Generator
) -> int:
    uniform, chosen, within, first = rng.random(), 0, 0, 0
    for share, parent in zip(_shares(sums, placed, last), members(last)):  # noqa: B905
        placed ^= 1 << parent
        if uniform >= 0 and share > 0:
            first, within = parent, placed
        uniform -= share
    uniform, others, total = rng.random(), 0, sums[first, within | 1 << first]
    while True:
        share = np.exp(scores[others | 1 << first] - total)
        chosen = others | 1 << first if share > 0 else chosen
        uniform, others = uniform - share, (others - within) & within
        if uniform < 0 or not others:
            return chosen


@kernel
def _sample(
    scores: np.ndarray,
    sums: Sums,
    ternary: np.ndarray,
    onward: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> Graphs:
    """Draws that are in the same state share the list of their next layers."""
    graphs, states = np.zeros((count, len(scores)), np.int64), np.zeros((count, 2), np.int64)
    layers, logs = np.empty_like(ternary), np.empty(len(ternary))
    for _ in range(len(scores)):
        keys, known, running = states[:, 0] * len(ternary) + states[:, 1], -1, np.zeros(0)
        for g in np.argsort(keys):
            placed, last = states[g]
            if placed == len(ternary) - 1:
                break
            if keys[g] != known:
                known, found = keys[g], _next_layers(scores, sums, placed, last, layers, logs)
                ahead = logs[1:found] + onward[ternary[placed] + 2 * ternary[layers[1:found]]]
                running = np.cumsum(np.exp(ahead - ahead.max()))
            layer = layers[1 + np.searchsorted(running, (1 - rng.random()) * running[-1])]
            for node in members(layer * (placed > 0)):
                graphs[g, node] = _draw_parents(scores[node], sums[node], placed, last, rng)
            states[g, 0], states[g, 1] = placed | layer, layer
    return graphs
