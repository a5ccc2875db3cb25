"""The hypergrid of Bengio et al. (2021)."""

import math
from typing import Literal

import jax.numpy as jnp
from jax.scipy.stats import norm
from jaxtyping import Float, Int

from anabranch.arrays import Array
from anabranch.envs.moves import Counts
from anabranch.envs.rewards import JaxReward
from anabranch.envs.space import Space, require_size
from anabranch.errors import require

# The reward everywhere, and what the plateaus and the modes add to it.
LEVELS = {"sparse": (1e-4, 1.0, 3.0), "easy": (1e-3, 0.5, 2.0), "deceptive": (1e-5, 0.1, 2.0)}


class Hypergrid(Space):
    """Walks from the origin of a grid of `size`^`dims` points, and may stop at any of them."""

    def __init__(
        self,
        dims: int = 4,
        size: int = 20,
        reward: Literal["sparse", "easy", "deceptive", "cosine"] = "sparse",
    ) -> None:
        require(dims >= 1 and size >= 1, "a hypergrid's dims and size must be at least 1")
        require(
            reward in (*LEVELS, "cosine"),
            f"a hypergrid's reward is sparse, easy, deceptive or cosine, not {reward!r}",
        )
        require_size(dims * size, dims * size)
        self.size, self.reward = size, reward
        moves = Counts(dims, size - 1, 0, dims * (size - 1))
        super().__init__(moves, JaxReward(self._log_reward), dims=dims, size=size, reward=reward)
        if reward in LEVELS:
            self.mode_threshold = math.log(0.99 * LEVELS[reward][2])

    def _log_reward(self, point: Int[Array, " dims"]) -> Float[Array, ""]:
        # |x/(size-1) - 1/2| is distance/span. Floats would put points on the wrong side of a band.
        distance, span = jnp.abs(2 * point - (self.size - 1)), 2 * (self.size - 1)
        if self.reward == "cosine":
            a = distance / max(span, 1)
            return jnp.log(0.1 + 0.5 * jnp.prod((jnp.cos(50 * a) + 1) * norm.pdf(5 * a)))
        mode = jnp.all((10 * distance > 3 * span) & (10 * distance < 4 * span))
        if self.reward == "deceptive":
            plateau = jnp.any(10 * distance <= span)
        else:
            plateau = jnp.all(4 * distance > span)
        base, plateau_height, mode_height = LEVELS[self.reward]
        return jnp.log(base + plateau_height * plateau + mode_height * mode)
