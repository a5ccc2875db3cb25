"""What a search asks of a model: the children of some edges, their flows, and rewards."""

import jax
import jax.numpy as jnp
import numpy as np

from anabranch.arrays import Array, namespace
from anabranch.graphs.scorer import Scorer
from anabranch.policies.model import Model, Outputs, Params
from anabranch.search.kernels import Expansion
from anabranch.search.search import DagSearch, Mode, Requests


def _estimates(out: Outputs) -> tuple[Array, ...]:
    return out.log_flow[:, None] + out.log_pf, out.masks.legal, out.log_pb, out.energy


class Expander:
    def __init__(self, model: Model, scorer: Scorer) -> None:
        self.model, self.scorer = model, scorer
        self.is_fused = model.compiled and scorer.is_fused
        self._evaluate = model.fuse(self._children)

    def _children(self, params: Params, requests: Requests) -> Expansion:
        states, slots = self.model.graph.step(requests[:, :-2], requests[:, -2])
        estimates = self.model.apply(_estimates, params, states, backward=True)
        log_reward = namespace(states).zeros(len(states), np.float32)
        if self.is_fused:
            wanted = requests[:, -1] > 0
            scores = jax.lax.cond(wanted.any(), self.scorer.traced, lambda _: log_reward, states)
            log_reward = jnp.where(wanted, scores, 0)
        return Expansion(states, slots, *estimates, log_reward)  # type: ignore[call-arg]

    def expand(self, params: Params, requests: Requests) -> Expansion:
        found = Expansion(*map(np.array, self._evaluate(params, requests)))
        if self.is_fused:
            self.scorer.count(found.states, found.log_reward, np.count_nonzero(requests[:, -1]))
        elif (wanted := requests[:, -1] > 0).any():
            found.log_reward[wanted] = self.scorer(found.states[wanted])
        return found

    def search(self, params: Params, mode: Mode, workers: int, seed: int | list[int]) -> DagSearch:
        graph = self.model.graph
        return DagSearch(
            lambda requests: self.expand(params, requests),
            graph.roots,
            graph.max_steps,
            mode,
            workers,
            seed,
        )
