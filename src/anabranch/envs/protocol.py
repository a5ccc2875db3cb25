"""What an environment provides. The library does all batching; true means allowed."""

from collections.abc import Hashable, Iterable
from typing import Any, Protocol

from jaxtyping import Bool, Float, Int

from anabranch.arrays import Array

# Integer or boolean arrays of a fixed shape, or a pytree of them.
State = Any


class Environment(Protocol):
    """A DAG given by pure JAX functions of one state.

    An edge leaves its parent by an *action* and enters its child by a *slot*, so two edges may
    join the same states. These methods are optional:

    - `can_stop(state) -> bool`: whether the state is an object. Default: no action is legal.
    - `features(state) -> float array`: the policy's input. Default: one-hot digits.
    - `energy(state) -> float`: a finite intermediate energy, for forward-looking training.
    - `readable(state) -> object`, on NumPy arrays. Default: nested lists.
    - `encode(object) -> state`: the inverse of `readable`, for `log_prob`.
    """

    max_steps: int  # actions on the longest path, not counting the stop

    def start(self) -> State: ...

    def legal(self, state: State) -> Bool[Array, " actions"]: ...

    def step(self, state: State, action: Int[Array, ""]) -> tuple[State, Int[Array, ""]]:
        """The child, and the slot by which the edge enters it."""

    def incoming(self, state: State) -> Bool[Array, " slots"]:
        """The slots that hold an edge from a parent that the start can reach."""

    def undo(self, state: State, slot: Int[Array, ""]) -> tuple[State, Int[Array, ""]]:
        """The parent, and the action by which the edge leaves it."""

    def log_reward(self, state: State) -> Float[Array, ""]:
        """Minus infinity is a reward of zero."""


class PythonEnvironment(Protocol):
    """A DAG given in plain Python, with any hashable states and actions.

    Sampling cannot prove that no two paths meet, so give one of these unless the graph is small
    enough to list:

    - `parents(state)`: every `(parent, action)` that leads to the state;
    - `is_tree = True`: your word that one path leads to each state.

    `can_stop`, `features` (a list of numbers), `energy`, `readable` and `encode` are optional, as
    in `Environment`.
    """

    def start(self) -> Hashable: ...

    def actions(self, state: Any) -> Iterable[Hashable]: ...

    def step(self, state: Any, action: Any) -> Hashable: ...

    def log_reward(self, state: Any) -> float: ...
