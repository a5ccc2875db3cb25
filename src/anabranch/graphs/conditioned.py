"""A graph with one root for each condition. The first column of a row is the condition."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from anabranch.arrays import Array, States, namespace
from anabranch.envs.conditional import Conditional
from anabranch.envs.rewards import JaxReward
from anabranch.errors import require
from anabranch.graphs.base import Graph, Indices, Masks, View


class ConditionedGraph(Graph):
    def __init__(self, inner: Graph, env: Conditional, conditions: Sequence[Any]) -> None:
        self.inner, self.env, self.conditions = inner, env, list(conditions)
        self.has_goals = env.log_reward is not None
        if env.log_reward is not None:
            inner.reward = env.log_reward
        require(
            not (self.has_goals and isinstance(inner.reward, JaxReward))
            or (inner.compiled and env.is_numeric),
            "a JAX reward needs a JAX environment, and goals that are numbers or vectors",
        )
        self.compiled, self.reward = inner.compiled, inner.reward
        self.min_steps, self.max_steps, self.depth = inner.min_steps, inner.max_steps, inner.depth
        self.has_energy = inner.has_energy and not self.has_goals
        self._features = env.features(conditions).astype(np.float32)
        *axes, last = inner.shapes.features
        self.shapes = inner.shapes._replace(features=(*axes, last + self._features.shape[1]))
        numbers = np.arange(len(conditions), dtype=np.int32)[:, None]
        self.roots = _join(numbers, np.repeat(inner.roots, len(conditions), axis=0))

    def masks(self, states: States) -> Masks:
        return self.inner.masks(states[:, 1:])

    def view(self, states: States) -> View:
        xp, view = namespace(states), self.inner.view(states[:, 1:])
        *axes, _ = view.features.shape
        extra = xp.asarray(self._features)[states[:, 0]].reshape(
            -1, *[1] * (len(axes) - 1), self._features.shape[1]
        )
        extra = xp.broadcast_to(extra, (*axes, extra.shape[-1]))
        return view._replace(
            features=xp.concatenate([view.features, extra], axis=-1),
            energy=self.temper(states, view.energy) if self.has_energy else None,
            condition=states[:, 0],
        )

    def step(self, states: States, actions: Indices) -> tuple[States, Indices]:
        children, slots = self.inner.step(states[:, 1:], actions)
        return _join(states, children), slots

    def undo(self, states: States, slots: Indices) -> tuple[States, Indices]:
        parents, actions = self.inner.undo(states[:, 1:], slots)
        return _join(states, parents), actions

    def readable(self, states: States) -> list[Any]:
        return self.inner.readable(states[:, 1:])

    def encode(self, objects: Sequence[Any]) -> States:
        """Under the first condition."""
        return _join(np.zeros((len(objects), 1), np.int32), self.inner.encode(objects))

    def reward_arguments(self, states: States) -> tuple[Any, ...]:
        arguments = self.inner.reward_arguments(states[:, 1:])
        if not self.has_goals:
            return arguments
        if isinstance(self.reward, JaxReward):
            return (*arguments, namespace(states).asarray(self.conditions)[states[:, 0]])
        return (*arguments, [self.conditions[i] for i in np.asarray(states)[:, 0].tolist()])

    def condition(self, states: States) -> Indices:
        return states[:, 0]

    def temper(self, states: States, values: Float[Array, " n"]) -> Float[Array, " n"]:
        if self.has_goals:
            return values
        return values / namespace(states).asarray(self.conditions, np.float32)[states[:, 0]]

    def store(self, states: States) -> np.ndarray:
        return _join(states, self.inner.store(states[:, 1:]))

    def fetch(self, stored: np.ndarray) -> States:
        return _join(stored, self.inner.fetch(stored[:, 1:]))

    def is_crowded(self) -> bool:
        return self.inner.is_crowded()

    def mark(self) -> int:
        return self.inner.mark()

    def pin(self, states: States) -> None:
        self.inner.pin(states[:, 1:])

    def retain(self, states: States, since: int = 0) -> None:
        self.inner.retain(states[:, 1:], since)


def _join(conditioned: States, inner: States) -> States:
    return namespace(conditioned, inner).concatenate([conditioned[:, :1], inner], axis=1)
