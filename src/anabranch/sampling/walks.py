"""Walking forward from a root, or back from an object.

One pure function chooses each move. A compiled loop drives it if the environment and the policy
are JAX, and a host loop if not; both give the same record.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int, PRNGKeyArray

from anabranch.arrays import STOP, Array, States, namespace, numpy_rng, power_of_two
from anabranch.errors import BrokenEnvironment
from anabranch.policies.model import Model, Params
from anabranch.sampling.choices import Steering, Uniforms, choose_action, choose_slot
from anabranch.sampling.trajectories import Trajectories
from anabranch.search.guide import Guide

# A compiled loop goes on with half of its lanes once the rest have ended, this many times.
HALVINGS = 2

Lanes = Bool[Array, " n"]
# For each lane: the next state, the choice that led there, and its name from the other end.
Move = Int[Array, "n state+2"]
# The last of them is all STOP.
Moves = Int[Array, "time n state+2"]
Advance = Callable[[Move, Uniforms, Lanes], Move]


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
        steer = Steering(epsilon or None, None if temperature == 1 else temperature, guide)
        starts = self._roots(key, count) if starts is None else starts
        states, actions, slots = self._walk(key, starts, follows, steer)
        xp = namespace(states)
        on_policy = ~follows & (epsilon == 0 and temperature == 1)
        length = 1 + (actions != STOP).sum(axis=1, dtype=np.int32)
        return Trajectories(states, actions, xp.roll(slots, 1, axis=1), length, on_policy)

    def backward(self, key: PRNGKeyArray, objects: States) -> Trajectories:
        """Paths that end at the objects, drawn from the backward policy."""
        neither = np.zeros(len(objects), bool)
        states, slots, actions = self._walk(key, objects, neither, None)
        xp = namespace(states)
        moves = (slots != STOP).sum(axis=1, dtype=np.int32)
        lanes, left = np.arange(len(objects))[:, None], moves[:, None] - np.arange(slots.shape[1])
        turned = xp.maximum(left, 0)
        actions = xp.where(left > 0, actions[lanes, turned - 1], STOP)
        return Trajectories(
            states[lanes, turned], actions, slots[lanes, turned], moves + 1, neither
        )

    def _roots(self, key: PRNGKeyArray, count: int) -> States:
        """Conditions take turns, two walks at a time so that each has a peer to compare with."""
        roots = self.model.graph.roots
        if len(roots) == 1:
            return np.repeat(roots, count, axis=0)
        first = jax.random.randint(jax.random.fold_in(key, 1), (), 0, len(roots))
        return namespace(first).asarray(roots)[(first + np.arange(count) // 2) % len(roots)]

    def _walk(
        self, key: PRNGKeyArray, starts: States, guided: Lanes, steer: Steering | None
    ) -> tuple[Array, ...]:
        """The states, the choice at each, and that choice's name at the other end of its edge."""
        model, graph, backward = self.model, self.model.graph, steer is None
        choose, move = (choose_slot, graph.undo) if backward else (choose_action, graph.step)

        def advance(last: Move, uniform: Uniforms, guided: Lanes) -> Move:
            states, xp = last[:, :-2], namespace(last)
            choices = model.apply(
                choose, self.params, states, states, uniform, guided, steer, backward=backward
            )
            choices = xp.where(_going(last), xp.asarray(choices), STOP)
            states, names = move(states, choices)
            return xp.column_stack([states, choices, names])

        xp = namespace(key)
        first = xp.pad(starts, ((0, 0), (0, 2)))
        if xp is np:
            moves = _host_loop(advance, key, first, guided, graph.max_steps, graph.depth)
        else:
            halvings = HALVINGS if graph.min_steps < graph.max_steps > 16 else 0
            moves = _compiled_loop(advance, key, first, guided, graph.max_steps, halvings)
        states = xp.concatenate([starts[None], moves[:-1, :, :-2]])
        return states.swapaxes(0, 1), moves[..., -2].T, moves[..., -1].T


def _going(move: Move) -> Lanes:
    return move[:, -2] != STOP


def _compiled_loop(
    advance: Advance, key: Array, last: Move, guided: Lanes, most: int, halvings: int
) -> Moves:
    uniforms = jax.random.uniform(key, (most + 1, len(last)))

    def run(time: Array, last: Move, guided: Lanes, halvings: int) -> Moves:
        lanes = len(last)
        half = lanes // 2 if halvings and lanes >= 8 else 0

        def unfinished(carry: tuple[Array, ...]) -> Bool[Array, ""]:
            return (carry[0] < most) & (_going(carry[1]).sum() > half)

        def one_move(carry: tuple[Array, ...]) -> tuple[Array, ...]:
            time, last, moves = carry
            last = advance(last, uniforms[time, :lanes], guided)
            return time + 1, last, jax.lax.dynamic_update_index_in_dim(moves, last, time, 0)

        empty = jnp.full((most + 1, *last.shape), STOP)
        time, last, moves = jax.lax.while_loop(unfinished, one_move, (time, last, empty))
        if not half:
            return moves
        place = jnp.cumsum(_going(last)) - 1
        kept = jnp.argsort(~_going(last))[:half]
        rest = run(time, last[kept], jnp.asarray(guided)[kept], halvings - 1)
        later = (jnp.arange(most + 1)[:, None] >= time) & _going(last)
        return jnp.where(later[..., None], rest[:, place], moves)

    # An unsigned index needs no test for counting from the end.
    return run(np.uint32(0), last, guided, halvings)


def _host_loop(
    advance: Advance, key: Array, last: Move, guided: Lanes, most: int, usual: int
) -> Moves:
    rng = numpy_rng(key)
    moves: list[Move] = []
    while _going(last).any():
        if len(moves) > most:
            raise BrokenEnvironment(f"no cycle, and no path over {most:,} steps, is allowed")
        last = advance(last, rng.random(len(last), np.float32), guided)
        moves.append(last)
    time = min(power_of_two(max(len(moves), usual + 1)), most + 1)
    return np.array(moves + [last] * (time - len(moves)))
