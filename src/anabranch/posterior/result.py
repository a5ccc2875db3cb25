"""A posterior over graphs, as weighted graphs."""

from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
from jaxtyping import Float

from anabranch.errors import require
from anabranch.formats.dot import as_dot
from anabranch.formats.tables import write_table
from anabranch.posterior.bits import Graphs, as_matrix, closures, edge_weights

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Pairs = Float[np.ndarray, "nodes nodes"]
MAX_SAMPLES = 1 << 20
EXPORTS = (".csv", ".dot", ".gv", ".svg", ".png", ".pdf")


@dataclass(eq=False, repr=False)
class Posterior:
    """In each matrix the row is the parent. `doubts` says why it is not `reliable`."""

    variables: list[str]
    graphs: Graphs
    weights: Float[np.ndarray, " graphs"]
    log_scores: Float[np.ndarray, " graphs"]
    method: str
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        verdict = "" if self.reliable else f"UNRELIABLE ({'; '.join(self.doubts)}): "
        parts = [f"{verdict}{self.method}, {len(self.variables)} nodes.", *self.notes]
        return f"<{type(self).__name__} {' '.join(parts)}>"

    @property
    def reliable(self) -> bool:
        return not self.doubts

    @cached_property
    def edge_probability(self) -> Pairs:
        return edge_weights(self.graphs, self.weights).clip(0, 1)

    @cached_property
    def edge_error(self) -> Pairs:
        """Standard errors."""
        return np.zeros((len(self.variables),) * 2)

    @cached_property
    def ancestor_probability(self) -> Pairs:
        return edge_weights(closures(self.graphs, False)[0], self.weights).clip(0, 1)

    def best(self, n: int = 1) -> list[nx.DiGraph]:
        """The graphs of highest score that were found. Each has its `log_score`."""
        return [self._network(i) for i in np.argsort(-self.log_scores, kind="stable")[:n]]

    def sample(self, n: int, *, seed: int = 0) -> list[nx.DiGraph]:
        require(0 <= n <= MAX_SAMPLES, f"the number of samples must be from 0 to {MAX_SAMPLES:,}")
        picks = np.random.default_rng(seed).choice(len(self.weights), n, p=self.weights)
        return [self._network(i) for i in picks]

    def to_networkx(self) -> nx.DiGraph:
        """The best graph."""
        return self.best()[0]

    def shown(self) -> nx.DiGraph:
        """The graph that is drawn."""
        return self.to_networkx()

    def draw(self) -> "Figure":
        from anabranch.draw.networks import posterior_drawing

        return posterior_drawing(self.shown(), self.edge_probability)

    def write(self, path: str | Path) -> None:
        """By the suffix: all probabilities as CSV, or the best graph as DOT or a picture."""
        suffix, best = require_export(path), self.to_networkx()
        if suffix == ".csv":
            matrices = self.edge_probability, self.edge_error, self.ancestor_probability
            rows = [
                (a, b, *(round(float(m[i, j]), 6) for m in matrices), best.has_edge(a, b))
                for i, a in enumerate(self.variables)
                for j, b in enumerate(self.variables)
                if i != j
            ]
            header = "source", "target", "probability", "error", "ancestor_probability", "in_best"
            write_table(path, header, sorted(rows, key=itemgetter(2), reverse=True))
        elif suffix in (".dot", ".gv"):
            Path(path).write_text(as_dot(self.shown()), encoding="utf-8")
        else:
            self.draw().savefig(path, dpi=150)

    def write_samples(self, path: str | Path, n: int, *, seed: int = 0) -> None:
        """A row for each edge of each sample; a graph without edges has one empty row."""
        graphs = enumerate(self.sample(n, seed=seed))
        rows = ((i, *edge) for i, graph in graphs for edge in graph.edges or [("", "")])
        write_table(path, ["sample", "source", "target"], rows)

    def _network(self, index: int) -> nx.DiGraph:
        graph = self.as_network(self.graphs[index])
        graph.graph["log_score"] = float(self.log_scores[index])
        return graph

    def as_network(self, parents: np.ndarray) -> nx.DiGraph:
        graph: nx.DiGraph = nx.DiGraph()
        names = self.variables
        graph.add_nodes_from(names)
        for i, j in np.argwhere(as_matrix(parents)):
            graph.add_edge(names[i], names[j], probability=float(self.edge_probability[i, j]))
        return graph


def require_export(path: str | Path, suffixes: tuple[str, ...] = EXPORTS) -> str:
    suffix = Path(path).suffix.lower()
    require(suffix in suffixes, f"{path}: the name must end in one of {', '.join(suffixes)}")
    return suffix
