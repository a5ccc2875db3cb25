"""A JAX environment as a graph."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from anabranch.arrays import STOP, Array, States
from anabranch.envs.rewards import JaxReward, PythonReward, Reward, TableReward
from anabranch.envs.space import parse
from anabranch.errors import BrokenEnvironment, InputError, require
from anabranch.formats.code import describe_failure
from anabranch.formats.text import as_text
from anabranch.graphs.base import Graph, Indices, Masks, Shapes, View

Row = Int[Array, " state"]


def _digits(row: Row) -> Float[Array, "state 33"]:
    low, high = jax.nn.one_hot(row % 16, 16), jax.nn.one_hot(row // 16 % 16, 16)
    return jnp.concatenate([low, high, jnp.arcsinh(row / 256)[:, None]], axis=1)


class CompiledGraph(Graph):
    compiled = True

    def __init__(self, env: Any) -> None:
        for name in ("start", "legal", "step", "incoming", "undo", "log_reward", "max_steps"):
            require(hasattr(env, name), f"a JAX environment needs `{name}`")
        self.env = env
        self.min_steps, self.max_steps = getattr(env, "min_steps", 0), int(env.max_steps)
        self.depth = self.max_steps
        self.has_energy = hasattr(env, "energy")
        is_wrapped = isinstance(env.log_reward, JaxReward | PythonReward | TableReward)
        self.reward: Reward = env.log_reward if is_wrapped else JaxReward(env.log_reward)
        self._structure: Any
        leaves, self._structure = jax.tree.flatten(env.start())
        self._leaves = [np.asarray(leaf) for leaf in leaves]
        require(
            all(leaf.dtype.kind in "biu" for leaf in self._leaves),
            "a state must be made of integer or boolean arrays, so that equal states can be found",
        )
        self.roots = self._row(env.start(), np)[None]
        self._masks, self._view = _batched(self._one_masks), _batched(self._one_view)
        self._step, self._undo = _batched(self._mover(env.step)), _batched(self._mover(env.undo))
        traced = {"legal, can_stop or incoming": self.masks, "features or energy": self.view}
        for name, function in traced.items():
            view = trace(name, function, self.roots)
        trace("step", self.step, self.roots, self.roots[:, 0])
        trace("undo", self.undo, self.roots, self.roots[:, 0])
        self.shapes = Shapes(view.features.shape[1:], *(mask.shape[1] for mask in view.masks))

    def _row(self, state: Any, xp: Any = jnp) -> Row:
        leaves = self._structure.flatten_up_to(state)
        return xp.concatenate([xp.ravel(xp.asarray(leaf)).astype(np.int32) for leaf in leaves])

    def _state(self, rows: Int[Array, "*n state"]) -> Any:
        leaves, end = [], 0
        for leaf in self._leaves:
            piece, end = rows[..., end : (end + leaf.size)], end + leaf.size
            dtype = jax.dtypes.canonicalize_dtype(leaf.dtype)
            leaves.append(piece.reshape(rows.shape[:-1] + leaf.shape).astype(dtype))
        return jax.tree.unflatten(self._structure, leaves)

    def _one_masks(self, row: Row) -> Masks:
        state = self._state(row)
        legal = jnp.ravel(jnp.asarray(self.env.legal(state), bool))
        stop = self.env.can_stop(state) if hasattr(self.env, "can_stop") else ~legal.any()
        incoming = jnp.ravel(jnp.asarray(self.env.incoming(state), bool))
        return Masks(jnp.append(legal, jnp.asarray(stop, bool).reshape(1)), incoming)

    def _one_view(self, row: Row) -> View:
        env, state = self.env, self._state(row)
        features = env.features(state) if hasattr(env, "features") else _digits(row)
        energy = jnp.float32(env.energy(state)).reshape(()) if self.has_energy else None
        return View(jnp.atleast_1d(jnp.float32(features)), self._one_masks(row), energy)

    def _mover(self, move: Callable[..., Any]) -> Callable[..., Any]:
        def moved(row: Row, index: Int[Array, ""]) -> tuple[Row, Int[Array, ""]]:
            result = move(self._state(row), jnp.maximum(index, 0))
            if not (isinstance(result, tuple) and len(result) == 2):
                raise TypeError("step returns (child, slot), and undo returns (parent, action)")
            stays = index == STOP
            back = jnp.where(stays, STOP, jnp.asarray(result[1], jnp.int32).reshape(()))
            return jnp.where(stays, row, self._row(result[0]).reshape(row.shape)), back

        return moved

    def masks(self, states: States) -> Masks:
        return self._masks(states)

    def view(self, states: States) -> View:
        return self._view(states)

    def step(self, states: States, actions: Indices) -> tuple[States, Indices]:
        return self._step(states, actions)

    def undo(self, states: States, slots: Indices) -> tuple[States, Indices]:
        return self._undo(states, slots)

    def readable(self, states: States) -> list[Any]:
        show = getattr(self.env, "readable", lambda state: jax.tree.map(np.ndarray.tolist, state))
        batch = self._state(np.asarray(states))
        if isinstance(batch, np.ndarray) and batch.ndim > 1:
            return list(map(show, batch))
        return [show(jax.tree.map(lambda x, i=i: x[i, ...], batch)) for i in range(len(states))]

    def encode(self, objects: Sequence[Any]) -> States:
        require(
            hasattr(self.env, "encode") or not hasattr(self.env, "readable"),
            "give the environment an `encode` method, the inverse of its `readable`",
        )
        states = np.empty((len(objects), self.roots.shape[1]), np.int32)
        for i, obj in enumerate(objects):
            try:
                row = self._row(getattr(self.env, "encode", parse)(obj), np)
                states[i] = row.reshape(states[i].shape)
            except (ValueError, TypeError, OverflowError) as error:
                raise InputError(f"{as_text(obj)} is not in the space: {error}") from error
        return states

    def reward_arguments(self, states: States) -> tuple[Any, ...]:
        if not isinstance(self.reward, JaxReward):
            return (self.readable(states),)
        return (jax.vmap(getattr(self.env, "as_array", lambda state: state))(self._state(states)),)


def _batched(function: Callable[..., Any]) -> Callable[..., Any]:
    return jax.jit(jax.vmap(function), inline=True)


def trace(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """The shapes of a result, with a fault in the user's JAX code as a short message."""
    try:
        return jax.eval_shape(function, *arguments)
    except InputError:
        raise
    except Exception as error:
        cause = describe_failure(error).split("\n")[0]
        raise BrokenEnvironment(f"`{name}` cannot be traced by JAX: {cause}") from error
