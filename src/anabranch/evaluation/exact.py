"""The exact distribution of a sampler, wherever the states can be listed."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int
from scipy.special import logsumexp, rel_entr

from anabranch.arrays import STOP, Array, States, chunks, power_of_two
from anabranch.errors import require
from anabranch.graphs.base import Graph
from anabranch.graphs.listing import CHUNK, Listing, push
from anabranch.graphs.scorer import Scorer
from anabranch.policies.model import Model, Outputs, Params

Distribution = Float[np.ndarray, " objects"]


class Target(NamedTuple):
    """Every object, with the true distribution of its condition."""

    states: States
    condition: Int[np.ndarray, " objects"]
    log_rewards: Float[np.ndarray, " objects"]
    log_z: Float[np.ndarray, " conditions"]

    @property
    def probabilities(self) -> Distribution:
        return np.exp(self.log_rewards - self.log_z[self.condition])


def target(graph: Graph, listing: Listing, scorer: Scorer) -> Target:
    states = listing.states if listing.can_stop.all() else listing.states[listing.can_stop]
    condition, log_rewards = graph.condition(states), scorer.inspect(states)
    log_z = np.array([logsumexp(log_rewards[condition == c]) for c in range(len(graph.roots))])
    require(np.all(log_z > -np.inf), "every object has a reward of zero, so none can be sampled")
    return Target(states, condition, log_rewards, log_z)


def _forward(out: Outputs) -> tuple[Array, Array]:
    return jnp.exp(out.log_pf), out.masks.legal


def learned_distribution(model: Model, params: Params, listing: Listing) -> Distribution:
    """The chance of ending at each object, by pushing probability along every edge."""
    edges, stops = np.empty(len(listing.targets), np.float32), np.empty(len(listing.states))
    done = 0
    for count, (states,) in chunks(min(CHUNK // 2, power_of_two(len(stops))), listing.states):
        chance, legal = (np.asarray(a)[:count] for a in model.evaluate(_forward, params, states))
        span = slice(listing.first_edge[done], listing.first_edge[done + count])
        edges[span], stops[done : done + count] = chance[:, :STOP][legal[:, :STOP]], chance[:, STOP]
        done += count
    visits = (np.arange(len(stops)) < len(model.graph.roots)).astype(float)
    push(listing.order, listing.first_edge, listing.targets, edges, visits)
    return (visits * stops)[listing.can_stop]


def total_variation(learned: Distribution, truth: Target) -> float:
    return np.abs(learned - truth.probabilities).sum() / 2 / len(truth.log_z)


def distances(learned: Distribution, truth: Target) -> dict[str, float]:
    """Total variation, Jensen-Shannon divergence and the paper's mean L1; means over conditions."""
    true, conditions = truth.probabilities, len(truth.log_z)
    middle, tv = (learned + true) / 2, total_variation(learned, truth)
    jsd = (rel_entr(learned, middle) + rel_entr(true, middle))[middle > 0].sum() / 2
    return {"tv": tv, "jsd": jsd / conditions, "l1": 2 * tv * conditions / len(true)}
