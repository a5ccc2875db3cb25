"""Objects that were scored before a run began."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from anabranch.arrays import Saved
from anabranch.errors import require
from anabranch.formats.scores import read_log_rewards
from anabranch.graphs.base import Graph
from anabranch.graphs.check import fail_where, require_objects
from anabranch.graphs.index import StateIndex

# A CSV file, objects with their log-rewards, or what a run folder stored.
Data = str | Path | Mapping[Any, Any] | Iterable[tuple[Any, float]]


class Stored(dict[str, np.ndarray]):
    """`scored_states` as a run folder holds it."""


def scored_states(graph: Graph, data: Data) -> Saved:
    if isinstance(data, Stored):
        return {"states": graph.fetch(data["states"]), "log_rewards": data["log_rewards"]}
    require(not getattr(graph, "has_goals", False), "data cannot say which goal it was scored for")
    data = read_log_rewards(data) if isinstance(data, str | Path) else data
    pairs = list(data.items() if isinstance(data, Mapping) else data)
    require(pairs, "data holds no objects")
    states = require_objects(graph, [obj for obj, _ in pairs])
    values, index = np.array([value for _, value in pairs], float), StateIndex(states.shape[1])
    numbers, log_rewards = index.add(states), np.zeros(len(states))
    log_rewards[numbers] = values
    differs = (log_rewards[numbers] != values) & ~np.isnan(values)
    fail_where(graph, states, differs, "data gives two different log-rewards for")
    return {"states": index.states, "log_rewards": log_rewards[: index.count]}
