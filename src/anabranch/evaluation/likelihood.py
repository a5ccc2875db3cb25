"""The probability that a sampler draws a given object."""

import numpy as np
from jaxtyping import Float
from numba import njit
from scipy.special import logsumexp

from anabranch.arrays import STOP, Array, States, chunks, power_of_two
from anabranch.errors import TooLarge
from anabranch.evaluation.draws import Drawer
from anabranch.graphs.listing import CHUNK, list_ancestors, max_states
from anabranch.policies.model import Model, Outputs, Params

PATHS = 64


def log_prob(drawer: Drawer, params: Params, objects: States) -> Float[np.ndarray, " n"]:
    """Exact if the objects' ancestors can be listed; else estimated from paths walked back."""
    if not len(objects):
        return np.zeros(0)
    distinct, inverse = np.unique(objects, axis=0, return_inverse=True)
    try:
        return exact_log_prob(drawer.model, params, distinct)[inverse]
    except TooLarge:
        return estimated_log_prob(drawer, params, distinct)[inverse]


def estimated_log_prob(
    drawer: Drawer, params: Params, objects: States, paths: int = PATHS
) -> Float[np.ndarray, " n"]:
    draws = drawer.backward(params, 0, np.repeat(objects, paths, axis=0))
    return logsumexp(-draws.log_ratio.reshape(-1, paths).astype(float), axis=1) - np.log(paths)


def _log_pf(out: Outputs) -> Array:
    return out.log_pf


def exact_log_prob(model: Model, params: Params, distinct: States) -> Float[np.ndarray, " n"]:
    """Evaluates each ancestor once, and hands its actions' log-probabilities to their edges."""
    listing = list_ancestors(model.graph, distinct, max_states(model.graph))
    by_parent = np.argsort(listing.targets, kind="stable")
    parents = listing.targets[by_parent]
    edges, stops, done = np.empty(len(parents), np.float32), np.empty(len(listing.states)), 0
    for count, (states,) in chunks(min(CHUNK // 2, power_of_two(len(stops))), listing.states):
        log_pf = np.asarray(model.evaluate(_log_pf, params, states))
        span = slice(*np.searchsorted(parents, [done, done + count]))
        edges[by_parent[span]] = log_pf[parents[span] - done, listing.actions[by_parent[span]]]
        stops[done : done + count] = log_pf[:count, STOP]
        done += count
    is_root = (listing.states == model.graph.roots[0]).all(axis=1)
    log_visits = np.where(is_root, 0, -np.inf)
    _pull(listing.order, listing.first_edge, listing.targets, edges, log_visits)
    return (log_visits + stops)[: len(distinct)]


@njit(cache=True)
def _pull(order: Array, first: Array, parents: Array, log_pf: Array, log_visits: Array) -> None:
    for state in order[::-1]:
        for edge in range(first[state], first[state + 1]):
            arriving = log_visits[parents[edge]] + log_pf[edge]
            log_visits[state] = np.logaddexp(log_visits[state], arriving)
