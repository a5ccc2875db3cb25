"""Walking forward from a root, or back from an object.

One pure function chooses each move. A compiled loop drives it if the environment and the policy
are JAX, and a host loop if not; both give the same record.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, PRNGKeyArray

from anabranch.arrays import STOP, Array, States, namespace, numpy_rng, power_of_two
from anabranch.errors import BrokenEnvironment
from anabranch.graphs.base import Indices
from anabranch.policies.model import Model, Outputs, Params
from anabranch.sampling.trajectories import Trajectories
from anabranch.search.guide import Guide, look_up

Uniforms = Float[Array, " n"]


class Steering(NamedTuple):
    """Departures from the forward policy; None is none."""

    epsilon: float | None = None  # the chance of a uniform action
    temperature: float | None = None  # divides the logits
    guide: Guide | None = None  # replaces the policy at the states that it holds
    guided: Bool[Array, " n"] | None = None  # the walks that follow the guide


def _weights(logits: Float[Array, "n k"], allowed: Bool[Array, "n k"]) -> Float[Array, "n k"]:
    logits = jnp.where(allowed, logits, -jnp.inf)
    return jnp.where(allowed, jnp.exp(logits - logits.max(axis=1, keepdims=True)), 0)


def _draw(weights: Float[Array, "n k"], allowed: Bool[Array, "n k"], uniform: Uniforms) -> Indices:
    """By the inverse distribution function. Whatever the weights are, only what is allowed."""
    sums, width = jnp.cumsum(weights, axis=1), weights.shape[1]
    passed = (sums > uniform[:, None] * sums[:, -1:]) & (weights > 0)
    rank = jnp.arange(width) + jnp.where(passed, 0, width)
    first = jnp.where(allowed, rank, 2 * width).min(axis=1)
    return jnp.where(first == 2 * width, STOP, first % width)


def _choose_action(out: Outputs, states: States, uniform: Uniforms, steer: Steering) -> Indices:
    logits, legal = out.forward_logits, out.masks.legal
    if steer.temperature is not None:
        logits = logits / steer.temperature
    if steer.guide is not None:
        found, searched = look_up(steer.guide, states, legal.shape[1])
        logits = jnp.where((found & steer.guided)[:, None], searched, logits)
    weights = _weights(logits, legal)
    if steer.epsilon is not None:
        even = legal * (weights.sum(axis=1) / legal.sum(axis=1))[:, None]
        weights = (1 - steer.epsilon) * weights + steer.epsilon * even
    action = _draw(weights, legal, uniform)
    return jnp.where(action == legal.shape[1] - 1, STOP, action)


def _choose_slot(out: Outputs, states: States, uniform: Uniforms, steer: None) -> Indices:
    return _draw(_weights(out.log_pb, out.masks.incoming), out.masks.incoming, uniform)


class Walker(NamedTuple):
    """What a source draws trajectories with."""

    model: Model
    params: Params

    def forward(
        self,
        key: PRNGKeyArray,
        count: int,
        *,
        epsilon: float = 0.0,
        temperature: float = 1.0,
        guide: Guide | None = None,
        guided: int = 0,
        starts: States | None = None,
    ) -> Trajectories:
        """The first `guided` walks follow the guide. Walks start at the roots unless told."""
        follows = np.arange(count) < (guided if guide is not None else 0)
        steer = Steering(epsilon or None, None if temperature == 1 else temperature, guide, follows)
        starts = self._roots(key, count) if starts is None else starts
        states, actions, slots = self._walk(key, starts, steer)
        xp = namespace(states)
        on_policy = ~follows & (epsilon == 0 and temperature == 1)
        length = 1 + (actions != STOP).sum(axis=1, dtype=np.int32)
        return Trajectories(states, actions, xp.roll(slots, 1, axis=1), length, on_policy)

    def backward(self, key: PRNGKeyArray, objects: States) -> Trajectories:
        """Paths that end at the objects, drawn from the backward policy."""
        states, slots, actions = self._walk(key, objects, None)
        xp = namespace(states)
        moves = (slots != STOP).sum(axis=1, dtype=np.int32)
        lanes, left = np.arange(len(objects))[:, None], moves[:, None] - np.arange(slots.shape[1])
        turned = xp.maximum(left, 0)
        actions = xp.where(left > 0, actions[lanes, turned - 1], STOP)
        off_policy = np.zeros(len(objects), bool)
        return Trajectories(states[lanes, turned], actions, slots[lanes, turned], moves + 1, off_policy)

    def evaluate(self, then: Callable[[Outputs], Any], states: States) -> Any:
        """`then` of the model's forward outputs. It is compiled once for each function."""
        return self.model.evaluate(then, self.params, states)

    def _roots(self, key: PRNGKeyArray, count: int) -> States:
        """Conditions take turns, two walks at a time so that each has a peer to compare with."""
        roots = self.model.graph.roots
        if len(roots) == 1:
            return np.repeat(roots, count, axis=0)
        first = jax.random.randint(jax.random.fold_in(key, 1), (), 0, len(roots))
        return namespace(first).asarray(roots)[(first + np.arange(count) // 2) % len(roots)]

    def _walk(self, key: PRNGKeyArray, starts: States, steer: Steering | None) -> tuple[Array, ...]:
        """The states, the choice at each, and that choice's name at the other end of its edge."""
        model, graph, backward = self.model, self.model.graph, steer is None
        choose, move = (_choose_slot, graph.undo) if backward else (_choose_action, graph.step)

        def advance(states: States, alive: Bool[Array, " n"], uniform: Uniforms) -> Array:
            choices = model.apply(choose, self.params, states, states, uniform, steer, backward=backward)
            xp = namespace(choices)
            choices = xp.where(alive, xp.asarray(choices), STOP)
            states, names = move(states, choices)
            return xp.column_stack([states, choices, names])

        drive = _compiled_loop if isinstance(key, jax.core.Tracer) else _host_loop
        moves = drive(advance, key, starts, graph.max_steps)
        xp = namespace(moves)
        states = xp.concatenate([starts[None], moves[:-1, :, :-2]])
        return states.swapaxes(0, 1), moves[..., -2].T, moves[..., -1].T


# The next states, the choices and their other names, with a last row that is all STOP.
Moves = Int[Array, "time n state+2"]


def _compiled_loop(advance: Callable[..., Array], key: Array, starts: States, most: int) -> Moves:
    uniforms = jax.random.uniform(key, (most + 1, len(starts)))

    def unfinished(carry: tuple[Any, ...]) -> Bool[Array, ""]:
        time, last, _ = carry
        return (time < most) & (last[:, -2] != STOP).any()

    def one_move(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        time, last, moves = carry
        last = advance(last[:, :-2], last[:, -2] != STOP, uniforms[time])
        return time + 1, last, jax.lax.dynamic_update_index_in_dim(moves, last, time, 0)

    first = jnp.pad(starts, ((0, 0), (0, 2)))
    empty = jnp.full((most + 1, *first.shape), STOP)
    return jax.lax.while_loop(unfinished, one_move, (0, first, empty))[2]


def _host_loop(advance: Callable[..., Array], key: Array, starts: States, most: int) -> Moves:
    rng, states, alive = numpy_rng(key), np.asarray(starts), np.ones(len(starts), bool)
    moves: list[np.ndarray] = []
    while alive.any():
        if len(moves) > most:
            raise BrokenEnvironment(f"no cycle, and no path over {most:,} steps, is allowed")
        moves.append(advance(states, alive, rng.random(len(states), np.float32)))
        states, alive = moves[-1][:, :-2], moves[-1][:, -2] != STOP
    time = min(max(power_of_two(len(moves)), 8), most + 1)
    return np.array(moves + moves[-1:] * (time - len(moves)))
