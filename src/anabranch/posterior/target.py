"""What is sampled: per-node scores, beliefs about edges, and a cache of their sum."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float, Int

from anabranch.errors import TooLarge, require
from anabranch.formats.text import position
from anabranch.posterior.bits import (
    MAX_NODES,
    Graphs,
    Parents,
    as_masks,
    closures,
    kernel,
    lowest,
    reduction,
)

Indices = Int[np.ndarray, " n"]
Scores = Float[np.ndarray, " n"]
Edge = tuple[Any, Any]
CACHE_BITS = 17  # for each node


class NodeScore(Protocol):
    cost: float  # rough arithmetic operations for one score

    def __call__(self, nodes: Indices, parents: Indices) -> Scores:
        """The log marginal likelihood of each node, given the parents in the mask beside it."""


@dataclass(frozen=True, kw_only=True)
class Prior:
    """Independent beliefs about edges, restricted to the graphs that are allowed."""

    edge_prior: float = 0.5
    beliefs: Mapping[Edge, float] | None = None  # an edge's own prior; 1 requires it, 0 forbids it
    required: Sequence[Edge] = ()
    forbidden: Sequence[Edge] = ()
    max_parents: int | None = None

    @classmethod
    def of(cls, **options: Any) -> "Prior":
        names = [field.name for field in fields(cls)]
        unknown = ", ".join(sorted(options.keys() - names))
        require(not unknown, f"no option {unknown}; a prior takes {', '.join(names)}")
        return cls(**options)

    def chances(self, names: Sequence[str]) -> Float[np.ndarray, "nodes nodes"]:
        require(0 < self.edge_prior < 1, "edge_prior must lie between 0 and 1")
        chances, stated = self.edge_prior * (1 - np.eye(len(names))), dict[Edge, float]()
        given = [*(self.beliefs or {}).items()]
        given += [(edge, 1) for edge in self.required] + [(edge, 0) for edge in self.forbidden]
        for edge, chance in given:
            require(
                not isinstance(edge, str) and len(edge) == 2,
                f"an edge is a pair of a parent and a child, not {edge!r}",
            )
            i, j = (position(names, name, "name") for name in edge)
            name = f"the edge {names[i]} -> {names[j]}"
            require(0 <= chance <= 1, f"{name} needs a probability from 0 to 1, not {chance}")
            require(i != j, f"{name} joins a node to itself")
            require(stated.setdefault((i, j), chance) == chance, f"{name} is given two beliefs")
            chances[i, j] = chance
        return chances


def require_few(count: int, what: str) -> None:
    if count > MAX_NODES:
        raise TooLarge(f"there are {count:,} {what}; a graph can have at most {MAX_NODES}")


class Target:
    """With `reduced`, only graphs in which no path implies an edge.

    A likelihood that is no sum over nodes is given as `whole`. `score` then only guides the policy.
    """

    def __init__(
        self,
        names: Sequence[str],
        score: NodeScore,
        prior: Prior,
        reduced: bool = False,
        whole: Callable[[Graphs], Scores] | None = None,
    ) -> None:
        require_few(len(names), "nodes")
        self.names, self.score, self.reduced = list(names), score, reduced
        self.prior, self.whole = prior, whole
        chances, most = prior.chances(names), prior.max_parents
        self.allowed: Parents = as_masks(chances > 0)
        # Where a path implies no edge, a required edge is met by a path.
        self.required: Parents = as_masks((chances == 1) & (not reduced))
        self.ordered: Parents = as_masks(chances == 1)
        require(closures(self.ordered[None], False)[1][0], "the required edges form a cycle")
        self.start = reduction(chances == 1) if reduced else self.required
        self.max_parents = len(names) - 1 if most is None else min(most, len(names) - 1)
        require(self.max_parents >= 0, "max_parents cannot be negative")
        require(
            np.bitwise_count(self.start).max() <= self.max_parents,
            "a node has more required parents than max_parents allows",
        )
        free = np.where(chances % 1 > 0, chances, 0.5)
        self._log_odds = np.log(free / (1 - free))
        self._keys = np.full((len(names), 0 if whole else 1 << min(len(names), CACHE_BITS)), -1)
        self._values = np.zeros(self._keys.shape)

    def __len__(self) -> int:
        return len(self.names)

    def by_node(self) -> "Target":
        return Target(self.names, self.score, self.prior, self.reduced) if self.whole else self

    def valid(self, graphs: Graphs) -> np.ndarray:
        ancestors, is_dag = closures(graphs, self.reduced)
        return is_dag & ~(self.ordered & ~ancestors).any(axis=1) if self.ordered.any() else is_dag

    def node_scores(self, graphs: Graphs) -> Float[np.ndarray, "graphs nodes"]:
        """Of each node's parents, prior included; -inf if the prior excludes them."""
        scores = np.full(graphs.shape, -math.inf)
        fits = (graphs & ~self.allowed == 0) & (graphs & self.required == self.required)
        fits &= np.bitwise_count(graphs) <= self.max_parents
        self.update(scores, graphs, fits.copy())
        return np.where(fits, scores, -math.inf)

    def log_scores(self, graphs: Graphs) -> Float[np.ndarray, " graphs"]:
        return self.node_scores(graphs).sum(axis=1)

    def update(self, scores: np.ndarray, graphs: Graphs, wanted: np.ndarray) -> None:
        """Fills in the wanted scores, of parents that the prior allows.

        A whole likelihood is shared among all nodes, so it widens `wanted` to whole graphs.
        """
        if self.whole:
            rows = wanted.any(axis=1) & self.valid(graphs)
            wanted[:], chosen = rows[:, None], graphs[rows]
            scores[rows] = (self.whole(chosen) + _log_priors(self._log_odds, chosen))[
                :, None
            ] / len(self)
            return
        missed = _look_up(self._keys, self._values, graphs, wanted, scores)
        if len(missed):
            nodes, parents = missed % len(self), graphs.ravel()[missed]
            found = self.score(nodes, parents)
            _store(self._keys, self._values, self._log_odds, nodes, parents, found)
            scores.ravel()[missed] = found


@kernel
def _slot(parents: int, nodes: int) -> int:
    if nodes <= CACHE_BITS:
        return parents
    return parents * 0x5851F42D4C957F2D >> 64 - CACHE_BITS & (1 << CACHE_BITS) - 1


@kernel
def _look_up(
    keys: np.ndarray, values: np.ndarray, graphs: Graphs, wanted: np.ndarray, scores: np.ndarray
) -> Indices:
    missed, count = np.empty(graphs.size, np.int64), 0
    for g in range(len(graphs)):
        for node in range(len(keys)):
            if wanted[g, node]:
                slot = _slot(graphs[g, node], len(keys))
                if keys[node, slot] == graphs[g, node]:
                    scores[g, node] = values[node, slot]
                else:
                    missed[count], count = g * len(keys) + node, count + 1
    return missed[:count]


@kernel
def _log_prior(log_odds: np.ndarray, node: int, parents: int) -> float:
    total = 0.0
    while parents:
        total, parents = total + log_odds[lowest(parents), node], parents & (parents - 1)
    return total


@kernel
def _log_priors(log_odds: np.ndarray, graphs: Graphs) -> Scores:
    totals = np.zeros(len(graphs))
    for g in range(len(graphs)):
        for node in range(graphs.shape[1]):
            totals[g] += _log_prior(log_odds, node, graphs[g, node])
    return totals


@kernel
def _store(
    keys: np.ndarray,
    values: np.ndarray,
    log_odds: np.ndarray,
    nodes: Indices,
    parents: Indices,
    scores: Scores,
) -> None:
    """Adds the prior to the scores. A new entry evicts an old one, so memory stays fixed."""
    for i, node in enumerate(nodes):
        slot = _slot(parents[i], len(keys))
        scores[i] += _log_prior(log_odds, node, parents[i])
        keys[node, slot], values[node, slot] = parents[i], scores[i]
