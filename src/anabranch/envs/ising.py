"""Spins on a square lattice."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from anabranch.arrays import Array, namespace
from anabranch.envs.factor_graph import Order
from anabranch.envs.moves import Assignments, Cells
from anabranch.envs.rewards import JaxReward, RewardLike
from anabranch.envs.space import Space, parse, require_size
from anabranch.errors import require

Spins = Int[Array, "size size"]


class Ising(Space):
    """A `size` by `size` lattice of spins -1 and 1, set in any order or row by row.

    Unless `log_reward` is given, log R = coupling * (sum of s_i s_j over neighbours, each pair
    once) + field * (sum of s_i). An object is a list of rows, and so is a JAX reward's array.
    """

    def __init__(
        self,
        size: int = 4,
        log_reward: RewardLike | None = None,
        *,
        coupling: float = 0.3,
        field: float = 0.0,
        periodic: bool = True,
        order: Order = "any",
    ) -> None:
        require(size >= 1, "size must be at least 1")
        require(order in ("any", "fixed"), f"a lattice's order is any or fixed, not {order!r}")
        require_size(size**2, 2 * size**2)
        self.size, self.coupling, self.field = size, coupling, field
        # Around fewer than three sites, the wrap would repeat a pair.
        self.wraps = periodic and size > 2
        cells = size**2
        super().__init__(
            Assignments(np.ones((cells, 2), bool), order=None if order == "any" else range(cells)),
            JaxReward(self._log_weight) if log_reward is None else log_reward,
            size=size,
            coupling=coupling,
            field=field,
            periodic=periodic,
            order=order,
        )
        self.features = lambda state: self.as_array(state).reshape(cells, 1)
        if log_reward is None:
            self.energy = lambda state: -self._log_weight(self.as_array(state))

    def _log_weight(self, spins: Spins) -> Float[Array, ""]:
        padded = jnp.pad(spins, (0, 1), mode="wrap" if self.wraps else "constant")
        neighbours = padded[1:, :-1] + padded[:-1, 1:]
        return (spins * (self.coupling * neighbours + self.field)).sum()

    def as_array(self, state: Cells) -> Spins:
        """A spin not yet set is 0."""
        return namespace(state).where(state < 0, 0, 2 * state - 1).reshape(self.size, self.size)

    def readable(self, state: Cells) -> list[list[int]]:
        return self.as_array(state).tolist()

    def encode(self, obj: Any) -> Cells:
        return (np.ravel(parse(obj)) + 1) // 2
