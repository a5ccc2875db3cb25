"""Several seeds of one setting, whose steps are one compiled program."""

from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from anabranch.errors import require
from anabranch.training.trainer import WIDE_VECTORS, Trainer


def require_alike(trainers: Sequence[Trainer]) -> None:
    require(
        trainers[0].is_fused and trainers[0].config.devices == 1,
        "seeds train at once on one device, with a JAX environment, policy and reward and no "
        "budget of calls; use `sweep` for other runs",
    )
    networks = (trainer.model.network for trainer in trainers)
    fixed = [eqx.filter(n.module(n.weights), _is_fixed) for n in networks]
    require(eqx.tree_equal(*fixed), "the policy's untrained arrays differ by seed; use `sweep`")


def _is_fixed(leaf: Any) -> bool:
    return eqx.is_array(leaf) and not eqx.is_inexact_array(leaf)


class Team:
    def __init__(self, trainers: Sequence[Trainer]) -> None:
        self.trainers = trainers
        self._block = jax.jit(self._steps, compiler_options=WIDE_VECTORS)

    def warm_up(self) -> None:
        if len(self.trainers) == 1:
            self.trainers[0].warm_up()
        else:
            self.advance(self.trainers, 0)

    def advance(self, going: Sequence[Trainer], most: int) -> None:
        if len(self.trainers) == 1:
            going[0].advance(most)
            return
        planned = {trainer: trainer.plans() for trainer in going}
        count = min(most, *(lasting for _, lasting in planned.values()))
        groups: dict[str, list[Trainer]] = {}
        # A search's table has one of a few sizes.
        for trainer, (plans, _) in planned.items():
            groups.setdefault(str(jax.tree.map(np.shape, plans)), []).append(trainer)
        for group in groups.values():
            # Stand-ins for the seeds that have stopped save compiling again.
            full = group + group[:1] * (len(self.trainers) - len(group))
            inputs = [(trainer.state, planned[trainer][0], trainer.key) for trainer in full]
            results = jax.block_until_ready(self._block(inputs, np.int32(count)))
            for trainer, (state, record) in zip(group, results, strict=False) if count else ():
                trainer.take(state, record, count)

    def _steps(self, inputs: list[Any], count: Any) -> list[Any]:
        """Step counts are the same for all. Were they batched, both sides of a `cond` would run."""
        state = inputs[0][0]
        axes = jax.tree.map(lambda x: None if x.ndim == 0 and x.dtype == np.int32 else 0, state)

        def each(function: Any, axes: Any, *trees: Any) -> Any:
            return jax.tree.map(function, axes, *trees, is_leaf=lambda axis: axis is None)

        states = each(
            lambda a, *x: x[0] if a is None else jnp.stack(x), axes, *(i[0] for i in inputs)
        )
        plans, keys = jax.tree.map(lambda *x: jnp.stack(x), *(own[1:] for own in inputs))
        steps = jax.vmap(self.trainers[0].fused_steps, (axes, 0, 0, None), (axes, 0))
        states, records = steps(states, plans, keys, count)
        return [
            (
                each(lambda a, x, i=i: x if a is None else x[i], axes, states),
                jax.tree.map(lambda x, i=i: x[i], records),
            )
            for i in range(len(inputs))
        ]
