"""Optimisers. No schedule depends on the budget, so a longer run begins as a shorter one does."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Float, Int

from anabranch.arrays import Array

MEAN_DECAY, SQUARE_DECAY, COVARIANCE_DECAY = 0.85, 0.95, 0.95
# In steps. Both are done more often at the start, when the gradients change fastest.
OBSERVE_EVERY, REFRESH_EVERY = 2, 32
# A longer side of a matrix is not rotated; its eigenbasis would cost more than it gains.
MAX_ROTATED = 256

Sides = tuple[Array | None, ...]  # of a matrix; None where it is not rotated


def optimizer(name: str, rate: float, decay_steps: int) -> optax.GradientTransformation:
    def schedule(step: Int[Array, ""]) -> Float[Array, ""]:
        return rate * jax.lax.rsqrt(1 + step / decay_steps) if decay_steps else rate

    scale = scale_by_soap() if name == "soap" else optax.scale_by_adam()
    return optax.chain(scale, optax.scale_by_learning_rate(schedule))


class _Moments(NamedTuple):
    mean: Array  # of one weight's gradient, in the eigenbasis
    square: Array
    covariances: Sides
    bases: Sides


def _rotate(x: Array, bases: Sides, back: bool = False) -> Array:
    left, right = bases or (None, None)
    if left is not None:
        x = (left if back else left.T) @ x
    if right is not None:
        x = x @ (right.T if back else right)
    return x


def _start(weight: Array) -> _Moments:
    sides = weight.shape if weight.ndim == 2 else ()
    bases = tuple(jnp.eye(n) if n <= MAX_ROTATED else None for n in sides)
    zeros = jnp.zeros_like(weight)
    return _Moments(zeros, zeros, jax.tree.map(jnp.zeros_like, bases), bases)


def _observe(g: Array, covariances: Sides) -> Sides:
    return tuple(
        None if old is None else COVARIANCE_DECAY * old + (g.T @ g if side else g @ g.T)
        for side, old in enumerate(covariances)
    )


def _refresh(old: _Moments) -> _Moments:
    def eigenbasis(covariance: Array) -> Array:
        scaled = covariance / (jnp.trace(covariance) + 1e-30)
        return jnp.linalg.eigh(scaled + 1e-9 * jnp.eye(len(scaled)))[1]

    bases = jax.tree.map(eigenbasis, old.covariances)
    turns = jax.tree.map(lambda before, after: before.T @ after, old.bases, bases)
    square = _rotate(old.square, jax.tree.map(jnp.square, turns))
    return _Moments(_rotate(old.mean, turns), square, old.covariances, bases)


def scale_by_soap() -> optax.GradientTransformation:
    """Adam in the eigenbasis of each matrix's gradient covariances. Vyas et al. (2024)."""

    def init(params: Any) -> Any:
        return jnp.int32(0), [_start(weight) for weight in jax.tree.leaves(params)]

    def update(updates: Any, state: Any, params: Any = None) -> Any:
        gradients, structure = jax.tree.flatten(updates)
        count, moments = state[0] + 1, state[1]
        covariances = jax.lax.cond(
            (count % OBSERVE_EVERY == 0) | (count < 16),
            lambda old: list(map(_observe, gradients, old)),
            lambda old: old,
            [m.covariances for m in moments],
        )
        moments = jax.lax.cond(
            (count % REFRESH_EVERY == 0) | ((count & (count - 1) == 0) & (count > 2)),
            lambda old: list(map(_refresh, old)),
            lambda old: old,
            [m._replace(covariances=c) for m, c in zip(moments, covariances, strict=True)],
        )
        steps, moved = [], []
        for gradient, m in zip(gradients, moments, strict=True):
            turned = _rotate(gradient, m.bases)
            mean = MEAN_DECAY * m.mean + (1 - MEAN_DECAY) * turned
            square = SQUARE_DECAY * m.square + (1 - SQUARE_DECAY) * turned**2
            scale = jnp.sqrt(square / (1 - SQUARE_DECAY**count)) + 1e-8
            steps.append(_rotate(mean / (1 - MEAN_DECAY**count) / scale, m.bases, back=True))
            moved.append(m._replace(mean=mean, square=square))
        return jax.tree.unflatten(structure, steps), (count, moved)

    return optax.GradientTransformation(init, update)
