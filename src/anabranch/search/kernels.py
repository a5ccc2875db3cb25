"""Select, expand and back up (Algorithm 1 of the MCDS paper), on plain arrays."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numba import njit

from anabranch.graphs.index import find_or_add

UNKNOWN = -1
# In proportion to flow; TreeSample's upper bound (Buesing et al., 2019); MENTS's fading share of
# uniform choices (Xiao et al., 2019); and in proportion to the gap from the model's flow.
FLOW, OPTIMISTIC, MENTS, DISAGREEMENT = range(4)
EXPLORATION = 1.0


class Dag(NamedTuple):
    """A row for each node. A column is an action, and the last one is the edge to the sink."""

    states: Int[np.ndarray, "nodes state"]
    log_flow: Float[np.ndarray, "nodes actions+1"]  # forward-looking, where energies are used
    is_open: Bool[np.ndarray, "nodes actions+1"]  # legal, and not yet complete
    child: Int[np.ndarray, "nodes actions+1"]  # UNKNOWN until the edge is taken
    slot: Int[np.ndarray, "nodes actions+1"]  # by which the edge enters its child
    log_pb: Float[np.ndarray, "nodes slots"]  # as it was when the node was added
    energy: Float[np.ndarray, " nodes"]
    prior: Float[np.ndarray, "nodes actions+1"]  # the model's estimate of log_flow
    visits: Int[np.ndarray, "nodes actions+1"]


class Expansion(NamedTuple):
    """What lies past some edges. Past a stop lies the state itself."""

    states: Int[np.ndarray, "n state"]
    slots: Int[np.ndarray, " n"]
    log_flow: Float[np.ndarray, "n actions+1"]  # the model's, plain
    legal: Bool[np.ndarray, "n actions+1"]
    log_pb: Float[np.ndarray, "n slots"]
    energy: Float[np.ndarray, " n"]
    log_reward: Float[np.ndarray, " n"]  # where it was asked for


@njit(cache=True, nogil=True)
def _uniform(random: np.ndarray) -> float:
    """SplitMix64. Numba's own generator is global, and a NumPy one is slow to pass in."""
    random[0] += np.uint64(0x9E3779B97F4A7C15)
    z = (random[0] ^ (random[0] >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@njit(cache=True, nogil=True)
def _draw(log_flow: np.ndarray, is_open: np.ndarray, sums: np.ndarray, uniform: float) -> int:
    """An open edge in proportion to its flow, or uniformly if all are zero; -1 if none is open."""
    top, total, last = -math.inf, 0.0, -1
    for action in range(len(log_flow)):
        if is_open[action] and log_flow[action] > top:
            top = log_flow[action]
    for action in range(len(log_flow)):
        if is_open[action]:
            total += 1.0 if log_flow[action] == top else math.exp(log_flow[action] - top)
            last = action
        sums[action] = total
    for action in range(last):
        if sums[action] > uniform * total:
            return action
    return last


@njit(cache=True, nogil=True)
def _rescore(dag: Dag, node: int, rule: int, scores: np.ndarray) -> None:
    """Log-weights that make a draw follow one of the other rules."""
    flows, priors, visits = dag.log_flow[node], dag.prior[node], dag.visits[node]
    top, seen, choices, mass, prior_mass = -1e30, 0, 0, 1e-300, 1e-300
    for action in range(len(scores)):
        top = max(top, flows[action], np.float64(priors[action]))
        seen, choices = seen + visits[action], choices + dag.is_open[node, action]
    for action in range(len(scores)):
        mass += math.exp(flows[action] - top) * dag.is_open[node, action]
        prior_mass += math.exp(priors[action] - top)
    for action in range(len(scores)):
        flow, prior = math.exp(flows[action] - top), math.exp(priors[action] - top)
        if rule == OPTIMISTIC:
            bonus = max(prior / prior_mass, 0.1) * math.sqrt(seen) / (1 + visits[action])
            # So sharp that the draw is the maximum.
            scores[action] = 1e6 * (flows[action] + 4 * EXPLORATION * bonus)
        elif rule == MENTS:
            share = min(0.1 * EXPLORATION * choices / math.log(seen + 2), 1.0)
            scores[action] = math.log((1 - share) * flow / mass + share / max(choices, 1) + 1e-300)
        else:
            scores[action] = math.log(abs(flow - prior) + flow / (1 + visits[action]) + 1e-300)


@njit(cache=True, nogil=True)
def select(
    dag: Dag,
    roots: np.ndarray,
    rule: int,
    random: np.ndarray,
    paths: np.ndarray,
    requests: np.ndarray,
) -> int:
    """Fills a path of (node, action) from each root, ended by -1, and a request for its last edge.

    A request is a state, an action, and whether the reward is wanted. Returns how many are; or
    -1 if a path outgrows `paths`, as on a cycle.
    """
    stop, rewards = dag.log_flow.shape[1] - 1, 0
    sums, rescored = np.empty(stop + 1), np.empty(stop + 1)
    ends = np.empty(len(roots), np.int64)
    for worker in range(len(roots)):
        node, last, depth, action = roots[worker], roots[worker], 0, -1
        while node != UNKNOWN:
            if rule != FLOW:
                _rescore(dag, int(node), rule, rescored)
            scores = dag.log_flow[node] if rule == FLOW else rescored
            action = _draw(scores, dag.is_open[node], sums, _uniform(random))
            if action < 0:
                break
            if depth + 1 == paths.shape[1]:
                return -1
            paths[worker, depth, 0], paths[worker, depth, 1] = node, action
            dag.visits[node, action] += 1
            last, node, depth = node, dag.child[node, action], depth + 1
        paths[worker, depth, 0] = -1
        ends[worker] = last if action == stop else -1
        wanted = action == stop
        for other in range(worker):
            wanted &= ends[other] != last
        rewards += wanted
        for column in range(dag.states.shape[1]):
            requests[worker, column] = dag.states[last, column]
        requests[worker, -2], requests[worker, -1] = -1 if action == stop else action, wanted
    return rewards


@njit(cache=True, nogil=True)
def back_up(dag: Dag, node: int, action: int, use_pb: bool) -> None:
    """Sets an inner edge from its child. It is complete only if all of the child's edges are."""
    child = dag.child[node, action]
    top, total, is_open = -math.inf, 0.0, False
    for onward in range(dag.log_flow.shape[1]):
        is_open |= dag.is_open[child, onward]
        if dag.log_flow[child, onward] > top:
            top = dag.log_flow[child, onward]
    for log_flow in dag.log_flow[child]:
        if log_flow > -math.inf:
            total += math.exp(log_flow - top)
    shaping = dag.energy[node] - dag.energy[child]
    if use_pb:
        shaping += dag.log_pb[child, dag.slot[node, action]]
    dag.log_flow[node, action] = shaping + top + math.log(total) if total else -math.inf
    dag.is_open[node, action] = is_open


@njit(cache=True, nogil=True)
def absorb(
    dag: Dag,
    table: np.ndarray,
    count: int,
    paths: np.ndarray,
    requests: np.ndarray,
    found: Expansion,
    use_reward: bool,
    use_pb: bool,
    use_energy: bool,
) -> int:
    """Expands and backs up each path; an empty path adds a root. Returns the number of nodes."""
    stop = dag.log_flow.shape[1] - 1
    for worker in range(len(paths)):
        depth = 0
        while paths[worker, depth, 0] >= 0:
            depth += 1
        node, action = paths[worker, depth - 1, 0], paths[worker, depth - 1, 1]
        if depth and action == stop:
            if use_reward and requests[worker, -1]:
                dag.log_flow[node, stop] = np.float64(found.log_reward[worker]) + dag.energy[node]
            dag.is_open[node, stop] = False
            depth -= 1
        elif not depth or dag.child[node, action] == UNKNOWN:
            child = find_or_add(table, dag.states, count, found.states[worker])
            if depth:
                dag.child[node, action], dag.slot[node, action] = child, found.slots[worker]
            if child == count:
                count += 1
                dag.energy[child] = found.energy[worker] if use_energy else 0.0
                for onward in range(stop + 1):
                    dag.log_flow[child, onward] = found.log_flow[worker, onward] + dag.energy[child]
                    dag.is_open[child, onward] = found.legal[worker, onward]
                    dag.prior[child, onward] = dag.log_flow[child, onward]
                    dag.child[child, onward], dag.visits[child, onward] = UNKNOWN, 0
                for slot in range(dag.log_pb.shape[1]):
                    dag.log_pb[child, slot] = found.log_pb[worker, slot]
        for step in range(depth - 1, -1, -1):
            back_up(dag, int(paths[worker, step, 0]), int(paths[worker, step, 1]), use_pb)
    return count


@njit(cache=True)
def sweep(dag: Dag, order: np.ndarray, use_pb: bool) -> None:
    """Backs up every known edge, children first."""
    for node in order[::-1]:
        for action in range(dag.child.shape[1]):
            if dag.child[node, action] != UNKNOWN:
                back_up(dag, int(node), action, use_pb)
