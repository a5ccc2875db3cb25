"""Metropolis chains over graphs, in ladders of temperatures that swap their graphs.

All chains propose at once, so a score is any batched function and needs no compiling here.
"""

from typing import Any

import numpy as np
from jaxtyping import Float

from anabranch.posterior.bits import Graphs, Parents, close, edge_count, kernel, size
from anabranch.posterior.proposals import EACH_NODE, ONE_NODE, REDIRECT, RELATE, TURN, propose
from anabranch.posterior.target import Target

SWAP_RATE = 0.4
PerNode = Float[np.ndarray, "chains nodes"]
PerChain = Float[np.ndarray, " chains"]


class Chains:
    """Rung 0 of each ladder samples the target. Hot rungs favour sparse graphs, for speed."""

    def __init__(
        self, target: Target, starts: Graphs, rungs: int, rng: np.random.Generator, gap: float = 0.2
    ) -> None:
        self.target, self.rng, self.rungs = target, rng, rungs
        self.graphs = starts.copy()
        self.scores = target.node_scores(self.graphs)
        self._gaps, self._rounds = np.full(rungs - 1, gap), 0
        self._sparsity = 0.0 if target.reduced else np.log(len(target))
        self._proposed, self._new = self.graphs.copy(), self.scores.copy()
        self._changed = np.zeros(self.graphs.shape, bool)
        joint = [TURN, REDIRECT, RELATE] if target.reduced else [TURN] * (1 + len(target) // 8)
        self._moves = [ONE_NODE, REDIRECT, ONE_NODE] if target.whole else [EACH_NODE]
        self._moves += joint

    @property
    def cold(self) -> Graphs:
        return self.graphs[:: self.rungs].copy()

    def offer(self, graphs: Graphs) -> None:
        """Replaces the hotter half of every other ladder, from where good graphs sink."""
        place = np.arange(len(self.graphs)) % (2 * self.rungs)
        rows = np.flatnonzero((place >= self.rungs // 2) & (place < self.rungs))
        if len(graphs := graphs[self.target.valid(graphs)]):
            self.graphs[rows] = np.resize(graphs, (len(rows), len(self.target)))
        self.scores = self.target.node_scores(self.graphs)

    def advance(self, adapt: float = 0.0, beta: float = 1.0) -> None:
        """One round of moves and swaps. `adapt` moves the temperatures toward even swap rates."""
        ladder = beta * np.exp(-np.append(0, np.cumsum(self._gaps)))
        betas, target = np.resize(ladder, len(self.graphs)), self.target
        rules: Any = target.allowed, target.required, target.max_parents
        state: Any = self.graphs, self._proposed, self._changed
        for move in self._moves:
            ratios = propose(*state, *rules, move, self.rng)  # type: ignore[call-arg]
            target.update(self._new, self._proposed, self._changed)
            odds: Any = self.scores, self._new, ratios, betas, self._sparsity
            _accept(*state, *odds, move != EACH_NODE, target.reduced, target.ordered, self.rng)  # type: ignore[call-arg]
        self._rounds += 1
        rates = _swap(self.graphs, self.scores, ladder, self._sparsity, self._rounds % 2, self.rng)
        if adapt:
            self._gaps = np.minimum(self._gaps * np.exp(adapt * (rates - SWAP_RATE)), 0.5)


def climb(target: Target, graphs: Graphs, rng: np.random.Generator, hottest: float = 1.0) -> Graphs:
    """Cools each graph into a local maximum."""
    chains = Chains(target, graphs, 1, rng)
    for beta in np.geomspace(hottest, 30, 30 * len(target)):
        chains.advance(beta=beta)
    return chains.graphs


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
    ordered: Parents,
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
                is_valid = close(trial, reduced, spare)
                for node in range(nodes):
                    is_valid &= ordered[node] & ~spare[node] == 0
                if is_valid:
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
            gap += sparsity * (edge_count(graphs[c + 1]) - edge_count(graphs[c]))
            chance = np.exp(min(gap * (ladder[rung] - ladder[rung + 1]), 0))
            rates[rung] += chance * len(ladder) / len(graphs)
            if rng.random() < chance:
                for node in range(graphs.shape[1]):
                    graphs[c, node], graphs[c + 1, node] = graphs[c + 1, node], graphs[c, node]
                    scores[c, node], scores[c + 1, node] = scores[c + 1, node], scores[c, node]
    return rates
