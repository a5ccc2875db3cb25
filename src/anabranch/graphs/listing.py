"""Every state and edge of a graph that is small enough."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from numba import njit
from scipy.special import logsumexp

from anabranch.arrays import STOP, Array, States, in_chunks, pad_rows, random_choice
from anabranch.errors import BrokenEnvironment, TooLarge
from anabranch.formats.text import as_text
from anabranch.graphs.base import Graph
from anabranch.graphs.index import StateIndex

CHUNK = 4096
PROBES = 64
MAX_EDGES_PER_STATE = 8
MAX_ENTRIES = 1 << 25


class Listing(NamedTuple):
    states: States  # those that it began from come first
    first_edge: Int[np.ndarray, " n+1"]  # a state's edges are consecutive, by action or by slot
    targets: Int[np.ndarray, " edges"]
    actions: Int[np.ndarray, " edges"]  # of the edges; kept only when they point to parents
    order: Int[np.ndarray, " n"]  # every edge points later in this order
    can_stop: Bool[np.ndarray, " n"]


def max_states(graph: Graph) -> int:
    return min(1 << 21, MAX_ENTRIES // graph.roots.shape[1]) if graph.compiled else 200_000


def log_size(graph: Graph) -> float:
    """Knuth's unbiased estimate of the number of states, from walks that never stop early."""
    rng = np.random.default_rng(0)
    states = graph.roots[np.arange(PROBES) % len(graph.roots)]
    log_paths, terms = np.zeros(PROBES), [np.zeros(PROBES)]
    moves = np.asarray(graph.masks(states).legal)[:, :STOP]
    while moves.any() and len(terms) <= graph.max_steps:
        states = np.asarray(graph.step(states, random_choice(rng, moves))[0])
        legal, incoming = map(np.asarray, graph.masks(states))
        with np.errstate(divide="ignore"):
            log_paths = log_paths + np.log(moves.sum(axis=1) / incoming.sum(axis=1).clip(1))
        terms.append(log_paths)
        moves = legal[:, :STOP]
    return float(logsumexp(terms) + np.log(len(graph.roots) / PROBES))


def list_states(graph: Graph, limit: int | None = None) -> Listing:
    """All that the roots reach; raises TooLarge past `limit` states."""
    limit = limit or max_states(graph)
    if log_size(graph) > np.log(20 * limit):
        raise TooLarge(f"the space has far more than {limit:,} states, too many to list")
    return _explore(graph, graph.roots, limit, backward=False)


def list_ancestors(graph: Graph, states: States, limit: int) -> Listing:
    """Distinct `states` and all that lead to them, with edges that point to parents."""
    return _explore(graph, states, limit, backward=True)


def _explore(graph: Graph, starts: States, limit: int, backward: bool) -> Listing:
    index = StateIndex(starts.shape[1])
    index.add(starts)
    degrees, slots, stops = [], [], []
    targets, actions = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)]
    done = edges = 0
    while done < index.count:
        states = index.states[done : done + CHUNK]
        masks = graph.masks(pad_rows(states, CHUNK) if graph.compiled else states)
        legal, incoming = (np.asarray(mask)[: len(states)] for mask in masks)
        moves = incoming if backward else legal[:, :STOP]
        sources, choices = np.nonzero(moves)
        done, edges = done + len(states), edges + len(sources)
        for start in range(0, len(sources), CHUNK):
            if index.count > limit or edges > MAX_EDGES_PER_STATE * max(limit, 1 << 16):
                raise TooLarge(f"the space has over {limit:,} states, or too many edges, to list")
            part = slice(start, start + CHUNK)
            move, size = graph.undo if backward else graph.step, len(sources[part])
            ends, names = in_chunks(
                move,
                CHUNK if graph.compiled else size,
                states[sources[part]],
                choices[part].astype(np.int32),
            )
            targets.append(index.add(ends))
            if backward:
                actions.append(names)
        degrees.append(moves.sum(axis=1))
        slots.append(incoming.sum(axis=1, dtype=np.int32))
        stops.append(legal[:, STOP])
    first_edge, target = np.cumsum(np.concatenate([[0], *degrees])), np.concatenate(targets)
    arrivals = np.zeros(index.count, np.int32)
    np.add.at(arrivals, target, np.int32(1))
    if not backward:
        fail_where(
            graph,
            index.states,
            arrivals != np.concatenate(slots),
            "the masks must agree, and the start must reach every parent: "
            "the incoming slots are not the edges that lead to",
        )
    order = topological_order(first_edge, target, arrivals)
    fail_where(graph, index.states, arrivals > 0, "no cycle is allowed, and one leads to")
    return Listing(
        index.states, first_edge, target, np.concatenate(actions), order, np.concatenate(stops)
    )


def fail_where(graph: Graph, states: States, broken: Bool[Array, " n"], rule: str) -> None:
    if np.any(broken):
        (shown,) = graph.readable(np.asarray(states)[[np.argmax(broken)]])
        raise BrokenEnvironment(f"{rule} {as_text(shown) or repr(shown)}")


@njit(cache=True)
def topological_order(first: np.ndarray, targets: np.ndarray, arrivals: np.ndarray) -> np.ndarray:
    """Kahn's algorithm. It counts `arrivals` down; what stays above 0 lies on or after a cycle."""
    order = arrivals.copy()
    done = end = 0
    for node in range(len(arrivals)):
        order[end] = node
        end += arrivals[node] == 0
    while done < end:
        for edge in range(first[order[done]], first[order[done] + 1]):
            arrivals[targets[edge]] -= 1
            if arrivals[targets[edge]] == 0:
                order[end] = targets[edge]
                end += 1
        done += 1
    return order


@njit(cache=True)
def push(order: Array, first: Array, targets: Array, chances: Array, visits: Array) -> None:
    """Carries the chance of a visit along every edge."""
    for state in order:
        for edge in range(first[state], first[state + 1]):
            visits[targets[edge]] += visits[state] * chances[edge]
