"""Trajectories walked back from objects that were scored before, and local search to find more."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import jax
import numpy as np
from jaxtyping import Float, Int, PRNGKeyArray

from anabranch.arrays import Saved, States, namespace
from anabranch.sampling.sources import Context, Source
from anabranch.sampling.trajectories import Trajectories
from anabranch.sampling.variants import Variants
from anabranch.sampling.walks import Walker

Priority = Literal["reward", "rank", "loss", "mixed"]
Values = Float[np.ndarray, " n"]
PERIOD = 32
# Variants made for each one that is scored; the rest are mostly known already.
SURPLUS = 3


def _normalised(weights: Values) -> Values:
    return weights / weights.sum() if weights.sum() > 0 else np.full(len(weights), 1 / len(weights))


def _ranks(log_rewards: Values) -> Values:
    """From 1 for the best. Equal rewards share a rank."""
    _, level, counts = np.unique(-log_rewards, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[level]


def priorities(log_rewards: Values, losses: Values, by: Priority) -> Values:
    """The chance of replaying each object."""
    if by == "mixed":
        return _normalised(
            priorities(log_rewards, losses, "reward") + priorities(log_rewards, losses, "rank")
        )
    if by == "loss":
        return _normalised(losses.astype(float))
    if by == "rank":
        return _normalised(1 / (0.01 * len(log_rewards) + _ranks(log_rewards)))
    with np.errstate(invalid="ignore"):
        return _normalised(np.exp(log_rewards.astype(float) - log_rewards.max()))


def _draw(
    context: Context, rng: np.random.Generator, count: int, chances: Callable[[np.ndarray], Values]
) -> Int[np.ndarray, " count"]:
    """Rows of the memory. Conditions get equal shares, as their rewards may differ in scale."""
    condition = context.scorer.graph.condition(context.memory.states)
    weights = np.zeros(len(condition))
    for rows in (condition == c for c in np.flatnonzero(np.bincount(condition))):
        weights[rows] = chances(rows)
    return rng.choice(len(weights), count, p=_normalised(weights))


@dataclass
class Replay(Source):
    """Every PERIOD steps it scores new variants of good objects, and draws a pool to replay."""

    by: Priority
    variants_per_step: float
    variants: Variants

    def __post_init__(self) -> None:
        self._pool: Saved = {}

    def propose(self, walker: Walker, key: PRNGKeyArray, count: int, plan: States) -> Trajectories:
        row = jax.random.randint(jax.random.fold_in(key, 1), (count,), 0, len(plan))
        return walker.backward(key, namespace(row).asarray(plan)[row])

    def plan(self, context: Context, count: int) -> tuple[States, int]:
        drawn_at, memory, rng = context.step - context.step % PERIOD, context.memory, context.rng
        if self._pool.get("step") != drawn_at:
            self._search_locally(context, rng)
            rows = _draw(
                context,
                rng,
                4 * PERIOD * count,
                lambda rows: priorities(memory.log_rewards[rows], memory.losses[rows], self.by),
            )
            self._pool = {"step": np.array(drawn_at), "states": memory.states[rows]}
        return self._pool["states"], drawn_at + PERIOD - context.step

    def _search_locally(self, context: Context, rng: np.random.Generator) -> None:
        """Best first; but each try wears a parent out, so the search leaves a known peak."""
        memory, graph = context.memory, context.scorer.graph
        wanted, parents = math.ceil(self.variants_per_step * PERIOD), np.zeros(0, int)
        if not len(memory):
            wanted = wanted or len(graph.roots)
            made = self.variants.at_random(SURPLUS * wanted, rng)
        elif not context.scorer.affordable(wanted):
            return
        else:
            # About half of an object's nearest neighbours.
            patience = max(graph.shapes.forward / 2, 2 * graph.roots.shape[1], 16)

            def promise(rows: np.ndarray) -> Values:
                worn = np.exp(-memory.tries[rows] / patience) + 1e-6
                return _normalised(worn / (10 + _ranks(memory.log_rewards[rows])) ** 2)

            parents = _draw(context, rng, SURPLUS * wanted, promise)
            made = self.variants(memory.states[parents], rng)
        found = memory.unseen(made)[: context.scorer.affordable(wanted)]
        log_rewards = context.scorer(found)
        np.add.at(memory.tries, parents, 1)
        memory.add(found, log_rewards)

    def save(self) -> Saved:
        return self._pool

    def restore(self, saved: Saved) -> None:
        self._pool = saved
