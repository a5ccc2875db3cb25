"""Parts that the built-in policies share."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Float, PRNGKeyArray

from anabranch.arrays import Array, numpy_rng


class Dense(eqx.Module):
    """A linear layer on the last axis.

    A narrow layer stores its weight transposed: a CPU then finds its gradient 3 times as fast.
    """

    weight: Float[Array, "rows columns"]
    bias: Float[Array, " outputs"]

    def __init__(self, inputs: int, outputs: int, key: PRNGKeyArray) -> None:
        # NumPy draws at once; JAX would compile a program for each shape.
        rng, bound = numpy_rng(key), inputs**-0.5
        shape = (outputs, inputs) if outputs < min(inputs, 32) else (inputs, outputs)
        self.weight = jnp.asarray(rng.uniform(-bound, bound, shape).astype("float32"))
        self.bias = jnp.asarray(rng.uniform(-bound, bound, outputs).astype("float32"))

    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        if self.weight.shape[1] == len(self.bias):
            return x @ self.weight + self.bias
        return jnp.moveaxis(jnp.tensordot(self.weight, x, (1, -1)), 0, -1) + self.bias


def embedding(count: int, width: int, key: PRNGKeyArray) -> Float[Array, "count width"]:
    return jnp.asarray(numpy_rng(key).normal(0, 0.3, (count, width)).astype("float32"))


def normalise(x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
    return x * jax.lax.rsqrt(jnp.mean(x * x, axis=-1, keepdims=True) + 1e-6)
