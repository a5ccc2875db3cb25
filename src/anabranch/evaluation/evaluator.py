"""Every measure of one model, with what is costly to set up kept between calls."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp

from anabranch.arrays import Array, States
from anabranch.errors import TooLarge
from anabranch.evaluation import bounds, exact, variety
from anabranch.evaluation.draws import Drawer
from anabranch.evaluation.likelihood import estimated_log_prob, exact_log_prob, log_prob
from anabranch.evaluation.recall import Recall
from anabranch.graphs.base import Graph
from anabranch.graphs.index import StateIndex
from anabranch.graphs.listing import Listing, list_states
from anabranch.graphs.scorer import Scorer
from anabranch.policies.model import Model, Outputs, Params

Measures = dict[str, float]
CORRELATED_OBJECTS = 128
MASS_SAMPLES = 16_384


class Snapshot(NamedTuple):
    """A sampler at one moment. Importance weights, and what rests on them, use only the policy."""

    params: Params
    recall: Recall | None = None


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
            listing = list_states(self.graph)
        except TooLarge:
            return None
        self.graph.pin(listing.states)
        return listing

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
        self,
        snapshot: Snapshot,
        samples: int,
        seed: int,
        exact: bool = True,
        thorough: bool = False,
    ) -> Measures:
        """`log_z` is estimated from samples if there are any, and else as learned."""
        log_z = self.learned_log_z(snapshot.params)
        measures = {"log_z_learned": log_z}
        if snapshot.recall:
            log_z = max(log_z, float(snapshot.recall.log_totals.mean()))
        measures |= self.by_sampling(snapshot, samples, seed, thorough) if samples else {}
        return {"log_z": log_z} | measures | (self.exactly(snapshot) if exact else {})

    def distribution(
        self, snapshot: Snapshot
    ) -> tuple[States, exact.Distribution, exact.Distribution]:
        """Every object, with its chance under the policy alone and under the sampler."""
        if (listing := self.listing) is None:
            raise TooLarge("the space is too large to list")
        objects = listing.states[listing.can_stop]
        alone = exact.learned_distribution(self.model, snapshot.params, listing)
        return objects, alone, snapshot.recall.correct(objects, alone) if snapshot.recall else alone

    def exactly(self, snapshot: Snapshot) -> Measures:
        """Empty unless the space can be listed and its reward is cheap."""
        if self.target is None:
            return {}
        _, alone, sampled = self.distribution(snapshot)
        log_z = float(self.target.log_z.mean())
        return exact.distances(sampled, self.target) | {
            "tv_policy": exact.total_variation(alone, self.target),
            "log_z_exact": log_z,
            "log_z_error": abs(self.learned_log_z(snapshot.params) - log_z),
        }

    def draw(self, snapshot: Snapshot, count: int, seed: int) -> States:
        drawn = self.drawer.objects(snapshot.params, seed, self.starts(count))
        return snapshot.recall.redraw(drawn, seed) if snapshot.recall else drawn

    def log_prob(self, snapshot: Snapshot, objects: States) -> Float[np.ndarray, " n"]:
        """For a graph with one root."""
        params, recall = snapshot
        rows = recall.find(objects) if recall else np.full(len(objects), -1)
        log_probs = np.empty(len(objects))
        log_probs[rows < 0] = log_prob(self.drawer, params, objects[rows < 0])
        if recall and (rows >= 0).any():
            if recall.log_mass is None:
                recall.log_mass = self._log_mass(params, recall)
            log_probs[rows >= 0] = recall.log_mass + recall.log_shares[rows[rows >= 0]]
        return log_probs

    def _log_mass(self, params: Params, recall: Recall) -> float:
        """The policy's chance of a known object: exact, else counted, else importance-sampled."""
        with suppress(TooLarge):
            return float(logsumexp(exact_log_prob(self.model, params, recall.states)))
        drawn = self.draw(Snapshot(params), MASS_SAMPLES, 0)
        if (hits := np.sum(recall.find(drawn) >= 0)) >= 100:
            return float(np.log(hits / MASS_SAMPLES))
        rows = recall.draw(0, 256, np.random.default_rng(0))
        ratios = (
            estimated_log_prob(self.drawer, params, recall.states[rows], 16)
            - recall.log_shares[rows]
        )
        return float(logsumexp(ratios) - np.log(len(rows)))

    def starts(self, count: int) -> States:
        return self.graph.roots[np.arange(count) % len(self.graph.roots)]

    def by_sampling(self, snapshot: Snapshot, count: int, seed: int, thorough: bool) -> Measures:
        """Scores `count` fresh samples."""
        params, recall = snapshot
        ends, log_ratio = self.drawer.forward(params, seed, self.starts(count))
        log_rewards, condition = self.scorer.inspect(ends), self.graph.condition(ends)
        found = []
        for c in np.unique(condition):
            own = condition == c
            log_weights = log_rewards[own] + log_ratio[own]
            found.append(bounds.from_samples(log_weights))
            if recall and recall.log_totals[c] > -np.inf:
                # The known objects' part of Z is exact, so only the rest is estimated.
                rest = logsumexp(log_weights[recall.find(ends[own]) < 0]) - np.log(own.sum())
                found[-1]["log_z"] = np.logaddexp(recall.log_totals[c], rest)
            elif "log_z_importance" in found[-1]:
                found[-1]["log_z"] = found[-1]["log_z_importance"]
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

    def sampled_l1(self, snapshot: Snapshot, count: int, seed: int) -> float:
        """The paper's metric: mean |P - Q| over objects, with Q counted from samples."""
        assert self.target is not None
        index = StateIndex(self.graph.roots.shape[1])
        index.add(self.target.states)
        drawn = index.find(self.draw(snapshot, count, seed))
        counted = np.bincount(drawn, minlength=index.count) * len(self.graph.roots) / count
        return exact.distances(counted, self.target)["l1"]
