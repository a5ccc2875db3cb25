"""The record that every source of trajectories returns."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxtyping import Bool, Int

from anabranch.arrays import STOP, Array, States, namespace


class Trajectories(NamedTuple):
    """Whole paths from a root. Past `length`, actions are STOP and the rest is arbitrary."""

    states: Int[Array, "batch time state"]
    actions: Int[Array, "batch time"]  # taken at each state; the last is STOP
    slots: Int[Array, "batch time"]  # by which each state was entered
    length: Int[Array, " batch"]  # states visited
    on_policy: Bool[Array, " batch"]  # drawn from the model's own forward policy

    @property
    def ends(self) -> States:
        return self.states[namespace(*self).arange(len(self.length)), self.length - 1]


def concatenate(parts: Sequence[Trajectories]) -> Trajectories:
    if len(parts) == 1:
        return parts[0]
    time = max(part.actions.shape[1] for part in parts)
    xp = namespace(*(array for part in parts for array in part))

    def padded(array: Array) -> Array:
        widths = [(0, time - n if axis == 1 else 0) for axis, n in enumerate(array.shape)]
        return xp.pad(array, widths, constant_values=STOP) if max(widths) != (0, 0) else array

    return Trajectories(*(xp.concatenate([padded(a) for a in f]) for f in zip(*parts, strict=True)))
