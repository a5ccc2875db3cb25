"""Trajectories walked back from objects that were scored before."""

import os
from dataclasses import dataclass
from typing import Literal

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from anabranch.arrays import Saved, States, namespace
from anabranch.sampling.sources import Context, Source
from anabranch.sampling.trajectories import Trajectories
from anabranch.sampling.variants import Variants
from anabranch.sampling.walks import Walker

K = lambda n, d: float(os.environ.get(n, d))
Priority = Literal["reward", "rank", "loss", "mixed"]
PERIOD = 32


def priorities(
    log_rewards: Float[np.ndarray, " n"], losses: Float[np.ndarray, " n"], by: Priority
) -> Float[np.ndarray, " n"]:
    """The chance of drawing each object."""
    if by == "mixed":
        return (
            priorities(log_rewards, losses, "reward") + priorities(log_rewards, losses, "rank")
        ) / 2
    if by == "loss":
        weights = losses.astype(float)
    elif by == "rank":
        weights = 1 / (K("RK", 0.01) * len(log_rewards) + _ranks(log_rewards))
    else:
        with np.errstate(invalid="ignore"):
            weights = np.exp(log_rewards.astype(float) - log_rewards.max())
    return weights / weights.sum() if weights.sum() > 0 else np.full(len(weights), 1 / len(weights))


def _ranks(log_rewards):
    ordered = np.sort(-log_rewards)
    return (
        np.searchsorted(ordered, -log_rewards, "left")
        + np.searchsorted(ordered, -log_rewards, "right")
    ) / 2


def _draw(context: Context, rng: np.random.Generator, count: int, by: Priority) -> States:
    """Conditions take turns, because their rewards need not be on one scale."""
    memory, graph = context.memory, context.walker.model.graph
    condition = graph.condition(memory.states)
    chances = np.zeros(len(memory))
    for rows in (condition == c for c in np.unique(condition)):
        chances[rows] = priorities(memory.log_rewards[rows], memory.losses[rows], by)
    return memory.states[rng.choice(len(memory), count, p=chances / chances.sum())]


@dataclass
class Replay(Source):
    """Every PERIOD steps it scores variants of the best objects, and draws a pool to replay."""

    by: Priority
    variants_per_step: float
    variants: Variants

    def __post_init__(self) -> None:
        self._pool: Saved = {}

    def propose(self, walker: Walker, key: PRNGKeyArray, count: int, plan: States) -> Trajectories:
        row = jax.random.randint(jax.random.fold_in(key, 1), (count,), 0, len(plan))
        return walker.backward(key, namespace(row).asarray(plan)[row])

    def plan(self, context: Context, count: int) -> tuple[States, int]:
        drawn_at = context.step - context.step % PERIOD
        if self._pool.get("step") != drawn_at:
            self._pool = {"step": np.array(drawn_at), "states": self._refill(context, count)}
        return self._pool["states"], drawn_at + PERIOD - context.step

    def _refill(self, context: Context, count: int) -> States:
        rng, memory, roots = context.rng, context.memory, context.walker.model.graph.roots
        tries = round(self.variants_per_step * PERIOD)
        if not len(memory):
            starts = roots[np.arange(max(tries, count)) % len(roots)]
        else:
            starts = _draw(context, rng, tries, "rank")
        if len(starts):
            found = self.variants(starts, rng)
            memory.add(found, context.scorer(found))
        return _draw(context, rng, 4 * PERIOD * count, self.by)

    def save(self) -> Saved:
        return self._pool

    def restore(self, saved: Saved) -> None:
        self._pool = saved
