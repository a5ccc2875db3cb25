"""A GFlowNet that assigns variables in a fixed order. It learns what the guide's flows miss.

The general trainer holds every state of a trajectory, which is quadratic in the variables. Here a
trajectory is its last state.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float, Int
from scipy.special import softmax

from anabranch import objectives
from anabranch.arrays import Array
from anabranch.inference.guide import Guide
from anabranch.inference.particles import Tables, Values, Weights, assign, gains_along
from anabranch.training.optimizers import optimizer

WIDTH, BATCH = 32, 64
ROUND = 8  # steps that share one draw of assignments
OPTIMIZER = optimizer("adam", 1e-2, 100)
# Past this many steps, the matrix of all subtrajectories costs more than the network.
MAX_SUBTRAJECTORY = 1024


def zero_weights(steps: int = 0, values: int = 1) -> Weights:
    shapes = (steps, values, WIDTH), (steps, WIDTH), (steps, values + 1, WIDTH)
    return Weights(*(np.zeros(shape, np.float32) for shape in shapes))


def outputs(
    net: Weights, taken: Float[Array, "steps values batch"]
) -> Float[Array, "steps values+1 batch"]:
    """What `particles.assign` computes a step at a time, in a form that has gradients."""
    embedded = jnp.einsum("tkb,tkh->tbh", taken, net.embedding)
    _, hidden = jax.lax.scan(lambda total, row: (total + row, total), 0 * embedded[0], embedded)
    return jnp.einsum("tbh,tkh->tkb", jax.nn.relu(hidden + net.bias[:, None]), net.heads)


def _loss(
    net: Weights, values: Int[Array, "steps batch"], gains: Float[Array, "steps values batch"]
) -> Float[Array, ""]:
    taken = values[:, None] == jnp.arange(gains.shape[1])[:, None]
    out = outputs(net, jnp.float32(taken))
    # Flows are relative to the guide's, whose change therefore leaves each step's log P_F.
    excess = jnp.where(taken, jax.nn.log_softmax(gains + out[:, :-1], axis=1) - gains, 0).sum(1)
    # Centring each step stands in for a learned constant.
    log_pf, log_flow = ((x - x.mean(axis=1, keepdims=True)).T for x in (excess, out[:, -1]))
    none, zero, length = jnp.zeros_like(log_pf), jnp.zeros(BATCH), jnp.full(BATCH, len(values))
    steps = objectives.Steps(
        length, log_pf, none, log_flow, none, none, none, zero, zero > 0, zero, zero
    )
    if len(values) > MAX_SUBTRAJECTORY:
        return objectives.detailed_balance(steps).mean()
    return objectives.subtrajectory_balance(steps).mean()


@jax.jit
def _update(net: Weights, state: Any, values: Array, gains: Array) -> tuple[Weights, Any]:
    changes, state = OPTIMIZER.update(jax.grad(_loss)(net, values, gains), state)
    return optax.apply_updates(net, changes), state


class Learner:
    """Half of a batch is on-policy, a quarter resampled, and a quarter from `replayed`."""

    def __init__(self, guide: Guide, replayed: Values, rng: np.random.Generator) -> None:
        self.tables, self.order = guide.tables, guide.order[: guide.inexact]
        self.replayed, self.rng, self.steps = replayed, rng, 0
        net = zero_weights(guide.inexact, self.tables.sizes[self.order].max())
        net.embedding[:] = rng.normal(0, 0.3, net.embedding.shape)
        net.embedding[:] -= net.embedding.mean(axis=1, keepdims=True)
        self._net = self.average = net
        self._state = OPTIMIZER.init(net)

    def train(self, beta: float) -> None:
        """Takes a round of steps toward R^beta."""
        tables, quarter = self.tables, BATCH * ROUND // 4
        if beta < 1:
            tables = tables._replace(entries=tables.entries * np.float32(beta))
        own = [self._draw(tables, quarter, least) for least in (0.0, 0.0, 0.5)]
        picks = self.rng.permutation(self.replayed.shape[1])[:quarter]
        found = np.hstack([*own, self.replayed[:, picks]])
        self.steps += ROUND
        if not found.size:
            return
        for lanes in np.resize(self.rng.permutation(found.shape[1]), (ROUND, BATCH)):
            values = found.take(lanes, axis=1)
            gains = gains_along(tables, self.order, values, self.average.embedding.shape[1])
            self._net, self._state = _update(self._net, self._state, values[self.order], gains)
        share = min(1, 8 * ROUND / self.steps)
        self.average = jax.tree.map(
            lambda mean, now: mean + share * (np.asarray(now) - mean), self.average, self._net
        )

    def _draw(self, tables: Tables, count: int, least: float) -> Values:
        net = Weights(*map(np.array, self._net))
        values, log_weights = assign(tables, self.order, net, count, least, self.rng)
        if least and log_weights.max() > -np.inf:
            return values[:, self.rng.choice(count, count, p=softmax(log_weights))]
        return values[:, log_weights > -np.inf]
