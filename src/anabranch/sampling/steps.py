"""From trajectories to the per-state arrays that objectives read.

The network sees each visited state once: the states are packed into rows without padding.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from anabranch.arrays import Array, States, hashed, namespace, power_of_two
from anabranch.objectives import PerTrajectory, Steps
from anabranch.policies.model import Outputs
from anabranch.sampling.trajectories import Trajectories

# Repeats are sought in a compiled batch of at least this many places, if its states are this short.
LEAST_PLACES, MOST_ENTRIES = 1024, 16


class Packing(NamedTuple):
    """Places are positions in the flattened batch."""

    places: Int[Array, " rows"]  # of each row's state; spare rows repeat the first root
    rows: Int[Array, "batch time"]
    count: Int[Array, ""]  # of the rows that are needed

    def states(self, batch: Trajectories, size: int | None = None) -> States:
        """Without a size: on the host, one of a few; under compilation, the most."""
        if size is None and namespace(self.count) is np:
            # Each size is compiled for, which costs as much as many steps.
            size = max(power_of_two(self.count), power_of_two(self.rows.size) // 4)
        places = self.places[:size]
        if size and size > len(places):
            places = np.pad(places, (0, size - len(places)))
        return batch.states.reshape(-1, batch.states.shape[-1])[places]


def merges_repeats(batch: Trajectories) -> bool:
    is_worthwhile = batch.actions.size >= LEAST_PLACES and batch.states.shape[-1] <= MOST_ENTRIES
    return is_worthwhile and namespace(batch.length) is not np


def pack(batch: Trajectories, merged: bool = False) -> Packing:
    xp, (lanes, time) = namespace(batch.length), batch.actions.shape
    ends, place = xp.cumsum(batch.length), np.arange(lanes * time)
    starts, visited = ends - batch.length, np.arange(time) < batch.length[:, None]
    if merged:
        return _without_repeats(batch.states.reshape(len(place), -1), visited)
    options = {} if xp is np else {"method": "compare_all" if lanes <= 256 else "scan"}
    lane = xp.minimum(xp.searchsorted(ends, place, side="right", **options), lanes - 1)
    places = xp.where(place < ends[-1], lane * time + place - starts[lane], 0)
    return Packing(places, xp.where(visited, starts[:, None] + np.arange(time), 0), ends[-1])


def _without_repeats(states: States, visited: Bool[Array, "batch time"]) -> Packing:
    """One state of each bucket stands for its equals. The few that collide keep their own rows."""
    size, place = 4 * power_of_two(len(states)), jnp.arange(len(states))
    buckets = hashed(states, size)
    other = jnp.zeros(size, int).at[buckets].max(place * visited.ravel())[buckets]
    twin = jnp.where((states[other] == states).all(axis=1), other, place)
    is_kept = visited.ravel() & (twin == place)
    row = jnp.cumsum(is_kept) - 1
    places = jnp.zeros_like(place).at[jnp.where(is_kept, row, size)].set(place, mode="drop")
    return Packing(places, jnp.where(visited, row[twin].reshape(visited.shape), 0), row[-1] + 1)


def as_steps(
    out: Outputs, batch: Trajectories, rows: Int[Array, "batch time"], log_reward: PerTrajectory
) -> Steps:
    """The fields that come from the model; log Z, the floor and the rest are the learner's."""
    visited = jnp.arange(batch.actions.shape[1]) < batch.length[:, None]
    entered = out.masks.incoming.any(axis=1)[rows]
    columns = [
        out.log_pf[rows, batch.actions],
        jnp.where(entered, out.log_pb[rows, batch.slots], 0),
        out.log_flow[rows],
        out.log_pf[:, -1][rows],
        out.log_inflow[rows],
    ]
    log_pf, log_pb, log_flow, log_stop, log_inflow = (jnp.where(visited, c, 0) for c in columns)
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
