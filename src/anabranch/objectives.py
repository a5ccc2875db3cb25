"""Training objectives. Each is a pure function of `Steps`, and gives a loss for each trajectory.

The mean of those is the batch's loss. The trainer sees which fields an objective reads, and
provides and trains just those.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import logsumexp, softmax
from jaxtyping import Bool, Float, Int

from anabranch.arrays import Array

PerState = Float[Array, "batch time"]
PerTrajectory = Float[Array, " batch"]


class Steps(NamedTuple):
    """Column t is a trajectory's state s_t and the action taken there. Padding is 0."""

    length: Int[Array, " batch"]  # states visited; the last one stops
    log_pf: PerState  # log P_F(s_t+1 | s_t), or of the stop
    log_pb: PerState  # log P_B(s_t | s_t+1); 0 for the stop
    log_flow: PerState  # log F(s_t)
    log_stop: PerState  # log P_F(stop | s_t)
    log_inflow: PerState  # log of the summed edge flows into s_t; reading it asks for edge flows
    state_log_reward: PerState  # log R(s_t); reading it scores every state
    log_reward: PerTrajectory  # for a reward of zero, the floor
    is_zero: Bool[Array, " batch"]
    log_z: PerTrajectory  # a learned number for each condition
    condition: Int[Array, " batch"]


Objective = Callable[[Steps], PerTrajectory]


def visited(steps: Steps) -> Bool[Array, "batch time"]:
    return jnp.arange(steps.log_pf.shape[1]) < steps.length[:, None]


def stops(steps: Steps) -> Bool[Array, "batch time"]:
    return jnp.arange(steps.log_pf.shape[1]) == steps.length[:, None] - 1


def penalty(excess: Array, is_zero: Array) -> Array:
    """The square of a flow's excess over its target. Under the floor of a zero, none."""
    return jnp.square(jnp.where(is_zero & (excess < 0), 0, excess))


def _per_edge(terms: PerState, counted: Bool[Array, "batch time"]) -> PerTrajectory:
    """Scaled so that the batch's loss is the mean over all that is counted."""
    return jnp.where(counted, terms, 0).sum(axis=1) * len(terms) / jnp.maximum(counted.sum(), 1)


def _edge_excess(steps: Steps, log_flow: PerState) -> PerState:
    onward = jnp.where(stops(steps), steps.log_reward[:, None], jnp.roll(log_flow, -1, axis=1))
    return (log_flow - onward) + (steps.log_pf - steps.log_pb)


def detailed_balance(steps: Steps) -> PerTrajectory:
    """F(s) P_F(s'|s) = F(s') P_B(s|s'), and F(x) P_F(stop|x) = R(x). Bengio et al. (2023)."""
    terms = penalty(_edge_excess(steps, steps.log_flow), stops(steps) & steps.is_zero[:, None])
    return _per_edge(terms, visited(steps))


def stopping_balance(steps: Steps) -> PerTrajectory:
    """Detailed balance where every state may stop, so that F(s) = R(s) / P_F(stop|s).

    Deleu et al. (2022).
    """
    excess = _edge_excess(steps, steps.state_log_reward - steps.log_stop)
    return _per_edge(jnp.square(excess), visited(steps) & ~stops(steps))


def flow_matching(steps: Steps) -> PerTrajectory:
    """The flow into a state is the flow out of it, and F(x, stop) = R(x). Bengio et al. (2021)."""
    inner = visited(steps).at[:, 0].set(False)
    stop_flow = jnp.where(stops(steps), steps.log_flow + steps.log_pf, 0).sum(axis=1)
    matching = _per_edge(jnp.square(steps.log_inflow - steps.log_flow), inner)
    return matching + penalty(stop_flow - steps.log_reward, steps.is_zero)


def log_weight(steps: Steps) -> PerTrajectory:
    """log R(x) P_B(trajectory | x) / P_F(trajectory): one trajectory's estimate of log Z."""
    return steps.log_reward + (steps.log_pb - steps.log_pf).sum(axis=1)


def trajectory_balance(steps: Steps) -> PerTrajectory:
    """Z P_F(trajectory) = R(x) P_B(trajectory | x). Malkin et al. (2022)."""
    return penalty(steps.log_z - log_weight(steps), steps.is_zero)


def log_z_variance(steps: Steps) -> PerTrajectory:
    """Trajectory balance with the batch's mean estimate in place of log Z. Zhang et al. (2023)."""
    estimates = log_weight(steps)
    peers = (steps.condition[:, None] == steps.condition) & ~steps.is_zero
    mean = jnp.where(peers, estimates, 0).sum(axis=1) / jnp.maximum(peers.sum(axis=1), 1)
    excess = jnp.where(peers.any(axis=1), jax.lax.stop_gradient(mean) - estimates, 0)
    return penalty(excess, steps.is_zero)


def subtrajectory_balance(steps: Steps, decay: float = 0.9) -> PerTrajectory:
    """Balance between each s_i and later s_j, or the reward, weighted by decay^(j - i).

    Madan et al. (2023). With c_t = log F(s_t) less the log-ratios before t, a pair's excess is
    c_i - c_j; so the weighted mean and variance of the earlier c stand in for all pairs.
    """
    time = steps.log_pf.shape[1]
    # Row j - 1 weighs the i before j, for j up to and including the reward.
    gaps = jnp.arange(1, time + 1)[:, None] - jnp.arange(time)
    log_pairs = jnp.where(gaps > 0, gaps * np.log(decay), -jnp.inf)
    earlier = softmax(log_pairs, axis=1)
    shares = softmax(logsumexp(log_pairs, axis=1)[None], axis=1, where=visited(steps))

    drift = -jnp.where(visited(steps), _edge_excess(steps, steps.log_flow), 0)
    after = jnp.cumsum(drift, axis=1)
    before = after - drift
    mean, square = jnp.matmul(jnp.stack([before, before**2]), earlier.T, precision="highest")
    inner = jnp.square(after - mean) + (square - mean**2)
    to_reward = penalty(before - after[:, -1:], steps.is_zero[:, None])
    last = (earlier[steps.length - 1] * to_reward).sum(axis=1, keepdims=True)
    return (shares * jnp.where(stops(steps), last, inner)).sum(axis=1)


OBJECTIVES: dict[str, Objective] = {
    "db": detailed_balance,
    "db-stop": stopping_balance,
    "subtb": subtrajectory_balance,
    "tb": trajectory_balance,
    "variance": log_z_variance,
    "fm": flow_matching,
}


def fields_read(objective: Objective) -> set[str]:
    """The fields of `Steps` that an objective touches."""
    read = set()

    class Watched(Steps):
        def __getattribute__(self, name: str) -> Any:
            read.add(name)
            return super().__getattribute__(name)

    def run() -> PerTrajectory:
        states, whole, number = jnp.zeros((2, 3)), jnp.zeros(2), jnp.ones(2, int)
        steps = Watched(number, *[states] * 6, whole, whole > 0, whole, number)  # type: ignore[call-arg]
        # A jitted function would rebuild the record, unwatched.
        return inspect.unwrap(objective)(steps)

    jax.eval_shape(run)
    return read & set(Steps._fields)
