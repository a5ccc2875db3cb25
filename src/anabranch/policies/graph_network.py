"""Message passing over a graph under construction."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Float, PRNGKeyArray

from anabranch.arrays import Array
from anabranch.errors import require
from anabranch.graphs.base import Shapes
from anabranch.policies.layers import Dense, embedding, normalise


class GraphNetwork(eqx.Module):
    """For features whose first channel is an adjacency matrix, with an action for each pair.

    Nodes are named, so each has an embedding. An edge's logits come from its two ends.
    """

    nodes: Float[Array, "nodes width"]
    embed: Dense
    layers: list[tuple[Dense, Dense]]
    ends: Dense
    whole: Dense

    def __init__(self, shapes: Shapes, key: PRNGKeyArray, width: int = 64, depth: int = 2) -> None:
        nodes, channels = shapes.features[0], shapes.features[-1]
        require(
            shapes == ((nodes, nodes, channels), nodes**2 + 1, nodes**2),
            "a graph network needs a space of graphs, such as DAGs; use the mlp policy",
        )
        keys = iter(jax.random.split(key, 2 * depth + 4))
        self.nodes = embedding(nodes, width, next(keys))
        self.embed = Dense(channels, width, next(keys))
        self.layers = [
            (Dense(4 * width, 2 * width, next(keys)), Dense(2 * width, width, next(keys)))
            for _ in range(depth)
        ]
        self.ends, self.whole = Dense(width, 4 * width, next(keys)), Dense(width, 2, next(keys))

    def __call__(self, features: Float[Array, "nodes nodes channels"]) -> tuple[Array, ...]:
        edges, x = features[..., 0], self.nodes + self.embed(features.mean(axis=0))
        for widen, narrow in self.layers:
            h = normalise(x)
            messages = [h, edges @ h, edges.T @ h, jnp.broadcast_to(h.mean(axis=0), h.shape)]
            x = x + narrow(jax.nn.relu(widen(jnp.concatenate(messages, axis=1))))
        parent, child = self.ends(x).reshape(len(x), 2, 2, -1).transpose(1, 2, 0, 3)
        add, remove = jnp.einsum("hiw,hjw->hij", parent, child) * x.shape[1] ** -0.5
        stop, log_flow = self.whole(x.mean(axis=0))
        return jnp.append(add.ravel(), stop), remove.ravel(), log_flow
