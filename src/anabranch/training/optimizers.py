"""Optimisers. No schedule depends on the budget, so a longer run begins as a shorter one does."""

from typing import Any

import jax.numpy as jnp
import optax

from anabranch.training.config import Config


def optimizer(config: Any) -> optax.GradientTransformation:
    def rate(step):
        if not config.decay_steps:
            return config.learning_rate
        return config.learning_rate / jnp.sqrt(1 + step / config.decay_steps)

    return optax.adam(rate)
