"""Three ways to build an object, which the built-in spaces share."""

from collections.abc import Sequence
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from anabranch.arrays import Array

Cells = Int[Array, " cells"]
Index = Int[Array, ""]


class Counts:
    """Adds one to any counter. The action and the slot are the counter's position."""

    def __init__(self, counters: int, limit: int, least: int, most: int) -> None:
        self.counters, self.limit = counters, limit
        self.min_steps, self.max_steps = least, most

    def start(self) -> Cells:
        return np.zeros(self.counters, np.int32)

    def legal(self, state: Cells) -> Bool[Array, " cells"]:
        room = state < self.limit
        capped = self.max_steps < self.counters * self.limit
        return room & (state.sum() < self.max_steps) if capped else room

    def can_stop(self, state: Cells) -> Bool[Array, ""]:
        return state.sum() >= self.min_steps if self.min_steps else jnp.array(True)

    def step(self, state: Cells, action: Index) -> tuple[Cells, Index]:
        return state + (jnp.arange(self.counters) == action), action

    def incoming(self, state: Cells) -> Bool[Array, " cells"]:
        return state > 0

    def undo(self, state: Cells, slot: Index) -> tuple[Cells, Index]:
        return state - (jnp.arange(self.counters) == slot), slot

    def features(self, state: Cells) -> Float[Array, "cells counts"]:
        return jax.nn.one_hot(state, self.limit + 1)


class Assignments:
    """Gives a free cell (-1) a value. The action is (cell, value), and the slot is the cell."""

    def __init__(
        self,
        allowed: Bool[np.ndarray, "cells values"],
        least: int | None = None,
        most: int | None = None,
        order: Sequence[int] | None = None,
    ) -> None:
        self.allowed = allowed
        self.cells, self.values = allowed.shape
        self.min_steps = self.cells if least is None else least
        self.max_steps = self.cells if most is None else most
        self.turn = None if order is None else np.argsort(order).astype(np.int32)

    def start(self) -> Cells:
        return np.full(self.cells, -1, np.int32)

    def legal(self, state: Cells) -> Bool[Array, " actions"]:
        free = state < 0 if self.turn is None else self.turn == (state >= 0).sum()
        if self.max_steps < self.cells:
            free &= (state >= 0).sum() < self.max_steps
        return (free[:, None] & self.allowed).ravel()

    def can_stop(self, state: Cells) -> Bool[Array, ""]:
        return (state >= 0).sum() >= self.min_steps

    def step(self, state: Cells, action: Index) -> tuple[Cells, Index]:
        cell, value = jnp.divmod(action, self.values)
        child = jnp.where(jnp.arange(self.cells) == cell, value, state)
        return child, cell if self.turn is None else jnp.array(0)

    def incoming(self, state: Cells) -> Bool[Array, " slots"]:
        return state >= 0 if self.turn is None else (state >= 0).any(keepdims=True)

    def undo(self, state: Cells, slot: Index) -> tuple[Cells, Index]:
        cell = slot if self.turn is None else jnp.argmax(self.turn == (state >= 0).sum() - 1)
        parent = jnp.where(jnp.arange(self.cells) == cell, -1, state)
        return parent, cell * self.values + state[cell]

    def features(self, state: Cells) -> Float[Array, "cells values"]:
        return jax.nn.one_hot(state, self.values)


class Insertions:
    """Inserts a letter into a word padded with -1. The action is (place, letter); the slot, place.

    The places are the right end; the right and the left end; or every position.
    """

    def __init__(
        self, letters: int, least: int, most: int, order: Literal["left-to-right", "ends", "any"]
    ) -> None:
        self.letters, self.order = letters, order
        self.min_steps, self.max_steps = least, most
        self.places = {"left-to-right": 1, "ends": 2, "any": most}[order]

    def start(self) -> Cells:
        return np.full(self.max_steps, -1, np.int32)

    def legal(self, state: Cells) -> Bool[Array, " actions"]:
        length = (state >= 0).sum()
        places = (jnp.arange(self.places) <= length) & (length < self.max_steps)
        return jnp.repeat(places, self.letters)

    def can_stop(self, state: Cells) -> Bool[Array, ""]:
        return (state >= 0).sum() >= self.min_steps

    def _position(self, place: Index, end: Index) -> Index:
        return place if self.order == "any" else jnp.where(place == 0, end, 0)

    def step(self, state: Cells, action: Index) -> tuple[Cells, Index]:
        place, letter = jnp.divmod(action, self.letters)
        offset = jnp.arange(self.max_steps) - self._position(place, (state >= 0).sum())
        shifted = jnp.where(offset == 0, letter, jnp.roll(state, 1))
        return jnp.where(offset < 0, state, shifted), place

    def incoming(self, state: Cells) -> Bool[Array, " slots"]:
        return jnp.arange(self.places) < (state >= 0).sum()

    def undo(self, state: Cells, slot: Index) -> tuple[Cells, Index]:
        position = self._position(slot, (state >= 0).sum() - 1)
        parent = jnp.where(jnp.arange(self.max_steps) < position, state, jnp.append(state[1:], -1))
        return parent, slot * self.letters + state[position]

    def features(self, state: Cells) -> Float[Array, "cells letters"]:
        return jax.nn.one_hot(state + 1, self.letters + 1)
