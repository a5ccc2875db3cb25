"""Metropolis chains over graphs, in ladders of temperatures that swap their graphs.

All chains propose at once, so a score is any batched function and needs no compiling here.
"""

import numpy as np
from jaxtyping import Float

from anabranch.posterior.bits import Graphs, Parents, close, kernel, lowest, size
from anabranch.posterior.target import Target

SWAP_RATE = 0.4
PerNode = Float[np.ndarray, "chains nodes"]
PerChain = Float[np.ndarray, " chains"]


class Chains:
    """Rung 0 of each ladder samples the target. Hot rungs favour sparse graphs, for speed."""

    def __init__(
        self, target: Target, starts: Graphs, rungs: int, rng: np.random.Generator
    ) -> None:
        self.target, self.rng, self.rungs = target, rng, rungs
        self.graphs = starts.copy()
        self.scores = target.node_scores(self.graphs)
        self._gaps, self._rounds = np.full(rungs - 1, 0.2), 0
        self._sparsity = np.log(len(target))
        self._proposed, self._new = self.graphs.copy(), self.scores.copy()
        self._changed = np.zeros(self.graphs.shape, bool)

    @property
    def cold(self) -> Graphs:
        return self.graphs[:: self.rungs].copy()

    def advance(self, adapt: float = 0.0, beta: float = 1.0) -> None:
        """One round of moves and swaps. `adapt` moves the temperatures toward even swap rates."""
        ladder = beta * np.exp(-np.append(0, np.cumsum(self._gaps)))
        betas, target = np.resize(ladder, len(self.graphs)), self.target
        rules = target.allowed, target.required, target.max_parents
        for move in range(2 + len(target) // 8):
            state = self.graphs, self._proposed, self._changed
            ratios = _propose(*state, *rules, move > 0, self.rng)
            target.update(self._new, self._proposed, self._changed)
            odds = self.scores, self._new, ratios, betas, self._sparsity
            _accept(*state, *odds, move > 0, target.reduced, self.rng)
        self._rounds += 1
        rates = _swap(self.graphs, self.scores, ladder, self._sparsity, self._rounds % 2, self.rng)
        if adapt:
            self._gaps = np.minimum(self._gaps * np.exp(adapt * (rates - SWAP_RATE)), 0.5)


def climb(target: Target, graphs: Graphs, rng: np.random.Generator) -> Graphs:
    """Cools each graph into a local maximum."""
    chains = Chains(target, graphs, 1, rng)
    for beta in np.geomspace(1, 100, 30 * len(target)):
        chains.advance(beta=beta)
    return chains.graphs


@kernel
def _pick(mask: int, uniform: float) -> int:
    """One of the set bits, or 0."""
    for _ in range(int(uniform * size(mask))):
        mask &= mask - 1
    return mask & -mask


@kernel
def _edges(parents: Parents) -> int:
    total = 0
    for mask in parents:
        total += size(mask)
    return total


@kernel
def _turn_an_edge(parents: Parents, rng: np.random.Generator) -> None:
    """Reverses an edge. Its ends then trade places, or deal their other parents anew."""
    skipped, child = int(rng.random() * _edges(parents)), 0
    while skipped >= size(parents[child]):
        skipped, child = skipped - size(parents[child]), child + 1
    parent = lowest(_pick(parents[child], rng.random()))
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


@kernel
def _propose(
    graphs: Graphs,
    proposed: Graphs,
    changed: np.ndarray,
    allowed: Parents,
    required: Parents,
    most: int,
    jointly: bool,
    rng: np.random.Generator,
) -> PerNode:
    """One joint move for each chain, or one for each node. Gives their log Hastings ratios."""
    ratios = np.zeros(graphs.shape)
    for c in range(len(graphs)):
        old, new = graphs[c], proposed[c]
        for node in range(len(old)):
            new[node] = old[node]
            if not jointly:
                free, kind = allowed[node] & ~required[node], rng.random()
                held, absent = size(free & old[node]), size(free & ~old[node])
                if kind < 0.35 and absent:
                    new[node] ^= _pick(free & ~old[node], rng.random())
                    ratios[c, node] = np.log(absent / (held + 1))
                elif kind > 0.65 and held:
                    new[node] ^= _pick(free & old[node], rng.random())
                    ratios[c, node] = np.log(held / (absent + 1))
                elif 0.35 <= kind <= 0.65 and held and absent:
                    new[node] ^= _pick(free & old[node], rng.random())
                    new[node] ^= _pick(free & ~old[node], rng.random())
        if jointly and _edges(old):
            _turn_an_edge(new, rng)
            ratios[c, 0] = np.log(_edges(old) / _edges(new))
        for node in range(len(old)):
            changed[c, node] = new[node] != old[node]
            if new[node] & ~allowed[node] or required[node] & ~new[node] or size(new[node]) > most:
                changed[c, node], ratios[c, 0 if jointly else node] = False, -np.inf
    return ratios


@kernel
def _accept(
    graphs: Graphs,
    proposed: Graphs,
    changed: np.ndarray,
    scores: PerNode,
    new: PerNode,
    ratios: PerNode,
    betas: PerChain,
    sparsity: float,
    jointly: bool,
    reduced: bool,
    rng: np.random.Generator,
) -> None:
    """Few moves pass on their score, so the dearer test for cycles comes second."""
    nodes = graphs.shape[1]
    trial, spare, span = np.empty(nodes, np.int64), np.empty(nodes, np.int64), nodes**jointly
    for c in range(len(graphs)):
        for start in range(0, nodes, span):
            log_odds, moved = ratios[c, start], False
            for node in range(start, start + span):
                if changed[c, node]:
                    added, moved = size(proposed[c, node]) - size(graphs[c, node]), True
                    log_odds += betas[c] * (new[c, node] - scores[c, node])
                    log_odds -= max(1 - betas[c], 0) * sparsity * added
            if moved and log_odds > -30 and log_odds > -rng.standard_exponential():
                for node in range(nodes):
                    trial[node] = (proposed if start <= node < start + span else graphs)[c, node]
                if close(trial, reduced, spare):
                    for node in range(start, start + span):
                        if changed[c, node]:
                            graphs[c, node], scores[c, node] = trial[node], new[c, node]


@kernel
def _swap(
    graphs: Graphs,
    scores: PerNode,
    ladder: Float[np.ndarray, " rungs"],
    sparsity: float,
    parity: int,
    rng: np.random.Generator,
) -> Float[np.ndarray, " rungs-1"]:
    """Even and odd pairs take turns (Syed et al., 2022). Gives each pair's rate of acceptance."""
    rates = np.full(len(ladder) - 1, SWAP_RATE)
    for rung in range(parity, len(ladder) - 1, 2):
        rates[rung] = 0
        for c in range(rung, len(graphs), len(ladder)):
            gap = scores[c + 1].sum() - scores[c].sum()
            gap += sparsity * (_edges(graphs[c + 1]) - _edges(graphs[c]))
            chance = np.exp(min(gap * (ladder[rung] - ladder[rung + 1]), 0))
            rates[rung] += chance * len(ladder) / len(graphs)
            if rng.random() < chance:
                for node in range(graphs.shape[1]):
                    graphs[c, node], graphs[c + 1, node] = graphs[c + 1, node], graphs[c, node]
                    scores[c, node], scores[c + 1, node] = scores[c + 1, node], scores[c, node]
    return rates
