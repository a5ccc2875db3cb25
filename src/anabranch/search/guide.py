"""A search's policy as a table of fixed size, in which compiled walks look up their states."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from anabranch.arrays import Array, States, fit_actions, hashed, power_of_two


class Guide(NamedTuple):
    """Nodes sorted by bucket. A bucket's nodes lie in a window from its first."""

    first: Int[Array, " buckets"]
    states: Int[Array, "capacity state"]
    logits: Float[Array, "capacity actions+1"]
    window: Int[Array, " window"]  # 0, 1, ...


def build_guide(states: States, log_flow: Float[np.ndarray, "n actions+1"], capacity: int) -> Guide:
    """A node with no flow has no policy; its logits stay -inf."""
    count = 4 * power_of_two(capacity)
    buckets = hashed(states, count)
    sizes = np.bincount(buckets, minlength=count)
    order = np.zeros(capacity, np.int32)
    order[: len(states)] = np.argsort(buckets, kind="stable")
    top = log_flow.max(axis=1, keepdims=True)
    logits = (log_flow - np.where(top > -np.inf, top, 0)).astype(np.float32)
    # A fuller bucket than 8 is rare, and costs only another compilation.
    window = np.arange(max(power_of_two(sizes.max()), 8), dtype=np.int32)
    return Guide((np.cumsum(sizes) - sizes).astype(np.int32), states[order], logits[order], window)


def look_up(guide: Guide, states: States, width: int) -> tuple[Bool[Array, " n"], Array]:
    """Which states have a policy, and its logits. States are compared whole."""
    starts = guide.first[hashed(states, len(guide.first))]
    rows = jnp.minimum(starts[:, None] + guide.window, len(guide.states) - 1)
    equal = (guide.states[rows] == states[:, None]).all(axis=2)
    row = jnp.where(equal, rows, -1).max(axis=1)
    logits = fit_actions(guide.logits[row], width, -jnp.inf)
    return (row >= 0) & (logits > -jnp.inf).any(axis=1), logits
