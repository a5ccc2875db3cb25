"""Parts that the built-in policies share."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Float, PRNGKeyArray

from anabranch.arrays import Array, numpy_rng


class Dense(eqx.Module):
    """A linear layer on the last axis, stored so that a batch needs no transposed product."""

    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __init__(self, inputs: int, outputs: int, key: PRNGKeyArray) -> None:
        # NumPy draws at once; JAX would compile a program for each shape.
        rng, bound = numpy_rng(key), inputs**-0.5
        self.weight = jnp.asarray(rng.uniform(-bound, bound, (inputs, outputs)).astype("float32"))
        self.bias = jnp.asarray(rng.uniform(-bound, bound, outputs).astype("float32"))

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return x @ self.weight + self.bias


def normalise(x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6)
