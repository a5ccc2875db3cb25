"""The batched form of an environment, which the rest of the library works on.

A state is a row of int32. An action or slot of STOP leaves a row as it is.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from anabranch.arrays import STOP, Array, States, namespace
from anabranch.envs.rewards import Reward

Indices = Int[Array, " n"]


class Shapes(NamedTuple):
    """What a policy takes and gives for one state."""

    features: tuple[int, ...]
    forward: int  # logits; the last is the stop
    backward: int  # logits

    @property
    def outputs(self) -> int:
        """The length of one vector of forward logits, backward logits and the log-flow."""
        return self.forward + self.backward + 1


class Masks(NamedTuple):
    legal: Bool[Array, "n actions+1"]  # the last column is the stop
    incoming: Bool[Array, "n slots"]


class Choice(NamedTuple):
    """A state in words."""

    prompt: str
    actions: tuple[str, ...]
    can_stop: bool


class Choices:
    """A language model's features. Compiled code sees None in their place."""

    def __init__(self, choices: Sequence[Choice], width: int) -> None:
        self.choices, self.width = choices, width


jax.tree_util.register_pytree_node(Choices, lambda _: ((), None), lambda *_: None)  # type: ignore[arg-type]


class View(NamedTuple):
    """All that a policy and a loss know of some states."""

    features: Float[Array, "n ..."]
    masks: Masks
    energy: Float[Array, " n"] | None = None
    condition: Indices | None = None
    # Where actions vary by state, each is scored by the sum of a few signed logits.
    action_codes: Int[Array, "n actions codes"] | None = None
    slot_codes: Int[Array, "n slots codes"] | None = None


class Graph(Protocol):
    compiled: bool  # whether `masks`, `view`, `step` and `undo` can be traced
    roots: States  # one for each condition
    shapes: Shapes
    min_steps: int
    max_steps: int
    depth: int  # of the longest path, as far as that is known
    has_energy: bool
    reward: Reward

    def masks(self, states: States) -> Masks: ...

    def view(self, states: States) -> View: ...

    def step(self, states: States, actions: Indices) -> tuple[States, Indices]: ...

    def undo(self, states: States, slots: Indices) -> tuple[States, Indices]: ...

    def readable(self, states: States) -> list[Any]: ...

    def encode(self, objects: Sequence[Any]) -> States: ...

    def reward_arguments(self, states: States) -> tuple[Any, ...]:
        """The reward's arguments, each for the whole batch: arrays for JAX, else lists."""

    def condition(self, states: States) -> Indices:
        return namespace(states).zeros(len(states), np.int32)

    def temper(self, states: States, values: Float[Array, " n"]) -> Float[Array, " n"]:
        """Divides log-rewards or energies by each state's own temperature."""
        return values

    def store(self, states: States) -> np.ndarray:
        """A form that means the same in another process."""
        return states.astype(np.int8) if np.abs(states).max(initial=0) < 128 else states

    def fetch(self, stored: np.ndarray) -> States:
        return stored.astype(np.int32)

    # A graph that holds its states in memory forgets those not in use.

    def is_crowded(self) -> bool:
        return False

    def mark(self) -> int:
        return 0

    def pin(self, states: States) -> None:
        """These are never forgotten."""
        return

    def retain(self, states: States, since: int = 0) -> None:
        """Forgets all others that were met after a mark."""
        return


def parents(graph: Graph, states: States, incoming: Bool[Array, "n slots"]) -> tuple[Array, Array]:
    """The parent and its action for every slot, in rows of n * slots; an empty slot has STOP."""
    xp = namespace(states, incoming)
    width = incoming.shape[1]
    slots = xp.where(xp.asarray(incoming), np.arange(width, dtype=np.int32), STOP)
    return graph.undo(xp.repeat(xp.asarray(states), width, axis=0), slots.ravel())
