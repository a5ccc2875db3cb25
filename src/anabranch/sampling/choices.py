"""Choosing one move for each walk, from the model's outputs and one uniform number."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Bool, Float

from anabranch.arrays import STOP, Array, States
from anabranch.graphs.base import Indices
from anabranch.policies.model import Outputs
from anabranch.search.guide import Guide, look_up

Uniforms = Float[Array, " n"]
Weights = Float[Array, "n k"]
# Wider rows are drawn from in two stages, because a running sum is slow on a CPU.
GROUP = 16


class Steering(NamedTuple):
    """Departures from the forward policy; None is none."""

    epsilon: float | None = None  # the chance of a uniform action
    temperature: float | None = None  # divides the logits
    guide: Guide | None = None  # replaces the policy at the states that it holds


def _weights(logits: Float[Array, "n k"], allowed: Bool[Array, "n k"]) -> Weights:
    """Zero exactly where not allowed, even if the logits are NaN."""
    logits = jnp.where(allowed, logits, -jnp.inf)
    weights = jnp.exp(logits - logits.max(axis=1, keepdims=True))
    return jnp.where(allowed, jnp.fmax(weights, 1e-30), 0)


def _draw(weights: Weights, target: Float[Array, " n"]) -> tuple[Indices, Float[Array, " n"]]:
    """The last column with weight whose predecessors sum to at most the target, and the rest."""
    rows, width = weights.shape
    if width > GROUP:
        groups = jnp.pad(weights, ((0, 0), (0, -width % GROUP))).reshape(rows, -1, GROUP)
        group, rest = _draw(groups.sum(axis=2), target)
        column, rest = _draw(groups[jnp.arange(rows), jnp.maximum(group, 0)], rest)
        return jnp.where(group == STOP, STOP, group * GROUP + column), rest
    column, rest = jnp.full(rows, STOP), target
    for k in range(width):
        reached = (target >= 0) & (weights[:, k] > 0)
        column, rest = jnp.where(reached, k, column), jnp.where(reached, target, rest)
        target = target - weights[:, k]
    return column, rest


def _target(uniform: Uniforms, total: Float[Array, " n"]) -> Float[Array, " n"]:
    """XLA repeats a draw's arithmetic for each use. Without the minimum, some copies would fuse
    this product with the next subtraction, round otherwise, and so name another group.
    """
    return jnp.minimum(uniform * total, total)


def choose_action(
    out: Outputs, states: States, uniform: Uniforms, guided: Bool[Array, " n"], steer: Steering
) -> Indices:
    logits, legal = out.forward_logits, out.masks.legal
    if steer.temperature is not None:
        logits = logits / steer.temperature
    if steer.guide is not None:
        found, searched = look_up(steer.guide, states, legal.shape[1])
        logits = jnp.where((found & guided)[:, None], searched, logits)
    weights = _weights(logits, legal)
    total = weights.sum(axis=1)
    if steer.epsilon is not None:
        even = legal * (total / legal.sum(axis=1))[:, None]
        weights = (1 - steer.epsilon) * weights + steer.epsilon * even
    action, _ = _draw(weights, _target(uniform, total))
    return jnp.where(action == legal.shape[1] - 1, STOP, action)


def choose_slot(
    out: Outputs, states: States, uniform: Uniforms, guided: Bool[Array, " n"], steer: None
) -> Indices:
    weights = _weights(out.backward_logits, out.masks.incoming)
    return _draw(weights, _target(uniform, weights.sum(axis=1)))[0]
