"""An environment in JAX, so that whole training steps compile: ways to pay with coins."""

import jax
import jax.numpy as jnp

import anabranch as ab

COINS = jnp.array([1, 2, 5, 10])
PRICE = 30


class Purse:
    """A state counts the coins of each kind. Adding one is an action, and removing it a slot."""

    max_steps = PRICE

    def start(self):
        return jnp.zeros(len(COINS), int)

    def legal(self, counts):
        return counts @ COINS + COINS <= PRICE

    def step(self, counts, coin):
        return counts.at[coin].add(1), coin

    def incoming(self, counts):
        return counts > 0

    def undo(self, counts, coin):
        return counts.at[coin].add(-1), coin

    def log_reward(self, counts):
        return -0.5 * counts.sum()

    def features(self, counts):
        return jax.nn.one_hot(jnp.append(counts, counts @ COINS), PRICE + 1)


sampler = ab.train(Purse(), steps=600, seed=0)
print(sampler.sample(5).objects)
print(f"exact TV {sampler.result['tv']:.3f}")
