"""A multilayer perceptron whose trunk all three heads share."""

import math
from itertools import pairwise

import equinox as eqx
import jax
from jaxtyping import Float, PRNGKeyArray

from anabranch.arrays import Array
from anabranch.graphs.base import Shapes
from anabranch.policies.layers import Dense


class MLP(eqx.Module):
    layers: list[Dense]

    def __init__(self, shapes: Shapes, key: PRNGKeyArray, width: int = 256, depth: int = 2) -> None:
        sizes = [math.prod(shapes.features), *[width] * depth, shapes.outputs]
        keys = jax.random.split(key, depth + 1)
        self.layers = [Dense(*pair, key) for pair, key in zip(pairwise(sizes), keys, strict=True)]

    def __call__(self, features: Float[Array, "*features"]) -> Float[Array, " outputs"]:
        x = features.ravel()
        for layer in self.layers[:-1]:
            x = jax.nn.relu(layer(x))
        return self.layers[-1](x)
