"""Optimisers. No schedule depends on the budget, so a longer run begins as a shorter one does."""

import os
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Float, Int

from anabranch.arrays import Array

K = lambda n, d: float(os.environ.get(n, d))
# A longer side of a matrix is not rotated; its eigenbasis would cost more than it gains.
MAX_ROTATED = 512


def optimizer(config: Any) -> optax.GradientTransformation:
    def rate(step: Int[Array, ""]) -> Float[Array, ""]:
        decay = jax.lax.rsqrt(1 + step / config.decay_steps) if config.decay_steps else 1
        return config.learning_rate * decay

    scale = scale_by_soap() if config.optimizer == "soap" else optax.scale_by_adam()
    if config.optimizer == "soap" and K("MUON", 0):
        return optax.contrib.muon(rate)
    if K("CLIP", 0):
        scale = optax.chain(optax.clip_by_global_norm(K("CLIP", 0)), scale)
    return optax.chain(scale, optax.scale_by_learning_rate(rate))


class _Rotated(NamedTuple):
    """For one weight. A side that is not rotated has None."""

    mean: Array  # of the gradient, in the eigenbasis
    square: Array
    covariances: tuple[Array | None, ...]
    bases: tuple[Array | None, ...]


def _rotate(x: Array, bases: tuple[Array | None, ...], back: bool = False) -> Array:
    if bases and bases[0] is not None:
        x = (bases[0] if back else bases[0].T) @ x
    if bases and bases[1] is not None:
        x = x @ (bases[1].T if back else bases[1])
    return x


def scale_by_soap(b1: float = K("B1", 0.9), b2: float = K("B2", 0.99)) -> optax.GradientTransformation:
    """Adam in the eigenbasis of each matrix's gradient covariances. Vyas et al. (2024)."""
    b1, b2 = K("B1", 0.9), K("B2", 0.99)
    period, every, sides = int(K("PERIOD", 32)), int(K("EVERY", 1)), int(K("SIDES", 3))

    def start(weight: Array) -> _Rotated:
        shape = weight.shape if weight.ndim == 2 else ()
        bases = tuple(jnp.eye(n) if n <= MAX_ROTATED else None for n in shape)
        if shape and sides < 3:
            first = 1 if shape[0] < 32 else 0
            keep = first if sides == 1 else 1 - first
            bases = tuple(b if i == keep else None for i, b in enumerate(bases))
        return _Rotated(0 * weight, 0 * weight, jax.tree.map(jnp.zeros_like, bases), bases)

    def observe(gradients: list[Array], states: list[_Rotated]) -> list[Any]:
        keep = K("BS", 0.95)
        return [
            tuple(
                None if c is None else keep * c + (1 - keep) * (g.T @ g if side else g @ g.T)
                for side, c in enumerate(state.covariances)
            )
            for g, state in zip(gradients, states, strict=True)
        ]

    def refresh(state: _Rotated) -> _Rotated:
        def eigenbasis(c: Array) -> Array:
            return jnp.linalg.eigh(c / (jnp.trace(c) + 1e-30) + 1e-9 * jnp.eye(len(c)))[1]

        bases = jax.tree.map(eigenbasis, state.covariances)
        turns = jax.tree.map(lambda old, new: old.T @ new, state.bases, bases)
        square = _rotate(state.square, jax.tree.map(jnp.square, turns))
        return _Rotated(_rotate(state.mean, turns), square, state.covariances, bases)

    def init(params: Any) -> Any:
        return jnp.int32(0), [start(weight) for weight in jax.tree.leaves(params)]

    def update(updates: Any, state: Any, params: Any = None) -> Any:
        gradients, structure = jax.tree.flatten(updates)
        count, states = state[0] + 1, state[1]
        covariances = jax.lax.cond(
            (count % every == 0) | (count < 16), observe, lambda _, states: [s.covariances for s in states], gradients, states
        )
        states = [s._replace(covariances=c) for s, c in zip(states, covariances, strict=True)]
        is_due = (count % period == 0) | ((count & (count - 1) == 0) & (count > 2))
        states = jax.lax.cond(is_due, lambda s: list(map(refresh, s)), lambda s: s, states)
        steps, moved = [], []
        for gradient, s in zip(gradients, states, strict=True):
            turned = _rotate(gradient, s.bases)
            mean, square = b1 * s.mean + (1 - b1) * turned, b2 * s.square + (1 - b2) * turned**2
            step = mean / (1 - b1**count) / (jnp.sqrt(square / (1 - b2**count)) + 1e-8)
            steps.append(_rotate(step, s.bases, back=True))
            moved.append(s._replace(mean=mean, square=square))
        return structure.unflatten(steps), (count, moved)

    return optax.GradientTransformation(init, update)
