"""The GFlowNet over graphs: it adds one edge at a time, and sees what each would gain."""

import math
import threading
from collections import deque
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int, PRNGKeyArray
from scipy.special import softmax

from anabranch.arrays import Array
from anabranch.envs.dags import Edges, Matrix, with_reach
from anabranch.envs.moves import Index
from anabranch.envs.rewards import PythonReward
from anabranch.graphs.base import Shapes
from anabranch.policies import MLP
from anabranch.posterior.bits import Graphs, as_masks, as_matrix
from anabranch.posterior.target import Target
from anabranch.training.budget import Budget
from anabranch.training.trainer import Trainer

MOST_CANDIDATES, MOST_ACTIONS, MOST_STEPS = 12, 256, 96
# Operations to spend on the table of scores.
TABLE_COST = 4e9
MOST_TRAINING = 16_000
# Flows within a trajectory span thousands of nats, so the loss that needs none of them is best.
RECIPE: dict[str, Any] = {
    "objective": "tb",
    "batch_size": 16,
    "recall": False,
    "replay_mix": 0.25,
    "local_search": 0.0,
}
SEARCH = {"search_mix": 0.25, "search_budget": 256, "search_mode": "no-reward"}


def candidates(target: Target, count: int) -> Int[np.ndarray, "nodes count"]:
    """For each node, the parents that gain most along a greedy path; -1 where there are no more."""
    nodes = np.arange(len(target))
    held, left = target.required.copy(), as_matrix(target.allowed & ~target.required)
    chosen, gains = np.full((len(nodes), count), -1), np.full(left.shape, -1e300)
    for i in range(count):
        if i % 3 == 0:
            with_each = target.node_scores(held | 1 << nodes[:, None])
            # At the limit on parents, the last gains stay.
            gains = np.where(with_each > -np.inf, with_each, gains)
        best = np.where(left, gains, -np.inf).argmax(axis=0)
        chosen[:, i] = np.where(left.any(axis=0), best, -1)
        left[best, nodes] = False
        if i % 3 == 0:
            held |= 1 << best
    return chosen


class ScoredDAGs:
    """A target as an environment. One edge changes one node's score, which a table holds.

    Past a dozen nodes the table covers only each node's likeliest parents.
    """

    def __init__(self, target: Target) -> None:
        nodes = len(target)
        self.log_reward: Any = self._sum_of_scores
        if target.whole:
            self.log_reward = PythonReward(
                lambda graphs, score=target.log_scores: score(np.array(graphs)), batched=True
            )
        target = target.by_node()
        most = min(target.max_parents, max(MOST_STEPS // nodes, 3))
        count = min(nodes - 1, MOST_CANDIDATES, max(MOST_ACTIONS // nodes, 4))
        while (
            count > 2
            and nodes * target.score.cost * sum(math.comb(count, k) for k in range(most + 1))
            > TABLE_COST
        ):
            count -= 1
        chosen = candidates(target, count)
        self._child, self._slot = np.nonzero(chosen >= 0)
        self._pairs = chosen[self._child, self._slot] * nodes + self._child
        subsets = np.arange(1 << count)[:, None] >> np.arange(count) & 1
        sets = subsets @ np.where(chosen >= 0, 1 << chosen.clip(0), 0).T | target.required
        sets[subsets.sum(axis=1) > most] = -1
        scores = target.node_scores(sets)
        self._table = np.float32(np.fmax(scores - scores[0], -1e9).T)
        self._bits = np.zeros((len(self._pairs), nodes), np.float32)
        self._bits[np.arange(len(self._pairs)), self._child] = 1 << self._slot
        self._moves, self._reduced = Edges(nodes, nodes), target.reduced
        self._start = with_reach(as_matrix(target.required))
        self.max_steps = min(len(self._pairs), nodes * (nodes - 1) // 2, nodes * most)

    def start(self) -> Matrix:
        return self._start

    def _subsets(self, state: Matrix) -> Int[Array, " nodes"]:
        return jnp.int32(jnp.float32(self.incoming(state)) @ self._bits)

    def _toggled(self, state: Matrix) -> Float[Array, " actions"]:
        subsets = self._subsets(state)[self._child]
        return jnp.asarray(self._table)[self._child, subsets ^ 1 << self._slot]

    def _scores(self, state: Matrix) -> Float[Array, " nodes"]:
        return jnp.asarray(self._table)[np.arange(len(state)), self._subsets(state)]

    def legal(self, state: Matrix) -> Bool[Array, " actions"]:
        legal = self._moves.legal(state)
        if self._reduced:
            # No path may imply the new edge, and the new edge may imply no old one.
            edges, reach = jnp.float32(state & 1), jnp.float32(state >> 1)
            legal &= (reach + reach.T @ edges @ reach.T == 0).ravel()
        return legal[self._pairs] & (self._toggled(state) > -1e9)

    def can_stop(self, state: Matrix) -> Bool[Array, ""]:
        return jnp.array(True)

    def step(self, state: Matrix, action: Index) -> tuple[Matrix, Index]:
        return self._moves.step(state, jnp.asarray(self._pairs)[action])[0], action

    def incoming(self, state: Matrix) -> Bool[Array, " actions"]:
        return self._moves.incoming(state)[self._pairs]

    def undo(self, state: Matrix, slot: Index) -> tuple[Matrix, Index]:
        return self._moves.undo(state, jnp.asarray(self._pairs)[slot])[0], slot

    def _sum_of_scores(self, state: Matrix) -> Float[Array, ""]:
        return self._scores(state).sum()

    def features(self, state: Matrix) -> Float[Array, "2 actions"]:
        gains = jnp.clip(self._toggled(state) - self._scores(state)[self._child], -30, 30)
        return jnp.stack([self.incoming(state), gains])

    def readable(self, state: Any) -> tuple[int, ...]:
        return tuple(as_masks(state & 1).tolist())

    def encode(self, graph: Any) -> Matrix:
        return with_reach(as_matrix(np.array(graph)))


class GainPolicy(eqx.Module):
    """An MLP on the edges, plus a learned curve of each edge's gain."""

    body: MLP
    curves: Float[Array, "2 3"]

    def __init__(self, shapes: Shapes, key: PRNGKeyArray, width: int = 128) -> None:
        self.body = MLP(shapes._replace(features=shapes.features[1:]), key, width)
        self.curves = jnp.array([[0.0, 1.0, 0.0], [0.0, 0.0, 0.0]])

    def __call__(self, features: Float[Array, "2 actions"]) -> Float[Array, " outputs"]:
        edges, gains = features
        shapes = [jnp.minimum(gains, 0), jax.nn.log_sigmoid(gains), jnp.tanh(gains / 8)]
        add, remove = self.curves @ jnp.stack(shapes)
        return self.body(edges) + jnp.concatenate([add, jnp.zeros(1), remove, jnp.zeros(1)])


def trainer_for(env: ScoredDAGs, seed: int, search: bool) -> Trainer:
    options: Any = RECIPE | (SEARCH if search else {})
    return Trainer(env, policy=GainPolicy, seed=seed, **options)


def train(
    env: ScoredDAGs, budget: Budget, seed: int, search: bool, stop: threading.Event
) -> tuple[Graphs, dict[str, int]]:
    """Graphs that the policy drew last, resampled by importance; and what training took."""
    trainer, recent = trainer_for(env, seed, search), deque[Any](maxlen=24)
    trainer.advance(1)
    for _ in budget.phase(0.4, (budget.steps or 0) // 16, most=MOST_TRAINING // 16):
        goal = trainer.steps + 16
        while trainer.steps < goal and not stop.is_set():
            recent.append(trainer.advance(goal - trainer.steps))
        if stop.is_set():
            raise KeyboardInterrupt
    ends = np.concatenate([record.ends[record.on_policy] for record in recent])
    log_weights = np.concatenate([record.log_weight[record.on_policy] for record in recent])
    picks = np.random.default_rng(seed).choice(len(ends), 64, p=softmax(log_weights.astype(float)))
    graphs = as_masks(ends[picks].reshape(-1, *env.start().shape) & 1)
    return graphs, {"training_steps": trainer.steps, "reward_calls": trainer.reward_calls}
