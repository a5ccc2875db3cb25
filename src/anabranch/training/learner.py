"""One update: trajectories and their rewards in, new parameters out."""

from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float, Int

from anabranch import objectives
from anabranch.arrays import Array, namespace
from anabranch.objectives import Objective, PerState, PerTrajectory, Steps
from anabranch.policies.model import Inputs, Model, Params
from anabranch.sampling.steps import Packing, as_steps, merges_repeats, pack
from anabranch.sampling.trajectories import Trajectories

# All objects with no reward together keep at most about e^-this of the best one's mass.
FLOOR_MARGIN = 8.0
LOG_Z_RATE = 0.1
# The average covers about the last 1/this of the run.
AVERAGE_WINDOW = 16
# A compiled step packs its states into the least of these shares of the padded batch.
PACKED_SHARES = (0.7, 0.57, 0.45, 0.3, 0.15, 0.04)
# In rows. Each size takes about half a second to compile.
MIN_SAVING = 100


class LearnerState(NamedTuple):
    params: Params
    average: Params | None
    optimizer: Any
    best: Float[Array, " conditions"]  # the highest log-reward so far
    step: Int[Array, ""]


class Scores(NamedTuple):
    log_reward: PerTrajectory
    state_log_reward: PerState | None = None  # if the objective reads it


class Stats(NamedTuple):
    loss: PerTrajectory
    log_weight: PerTrajectory  # each trajectory's estimate of log Z; -inf for no reward


class Learner:
    def __init__(
        self,
        model: Model,
        objective: Objective,
        optimizer: optax.GradientTransformation,
        *,
        log_size: float,
        side_flow: bool,
        center: bool,
        average: bool,
    ) -> None:
        """`side_flow` trains the flow head, for a search, beside an objective that has none."""
        self.model, self.center, self.average = model, center, average
        self.floor_depth = log_size + FLOOR_MARGIN
        self.reads = objectives.fields_read(objective)
        self.side_flow = side_flow and "log_flow" not in self.reads
        own, self._objective_rest = eqx.partition(objective, eqx.is_inexact_array)
        self._own, self._own_structure = jax.tree.flatten(own)
        self._optimizers = optimizer, optax.adam(LOG_Z_RATE)
        self._differentiate = jax.jit(jax.grad(self._loss, has_aux=True), inline=True)
        # Traced once for all packed sizes.
        self._judge = jax.jit(self._loss_of)
        self._finish = jax.jit(self._apply, inline=True)

    def init(self) -> LearnerState:
        zeros = np.zeros(len(self.model.graph.roots), np.float32)

        def state(params: Params) -> LearnerState:
            moments = [o.init(p) for o, p in zip(self._optimizers, _trained(params), strict=True)]
            average = params if self.average else None
            return LearnerState(params, average, moments, zeros - jnp.inf, jnp.int32(0))

        return jax.jit(state)(Params(self.model.network.weights, zeros, self._own, zeros))

    def update(
        self, state: LearnerState, batch: Trajectories, scores: Scores
    ) -> tuple[LearnerState, Stats]:
        gradient, (stats, fitted, best) = self.gradient(state, batch, scores)
        return self._finish(state, gradient, fitted, best), stats

    def gradient(self, state: LearnerState, batch: Trajectories, scores: Scores) -> tuple[Any, Any]:
        (lanes, time), is_merged = batch.actions.shape, merges_repeats(batch)
        packing = pack(batch, is_merged)
        if namespace(state.step) is np:
            return self._packed_gradient(None, state, batch, packing, scores)
        sizes = [lanes * time]
        least = lanes * (self.model.graph.min_steps + 1) // (4 if is_merged else 1)
        for share in PACKED_SHARES:
            if least <= (size := round(share * lanes * time)) <= sizes[0] - MIN_SAVING:
                sizes.insert(0, size)
        return jax.lax.switch(
            _greatest((packing.count > np.array(sizes)).sum()),
            [partial(self._packed_gradient, size) for size in sizes],
            state._replace(average=None, optimizer=None),
            batch,
            packing,
            scores,
        )

    def _packed_gradient(
        self,
        size: int | None,
        state: LearnerState,
        batch: Trajectories,
        packing: Packing,
        scores: Scores,
    ) -> tuple[Params, Any]:
        network, weights, rows = self.model.network, state.params.weights, packing.rows
        inputs = self.model.inputs(packing.states(batch, size))
        bound = state.params._replace(weights=network.bind(weights, inputs.features, state.step))
        condition = self.model.graph.condition(batch.states[:, 0])
        gradient, extras = self._differentiate(
            bound, state.best, inputs, batch, rows, scores, condition
        )
        pulled = network.pull_back(weights, inputs.features, gradient.weights, state.step)
        return gradient._replace(weights=pulled), extras

    def _loss(
        self,
        params: Params,
        best: Float[Array, " conditions"],
        inputs: Inputs,
        batch: Trajectories,
        rows: Int[Array, "batch time"],
        scores: Scores,
        condition: Int[Array, " batch"],
    ) -> tuple[Float[Array, ""], Any]:
        out = self.model.outputs(params, inputs)
        steps = as_steps(out, batch, rows, scores.log_reward)._replace(condition=condition)
        return self._judge(params._replace(weights=None), best, steps, scores)

    def _loss_of(
        self, params: Params, best: Float[Array, " conditions"], steps: Steps, scores: Scores
    ) -> tuple[Float[Array, ""], Any]:
        condition = steps.condition
        log_weight = jax.lax.stop_gradient(objectives.log_weight(steps))
        members = condition == jnp.arange(len(best))[:, None]
        new_best = jnp.maximum(best, jnp.where(members, scores.log_reward, -jnp.inf).max(axis=1))
        offset_change = log_z_change = jnp.zeros_like(best)
        if self.center:
            # The first rewards of each condition set its scale, before any gradient sees them.
            is_first = (best == -jnp.inf) & (new_best > -jnp.inf)
            rewarded = members & ~steps.is_zero
            end_flow = jnp.where(objectives.stops(steps), steps.log_flow, 0).sum(axis=1)
            gaps = jax.lax.stop_gradient(
                [scores.log_reward - end_flow, log_weight - params.log_z[condition]]
            )
            offset_change, log_z_change = (
                jnp.where(is_first, jnp.where(rewarded, gap, -jnp.inf).max(axis=1), 0)
                for gap in gaps
            )
        moved = jnp.where(objectives.visited(steps), offset_change[condition, None], 0)
        floor = (jnp.where(new_best > -jnp.inf, new_best, 0) - self.floor_depth)[condition]
        steps = steps._replace(
            log_flow=steps.log_flow + moved,
            log_inflow=steps.log_inflow + moved,
            log_reward=jnp.where(steps.is_zero, floor, steps.log_reward),
            log_z=(params.log_z + log_z_change)[condition],
        )
        if scores.state_log_reward is not None:
            rewards = scores.state_log_reward
            steps = steps._replace(
                state_log_reward=jnp.where(rewards == -jnp.inf, floor[:, None], rewards)
            )
        objective = eqx.combine(
            jax.tree.unflatten(self._own_structure, params.objective), self._objective_rest
        )
        losses = jnp.broadcast_to(objective(steps), condition.shape)
        total = losses.mean() + self._side_loss(steps).mean()
        return total, (Stats(losses, log_weight), (offset_change, log_z_change), new_best)

    def _side_loss(self, steps: Steps) -> PerTrajectory:
        """Trains what the objective leaves out, without touching the policies' outputs."""
        frozen = jax.lax.stop_gradient(steps)
        loss = jnp.zeros(())
        if not self.reads & {"log_flow", "log_z"}:
            loss += objectives.trajectory_balance(frozen._replace(log_z=steps.log_z))
        if self.side_flow:
            loss += objectives.subtrajectory_balance(frozen._replace(log_flow=steps.log_flow))
        return loss

    def _apply(
        self, state: LearnerState, gradient: Params, changes: Any, best: Array
    ) -> LearnerState:
        def recentred(params: Params) -> Params:
            offset, log_z = changes
            return params._replace(
                flow_offset=params.flow_offset + offset, log_z=params.log_z + log_z
            )

        params = recentred(state.params)
        parts = zip(
            self._optimizers, _trained(gradient), state.optimizer, _trained(params), strict=True
        )
        updates, moments = zip(*(o.update(g, m, p) for o, g, m, p in parts), strict=True)
        (weights, own), log_z = optax.apply_updates(_trained(params), updates)
        params = params._replace(weights=weights, objective=own, log_z=log_z)
        average = None
        if state.average is not None:
            share = AVERAGE_WINDOW / (state.step + AVERAGE_WINDOW)
            average = jax.tree.map(
                lambda a, p: a + share * (p - a), recentred(state.average), params
            )
        return LearnerState(params, average, list(moments), best, state.step + 1)


@jax.custom_batching.custom_vmap
def _greatest(choice: Int[Array, ""]) -> Int[Array, ""]:
    """Under `vmap`, one choice for all seeds; else every branch would run."""
    return choice


_greatest.def_vmap(lambda size, is_batched, choices: (choices.max(), False))


def _trained(params: Params) -> tuple[Any, Array]:
    return (params.weights, params.objective), params.log_z
