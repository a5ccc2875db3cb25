"""What a search asks of a model: the children of some edges, their flows, and rewards."""

import jax
import jax.numpy as jnp
import numpy as np

from anabranch.arrays import Array, namespace
from anabranch.errors import require
from anabranch.graphs.scorer import Scorer
from anabranch.policies.model import Model, Outputs, Params
from anabranch.search.kernels import Expansion
from anabranch.search.search import Mode, Requests


def _estimates(out: Outputs) -> tuple[Array, ...]:
    return out.masks.legal, out.log_flow[:, None] + out.log_pf, out.log_pb, out.energy


class Expander:
    def __init__(self, model: Model, scorer: Scorer) -> None:
        self.model, self.scorer = model, scorer
        self.is_fused = model.compiled and scorer.is_fused
        self._evaluate = model.fuse(self._children)

    def _children(self, params: Params, requests: Requests) -> tuple[Array, Array]:
        """The fields of an Expansion in two arrays, because each one fetched costs time."""
        states, slots = self.model.graph.step(requests[:, :-2], requests[:, -2])
        legal, *estimates = self.model.apply(_estimates, params, states, backward=True)
        xp = namespace(states)
        log_reward = xp.zeros(len(states), np.float32)
        if self.is_fused:
            wanted = requests[:, -1] > 0
            scores = jax.lax.cond(wanted.any(), self.scorer.traced, lambda _: log_reward, states)
            log_reward = jnp.where(wanted, scores, 0)
        return xp.column_stack([states, slots, legal]), xp.column_stack([*estimates, log_reward])

    def expand(self, params: Params, requests: Requests) -> Expansion:
        integers, floats = map(np.array, self._evaluate(params, requests))
        state = requests.shape[1] - 2
        actions = integers.shape[1] - state - 1
        found = Expansion(
            states=integers[:, :state].copy(),
            slots=integers[:, state].copy(),
            log_flow=floats[:, :actions].copy(),
            legal=integers[:, -actions:] > 0,
            log_pb=floats[:, actions:-2].copy(),
            energy=floats[:, -2].copy(),
            log_reward=floats[:, -1].copy(),
        )
        if self.is_fused:
            self.scorer.count(found.states, found.log_reward, np.count_nonzero(requests[:, -1]))
        elif (wanted := requests[:, -1] > 0).any():
            found.log_reward[wanted] = self.scorer(found.states[wanted])
        return found

    def require_mode(self, mode: Mode) -> None:
        require(
            self.model.has_flow,
            "search needs a log-flow, and the policy gives none: "
            "add a flow head, or set search_mix=0",
        )
        require(
            mode != "energy" or self.model.graph.has_energy,
            "the search mode energy needs an environment with `energy`; use terminating",
        )
