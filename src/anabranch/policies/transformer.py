"""A transformer over the rows of a state's features."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Float, PRNGKeyArray

from anabranch.arrays import Array
from anabranch.errors import require
from anabranch.graphs.base import Shapes
from anabranch.policies.layers import Dense, embedding, normalise

HEADS = 4


class _Block(eqx.Module):
    project: Dense
    merge: Dense
    widen: Dense
    narrow: Dense

    def __init__(self, width: int, key: PRNGKeyArray) -> None:
        keys = jax.random.split(key, 4)
        self.project, self.merge = Dense(width, 3 * width, keys[0]), Dense(width, width, keys[1])
        self.widen, self.narrow = Dense(width, 2 * width, keys[2]), Dense(2 * width, width, keys[3])

    def __call__(self, x: Float[Array, "tokens width"]) -> Float[Array, "tokens width"]:
        heads = self.project(normalise(x)).reshape(len(x), 3 * HEADS, -1)
        x = x + self.merge(jax.nn.dot_product_attention(*jnp.split(heads, 3, 1)).reshape(x.shape))
        return x + self.narrow(jax.nn.relu(self.widen(normalise(x))))


class Transformer(eqx.Module):
    """Each row of the features is a token. The heads read every position, as actions name them."""

    embed: Dense
    positions: Float[Array, "tokens width"]
    blocks: list[_Block]
    heads: Dense

    def __init__(self, shapes: Shapes, key: PRNGKeyArray, width: int = 64, depth: int = 2) -> None:
        require(
            len(shapes.features) == 2,
            "a transformer needs features with a row for each token; use the mlp policy",
        )
        require(width % HEADS == 0, f"a transformer's width must be a multiple of {HEADS}")
        tokens, channels = shapes.features
        keys = jax.random.split(key, depth + 3)
        self.embed = Dense(channels, width, keys[0])
        self.positions = embedding(tokens, width, keys[1])
        self.heads = Dense(tokens * width, shapes.outputs, keys[2])
        self.blocks = [_Block(width, key) for key in keys[3:]]

    def __call__(self, features: Float[Array, "tokens channels"]) -> Float[Array, " outputs"]:
        x = self.embed(features) + self.positions
        for block in self.blocks:
            x = block(x)
        return self.heads(x.ravel())
