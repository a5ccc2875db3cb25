"""Many trajectories at once, reduced to their objects and probabilities."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from anabranch.arrays import Array, States, chunks, head
from anabranch.policies.model import Model, Outputs, Params
from anabranch.sampling.steps import as_steps, pack
from anabranch.sampling.trajectories import Trajectories
from anabranch.sampling.walks import Walker
from anabranch.search.guide import Guide

# Lanes times steps times outputs in one call, which bounds its memory.
MAX_ENTRIES = 1 << 22


class Draws(NamedTuple):
    ends: States
    log_ratio: Float[np.ndarray, " n"]  # log P_B(trajectory | end) - log P_F(trajectory)


def _log_ratio(out: Outputs, batch: Trajectories, rows: Array) -> Float[Array, " n"]:
    steps = as_steps(out, batch, rows, batch.length * 0.0)
    return (steps.log_pb - steps.log_pf).sum(axis=1)


class Drawer:
    def __init__(self, model: Model) -> None:
        self.model, graph = model, model.graph
        steps = graph.max_steps + 1 if graph.compiled else 64
        cost = (
            steps
            * max(graph.shapes.outputs, 64)
            * (graph.shapes.backward if model.edge_flows else 1)
        )
        self.lanes = int(np.clip(MAX_ENTRIES // cost, 4, 256))
        self._forward, self._backward = model.fuse(self._walk_forward), model.fuse(self._walk_back)
        self._ends = model.fuse(self._walk_to_ends)

    def _walk_forward(self, params: Params, key: Array, starts: States) -> Draws:
        return self._weigh(
            params, Walker(self.model, params).forward(key, len(starts), starts=starts)
        )

    def _walk_back(self, params: Params, key: Array, objects: States) -> Draws:
        return self._weigh(params, Walker(self.model, params).backward(key, objects))

    def _walk_to_ends(
        self, params: Params, key: Array, starts: States, guide: Guide | None
    ) -> States:
        walker, count = Walker(self.model, params), len(starts)
        return walker.forward(key, count, starts=starts, guide=guide, guided=count).ends

    def _weigh(self, params: Params, batch: Trajectories) -> Draws:
        packing = pack(batch)
        states, rows = packing.states(batch), packing.rows
        return Draws(
            batch.ends, self.model.apply(_log_ratio, params, states, batch, rows, backward=True)
        )

    def _each(self, walk: Array, params: Params, seed: int, states: States, *more: Array) -> Array:
        key, graph, parts = jax.random.key(seed), self.model.graph, []
        mark = graph.mark()
        for i, (count, (piece,)) in enumerate(chunks(self.lanes, states)):
            parts.append(head(walk(params, jax.random.fold_in(key, i), piece, *more), count))
            if graph.is_crowded():
                graph.retain(np.concatenate([getattr(part, "ends", part) for part in parts]), mark)
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)

    def objects(
        self, params: Params, seed: int, starts: States, guide: Guide | None = None
    ) -> States:
        return self._each(self._ends, params, seed, starts, guide) if len(starts) else starts

    def forward(self, params: Params, seed: int, starts: States) -> Draws:
        return self._each(self._forward, params, seed, starts)

    def backward(self, params: Params, seed: int, objects: States) -> Draws:
        return self._each(self._backward, params, seed, objects)
