"""Sub-schemas: a partial order as a tree of blocks in series and side by side."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool
from scipy.sparse.csgraph import connected_components

from anabranch.posterior.bits import as_matrix, closures
from anabranch.posterior.result import Posterior

GRAPHS_COUNTED = 512


class Block(NamedTuple):
    """The rest of the schema treats all of a block's events alike, so it acts as one step."""

    kind: str  # event, series, parallel, or tangle where it is neither
    events: list[str]
    parts: list["Block"]
    probability: float  # that the posterior holds these events together

    def as_dict(self) -> dict[str, object]:
        return self._asdict() | {"parts": [part.as_dict() for part in self.parts]}


def decompose(posterior: Posterior) -> Block:
    picks = np.random.default_rng(0).choice(
        len(posterior.weights), GRAPHS_COUNTED, p=posterior.weights
    )
    best = posterior.log_scores.argmax()
    order, *others = as_matrix(closures(posterior.graphs[[best, *picks]], False)[0])
    drawn = np.array(others)

    def block(members: np.ndarray) -> Block:
        names = [posterior.variables[i] for i in members]
        if len(members) == 1:
            return Block("event", names, [], 1.0)
        inner = order[np.ix_(members, members)]
        kind, labels = "tangle", np.arange(len(members))
        for name, linked in (("parallel", inner | inner.T), ("series", ~(inner | inner.T))):
            count, components = connected_components(linked, directed=False)
            if count > 1:
                kind, labels = name, components.astype(int)
        parts = [members[labels == label] for label in np.unique(labels)]
        parts.sort(key=lambda part: order[:, part].sum(axis=0).min())
        return Block(kind, names, list(map(block, parts)), float(is_block(drawn, members).mean()))

    return block(np.arange(len(order)))


def is_block(orders: Bool[np.ndarray, "graphs n n"], members: np.ndarray) -> np.ndarray:
    relation = np.delete((orders + 2 * orders.swapaxes(1, 2))[:, members], members, axis=2)
    return np.asarray((relation == relation[:, :1]).all(axis=(1, 2)))
