"""The agent's posterior while it learns: chains that go on from where they were."""

from collections.abc import Mapping

import numpy as np

from anabranch.posterior.bits import Parents, as_matrix
from anabranch.posterior.chains import Chains
from anabranch.posterior.target import Indices, Prior, Scores, Target
from anabranch.schemas.acting.plans import Outline
from anabranch.schemas.likelihood import EDGE_PRIORS, Requirements, plain_rule
from anabranch.schemas.log import Log

LADDERS, RUNGS, ROUNDS = 4, 4, 40
# The latest episodes that are read; and, for each event, the latest that hold it.
RECENT, EXAMPLES = 200, 30


def outline_of(names: list[str], parents: Parents, is_any: np.ndarray) -> Outline:
    own = {
        name: np.compress(column, names).tolist()
        for name, column in zip(names, as_matrix(parents).T, strict=True)
    }
    return Outline(own, frozenset(np.compress(is_any, names).tolist()))


def telling(log: Log, since: int = 0) -> Log:
    """The episodes from `since` on that say most."""
    kept = log.is_probe | (log.present & (log.present[::-1].cumsum(axis=0)[::-1] <= EXAMPLES)).any(
        axis=1
    )
    kept[-RECENT:], kept[:since] = True, False
    return log.take(kept)


class _SinceChange:
    """Each node is scored on the episodes since its own last change or, until it is seen again,
    on those before.
    """

    def __init__(self, log: Log, since: Mapping[str, int]) -> None:
        firsts = [since.get(name, 0) for name in log.events]
        self._since = np.array(
            [i if log.present[i:, node].any() else -i for node, i in enumerate(firsts)]
        )
        self._parts = {
            i: Requirements(
                telling(log, i) if i >= 0 else telling(log.take(np.arange(len(log.present)) < -i))
            )
            for i in set(self._since.tolist())
        }
        self.cost = max(part.cost for part in self._parts.values())

    def __call__(self, nodes: Indices, parents: Indices) -> Scores:
        scores = np.zeros(len(nodes))
        for first, part in self._parts.items():
            if (own := self._since[nodes] == first).any():
                scores[own] = part(nodes[own], parents[own])
        return scores

    def is_any(self, parents: Parents) -> np.ndarray:
        chances = {first: part.any_chance(parents) for first, part in self._parts.items()}
        return np.array([chances[first][i] > 0.5 for i, first in enumerate(self._since)])


class Belief:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.outlines = rng, [Outline({})]
        # The first episode that still counts, for each node that changed.
        self.since: dict[str, int] = {}
        self._chains: Chains | None = None

    def update(self, log: Log) -> None:
        score, old = _SinceChange(log, self.since), self._chains
        target = Target(log.events, score, Prior(edge_prior=EDGE_PRIORS["gates"]), reduced=True)
        is_warm = old is not None and old.target.names == log.events
        starts = (
            old.graphs
            if old and is_warm
            else np.tile(plain_rule(telling(log)), (LADDERS * RUNGS, 1))
        )
        self._chains = chains = Chains(target, starts, RUNGS, self.rng, gap=0.7)
        for _ in range(ROUNDS if is_warm else 3 * ROUNDS):
            chains.advance()
        scores = target.log_scores(chains.cold)
        graphs = chains.cold[scores > scores.max() - 8]
        self.outlines = [outline_of(log.events, graph, score.is_any(graph)) for graph in graphs]

    def sample(self) -> Outline:
        return self.outlines[self.rng.integers(len(self.outlines))]
