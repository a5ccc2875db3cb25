"""Every measure of one model, with what is costly to set up kept between calls."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from anabranch.arrays import Array, States
from anabranch.errors import TooLarge
from anabranch.evaluation import bounds, exact, variety
from anabranch.evaluation.draws import Drawer
from anabranch.evaluation.likelihood import estimated_log_prob
from anabranch.graphs.base import Graph
from anabranch.graphs.index import StateIndex
from anabranch.graphs.listing import Listing, list_states
from anabranch.graphs.scorer import Scorer
from anabranch.policies.model import Model, Outputs, Params

Measures = dict[str, float]
CORRELATED_OBJECTS = 128


def _log_flow(out: Outputs) -> Array:
    return out.log_flow


def mean_of(measures: Iterable[Measures]) -> Measures:
    values = defaultdict(list)
    for each in measures:
        for name, value in each.items():
            values[name].append(value)
    return {name: float(np.mean(found)) for name, found in values.items()}


class Evaluator:
    """Where there are several conditions, each measure is the mean over them."""

    def __init__(self, model: Model, scorer: Scorer, has_flows: bool) -> None:
        """`has_flows` says that the flow at the root, not a number of its own, learns log Z."""
        self.model, self.graph, self.scorer = model, model.graph, scorer
        self.has_flows, self.drawer = has_flows, Drawer(model)

    def on(self, graph: Graph) -> "Evaluator":
        return Evaluator(self.model.on(graph), self.scorer.on(graph), self.has_flows)

    @cached_property
    def listing(self) -> Listing | None:
        try:
            return list_states(self.graph)
        except TooLarge:
            return None

    @cached_property
    def target(self) -> exact.Target | None:
        if not self.scorer.is_cheap or self.listing is None:
            return None
        return exact.target(self.graph, self.listing, self.scorer)

    def learned_log_z(self, params: Params) -> float:
        if not self.has_flows:
            return float(np.mean(params.log_z))
        return float(np.mean(self.model.evaluate(_log_flow, params, self.graph.roots)))

    def summary(
        self, params: Params, samples: int, seed: int, exact: bool = True, thorough: bool = False
    ) -> Measures:
        """`log_z` is importance-sampled if there are samples, and else as learned."""
        measures = {"log_z_learned": self.learned_log_z(params)}
        measures |= self.by_sampling(params, samples, seed, thorough) if samples else {}
        log_z = measures.get("log_z_importance", measures["log_z_learned"])
        return {"log_z": log_z} | measures | (self.exactly(params) if exact else {})

    def exactly(self, params: Params) -> Measures:
        """Empty unless the space can be listed and its reward is cheap."""
        if self.target is None or self.listing is None:
            return {}
        learned = exact.learned_distribution(self.model, params, self.listing)
        log_z = float(self.target.log_z.mean())
        return exact.distances(learned, self.target) | {
            "log_z_exact": log_z,
            "log_z_error": abs(self.learned_log_z(params) - log_z),
        }

    def starts(self, count: int) -> States:
        return self.graph.roots[np.arange(count) % len(self.graph.roots)]

    def by_sampling(
        self, params: Params, count: int, seed: int, thorough: bool = False
    ) -> Measures:
        """Scores `count` fresh samples."""
        ends, log_ratio = self.drawer.forward(params, seed, self.starts(count))
        log_rewards, condition = self.scorer.inspect(ends), self.graph.condition(ends)
        found = []
        for own in (condition == c for c in np.unique(condition)):
            found.append(bounds.from_samples(log_rewards[own] + log_ratio[own]))
            if thorough:
                found[-1] |= self._variety(params, ends[own], log_rewards[own])
        return mean_of(found)

    def _variety(self, params: Params, ends: States, log_rewards: np.ndarray) -> Measures:
        some = np.sort(np.unique(ends, axis=0, return_index=True)[1])[:CORRELATED_OBJECTS]
        log_probs = estimated_log_prob(self.drawer, params, ends[some], paths=16)
        return variety.top_objects(self.graph, ends, log_rewards) | {
            "correlation": variety.correlation(log_probs, log_rewards[some])
        }

    def upper_bound(self, params: Params, true_samples: States, seed: int) -> float:
        """The EUBO: the mean log-weight of paths walked back from samples of the target."""
        draws = self.drawer.backward(params, seed, true_samples)
        return float(np.mean(self.scorer.inspect(true_samples) + draws.log_ratio))

    def true_samples(self, count: int, seed: int) -> States | None:
        if self.target is None:
            return None
        chances = self.target.probabilities
        rows = np.random.default_rng(seed).choice(len(chances), count, p=chances / chances.sum())
        return self.target.states[rows]

    def sampled_l1(self, params: Params, count: int, seed: int) -> float:
        """The paper's metric: mean |P - Q| over objects, with Q counted from samples."""
        assert self.target is not None
        index = StateIndex(self.graph.roots.shape[1])
        index.add(self.target.states)
        drawn = index.add(self.drawer.objects(params, seed, self.starts(count)))
        counted = np.bincount(drawn, minlength=index.count) * len(self.graph.roots) / count
        return exact.distances(counted, self.target)["l1"]
