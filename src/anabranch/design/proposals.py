"""From a surrogate to a batch of good and different candidates."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from anabranch.arrays import States, in_chunks
from anabranch.design.surrogate import Features, Surrogate, Values
from anabranch.envs.rewards import PythonReward
from anabranch.graphs.base import Graph
from anabranch.training.trainer import Trainer

# A candidate's worth is its mean plus this many standard deviations.
OPTIMISM = 1.0
# Nats of log-reward for each standard deviation of the measurements.
SHARPNESS = 4.0
# A near copy of a chosen candidate loses up to this many such deviations.
CROWDING = 0.25
STEPS = 512
SEEDS = 2000


def features_of(graph: Graph, states: States) -> Features:
    def flat(rows: States) -> Features:
        return np.asarray(graph.view(rows).features, float).reshape(len(rows), -1)

    return in_chunks(flat, 64 if len(states) <= 1024 else 4096, states)


def worth(surrogate: Surrogate, objects: Sequence[Any]) -> Values:
    mean, deviation = map(np.asarray, surrogate.predict(objects))
    return mean + OPTIMISM * deviation


def candidates(
    env: Any, surrogate: Surrogate, measured: Sequence[Any], spread: float, count: int, seed: int
) -> tuple[list[Any], Values]:
    """Every object that a sampler of exp(worth) met in training, with its worth in deviations.

    `measured` holds the best objects first; training starts from them.
    """
    stand_in = copy.copy(env)
    show = getattr(env, "readable", lambda state: state) if hasattr(env, "actions") else lambda x: x

    def log_rewards(objects: list[Any]) -> Values:
        return worth(surrogate, list(map(show, objects))) * SHARPNESS / spread

    stand_in.log_reward = PythonReward(log_rewards, batched=True)
    starts = list(measured[:SEEDS])
    data = zip(starts, worth(surrogate, starts) * SHARPNESS / spread, strict=True)
    options = {"local_search": 8 + count / 16, "forward_looking": False}
    trainer = Trainer(stand_in, data=list(data), seed=seed, **options)
    while trainer.steps < STEPS:
        trainer.advance(STEPS)
    return trainer.graph.readable(trainer.memory.states), trainer.memory.log_rewards / SHARPNESS


def varied(features: Features, merit: Values, count: int) -> list[int]:
    """Picks the best, marks down its neighbours, and picks again."""
    lengths = np.square(features).sum(axis=1)
    typical = 2 * features.var(axis=0).sum() or 1
    closeness, chosen = np.zeros(len(merit)), list[int]()
    for _ in range(count):
        scores = merit - CROWDING * closeness
        scores[chosen] = -np.inf
        chosen.append(best := int(np.argmax(scores)))
        distance = (lengths + lengths[best] - 2 * features @ features[best]) / typical
        closeness = np.maximum(closeness, 1 - np.minimum(2 * distance, 1))
    return chosen
