"""From a surrogate to a batch of good and different candidates."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from anabranch.arrays import States, in_chunks
from anabranch.design.surrogate import Features, Surrogate, Values
from anabranch.envs.rewards import PythonReward
from anabranch.graphs.base import Graph
from anabranch.graphs.python import PythonGraph
from anabranch.training.data import Stored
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
    graph: Graph, surrogate: Surrogate, best: States, spread: float, count: int, seed: int
) -> tuple[States, Values]:
    """Every object that a sampler of exp(worth) met in training, with its worth in deviations.

    Training starts from the `best` measured objects.
    """

    def log_rewards(objects: list[Any]) -> Values:
        return worth(surrogate, objects) * SHARPNESS / spread

    # A Python environment's reward is given states, not readable objects.
    show = graph.env.readable if isinstance(graph, PythonGraph) else lambda obj: obj
    stand_in = copy.copy(graph)
    stand_in.reward = PythonReward(lambda given: log_rewards(list(map(show, given))), batched=True)
    best = best[:SEEDS]
    data = Stored(states=graph.store(best), log_rewards=log_rewards(graph.readable(best)))
    options: Any = {"batch_size": 32, "local_search": 8 + count / 16, "forward_looking": False}
    trainer = Trainer(stand_in, data=data, seed=seed, **options)
    while trainer.steps < STEPS:
        trainer.advance(STEPS)
    return trainer.memory.states, trainer.memory.log_rewards / SHARPNESS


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
