"""A search that a user holds: on an environment alone, or guided by a trained model."""

from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp

from anabranch.arrays import STOP, power_of_two
from anabranch.errors import TooLarge, require
from anabranch.evaluation.draws import Drawer
from anabranch.formats.text import as_text
from anabranch.graphs.build import as_graph
from anabranch.graphs.check import check_quickly
from anabranch.graphs.listing import log_size
from anabranch.graphs.scorer import Scorer
from anabranch.policies.model import Model, Params
from anabranch.policies.network import EquinoxNetwork
from anabranch.sampling.expand import Expander
from anabranch.search.guide import build_guide
from anabranch.search.kernels import UNKNOWN
from anabranch.search.search import DagSearch, Mode, Rule
from anabranch.training.samples import Samples

MAX_EXHAUSTED = 5_000_000


class Search(DagSearch):
    """Without a model, every flow starts at 1 and both policies are uniform."""

    def __init__(
        self,
        env: Any,
        mode: Mode | None = None,
        *,
        workers: int = 16,
        seed: int = 0,
        rule: Rule = "flow",
    ) -> None:
        graph = as_graph(env)
        check_quickly(graph)
        blank = EquinoxNetwork(lambda features: jnp.zeros(graph.shapes.outputs))
        uses_energy = graph.has_energy and mode in (None, "energy")
        zeros = np.zeros(len(graph.roots), np.float32)
        model = Model(graph, blank, forward_looking=uses_energy)
        self._begin(model, Params([], zeros, [], zeros), Scorer(graph), mode, workers, seed, rule)

    @classmethod
    def of(cls, *parts: Any) -> Self:
        search = cls.__new__(cls)
        search._begin(*parts)
        return search

    def _begin(
        self,
        model: Model,
        params: Params,
        scorer: Scorer,
        mode: Mode | None,
        workers: int,
        seed: int,
        rule: Rule,
    ) -> None:
        self.graph, self._params, self._scorer = model.graph, params, scorer
        self._drawer, expander = Drawer(model), Expander(model, scorer)
        mode = mode or ("energy" if model.forward_looking else "terminating")
        expander.require_mode(mode)
        super().__init__(
            lambda requests: expander.expand(params, requests),
            self.graph.roots,
            self.graph.max_steps,
            mode,
            workers,
            seed,
            rule,
        )

    @property
    def log_z(self) -> float:
        """The flow at the root, or the mean over the conditions' roots."""
        return float(self.log_flows[: self.roots].mean())

    @property
    def reward_calls(self) -> int:
        return self._scorer.calls

    @property
    def objects(self) -> list[Any]:
        """Each node's state, in readable form."""
        return self.graph.readable(self.dag.states)

    def exhaust(self) -> None:
        """Runs until every flow is exact."""
        too_large = TooLarge(f"the space has over {MAX_EXHAUSTED:,} states, too many to exhaust")
        if log_size(self.graph) > np.log(20 * MAX_EXHAUSTED):
            raise too_large
        while not self.exhausted:
            if self.nodes > MAX_EXHAUSTED:
                raise too_large
            self.run(1 << 16)

    def sample(self, n: int, *, seed: int = 0) -> Samples:
        """Follows the search's policy at every state that it holds, and the model's elsewhere."""
        require(n >= 0, "the number of samples cannot be negative")
        guide = build_guide(self.dag.states, self.dag.log_flow, power_of_two(self.nodes))
        starts = self.graph.roots[np.arange(n) % self.roots]
        return Samples(self._drawer.objects(self._params, seed, starts, guide), self._scorer)

    def to_networkx(self) -> Any:
        """Nodes are numbered as in `dag`, and an edge's key is its action. Flows are plain logs."""
        import networkx as nx

        dag, drawing = self.dag, nx.MultiDiGraph()
        edge_flows = dag.log_flow - dag.energy[:, None]
        for node, obj in enumerate(self.objects):
            drawing.add_node(
                node,
                label=as_text(obj),
                log_flow=float(logsumexp(edge_flows[node])),
                log_stop_flow=float(edge_flows[node, STOP]),
                complete=not dag.is_open[node].any(),
            )
        for node, action in np.argwhere(dag.child != UNKNOWN).tolist():
            child, log_flow = int(dag.child[node, action]), float(edge_flows[node, action])
            drawing.add_edge(node, child, action, log_flow=log_flow)
        return drawing
