"""From trajectories to the per-state arrays that objectives read.

The network sees each visited state once: the states are packed into rows without padding.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from anabranch.arrays import Array, States, namespace, power_of_two
from anabranch.objectives import PerTrajectory, Steps
from anabranch.policies.model import Outputs, pick
from anabranch.sampling.trajectories import Trajectories


def row_count(batch: Trajectories) -> int:
    """Rows enough for the batch: on the host, one of a few sizes; under compilation, the most."""
    if namespace(batch.length) is not np:
        return batch.actions.size
    # Each size is compiled for, which costs as much as many steps.
    return max(power_of_two(batch.length.sum()), power_of_two(batch.actions.size) // 4)


def packed_rows(batch: Trajectories, size: int) -> Int[Array, " size"]:
    """Where each visited state lies in the flattened batch; spare rows repeat the first root."""
    xp, time = namespace(batch.length), batch.actions.shape[1]
    ends, row = xp.cumsum(batch.length), np.arange(size)
    options = {} if xp is np else {"method": "compare_all" if len(ends) <= 256 else "scan"}
    lane = xp.minimum(xp.searchsorted(ends, row, side="right", **options), len(ends) - 1)
    return xp.where(row < ends[-1], lane * time + row - (ends - batch.length)[lane], 0)


def packed_states(batch: Trajectories, rows: Int[Array, " size"]) -> States:
    return batch.states.reshape(-1, batch.states.shape[-1])[rows]


def as_steps(
    out: Outputs, batch: Trajectories, rows: Int[Array, " size"], log_reward: PerTrajectory
) -> Steps:
    """The fields that come from the model; log Z, the floor and the rest are the learner's."""
    entered = out.masks.incoming.any(axis=1)
    columns = [
        pick(out.log_pf, batch.actions.ravel()[rows]),
        jnp.where(entered, pick(out.log_pb, batch.slots.ravel()[rows]), 0),
        out.log_flow,
        out.log_pf[:, -1],
        out.log_inflow,
    ]
    time = jnp.arange(batch.actions.shape[1])
    visited = time < batch.length[:, None]
    places = jnp.where(visited, (jnp.cumsum(batch.length) - batch.length)[:, None] + time, 0)
    log_pf, log_pb, log_flow, log_stop, log_inflow = (
        jnp.where(visited, column[places], 0) for column in columns
    )
    return Steps(
        length=batch.length,
        log_pf=log_pf,
        log_pb=jnp.roll(log_pb, -1, axis=1),
        log_flow=log_flow,
        log_stop=log_stop,
        log_inflow=log_inflow,
        state_log_reward=jnp.zeros_like(log_pf),
        log_reward=log_reward,
        is_zero=log_reward == -jnp.inf,
        log_z=jnp.zeros_like(log_reward),
        condition=jnp.zeros_like(batch.length),
    )
