"""Directed acyclic graphs, built one edge at a time."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from anabranch.arrays import Array, namespace
from anabranch.envs.moves import Index
from anabranch.envs.rewards import RewardLike
from anabranch.envs.space import Space, Vocabulary, parse, require_size
from anabranch.errors import require

# Bit 0 of [i, j] is the edge i -> j; bit 1 says that i reaches j.
Matrix = Int[Array, "nodes nodes"]


def with_reach(edges: Bool[Array, "nodes nodes"]) -> Matrix:
    xp = namespace(edges)
    reach = edges | np.eye(len(edges), dtype=bool)
    for _ in range((len(edges) - 1).bit_length()):
        reach = reach.astype(np.float32) @ reach.astype(np.float32) > 0
    return (edges + 2 * reach).astype(xp.int32)


class Edges:
    """The action and the slot of i -> j are both i * nodes + j."""

    min_steps = 0

    def __init__(self, nodes: int, max_parents: int) -> None:
        self.nodes, self.max_parents = nodes, max_parents
        self.max_steps = sum(min(earlier, max_parents) for earlier in range(nodes))

    def start(self) -> Matrix:
        return with_reach(np.zeros((self.nodes, self.nodes), bool))

    def legal(self, state: Matrix) -> Bool[Array, " actions"]:
        legal = (state & 1 | state.T & 2) == 0
        if self.max_parents < self.nodes - 1:
            legal &= (state & 1).sum(axis=0) < self.max_parents
        return legal.ravel()

    def can_stop(self, state: Matrix) -> Bool[Array, ""]:
        return jnp.array(True)

    def _edge(self, index: Index) -> Bool[Array, "nodes nodes"]:
        return jnp.arange(self.nodes**2).reshape(self.nodes, -1) == index

    def step(self, state: Matrix, action: Index) -> tuple[Matrix, Index]:
        parent, child = jnp.divmod(action, self.nodes)
        return state | self._edge(action) | state[:, parent, None] & state[child] & 2, action

    def incoming(self, state: Matrix) -> Bool[Array, " slots"]:
        return (state & 1 == 1).ravel()

    def undo(self, state: Matrix, slot: Index) -> tuple[Matrix, Index]:
        return with_reach((state & 1 == 1) & ~self._edge(slot)), slot

    def features(self, state: Matrix) -> Float[Array, "nodes nodes 1"]:
        return (state & 1)[..., None]


class DAGs(Space):
    """Every DAG on the named nodes, or on `range(nodes)`, with at most `max_parents` per node.

    An object is a tuple of (parent, child) pairs. A JAX reward gets the adjacency matrix,
    whose row is the parent.
    """

    def __init__(
        self, nodes: Sequence[Any] | int, log_reward: RewardLike, *, max_parents: int | None = None
    ) -> None:
        self.nodes = Vocabulary(nodes, "node")
        max_parents = len(self.nodes) if max_parents is None else max_parents
        require(max_parents >= 0, "max_parents cannot be negative")
        moves = Edges(len(self.nodes), max_parents)
        require_size(moves.max_steps, len(self.nodes) ** 2)
        super().__init__(moves, log_reward, nodes=self.nodes.words, max_parents=max_parents)

    def as_array(self, state: Matrix) -> Matrix:
        return state & 1

    def readable(self, state: Matrix) -> tuple[tuple[Any, Any], ...]:
        names = self.nodes.words
        return tuple((names[i], names[j]) for i, j in np.argwhere(state & 1).tolist())

    def encode(self, obj: Any) -> Matrix:
        edges = np.zeros((len(self.nodes),) * 2, bool)
        for parent, child in parse(obj):
            edges[self.nodes.position(parent), self.nodes.position(child)] = True
        return with_reach(edges)
