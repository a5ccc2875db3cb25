"""A search that can be held, inspected and continued."""

from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import numpy as np
from jaxtyping import Float, Int
from scipy.special import logsumexp, softmax

from anabranch.arrays import STOP, States, chunks, fit_actions
from anabranch.errors import BrokenEnvironment, TooLarge, require
from anabranch.graphs.index import StateIndex
from anabranch.graphs.listing import push, topological_order
from anabranch.search import kernels
from anabranch.search.kernels import UNKNOWN, Dag, Expansion

# Terminating rewards (eq. 5); the same with the model's estimate for each reward; intermediate
# energies (eq. 6); and the tree backup of MCTS (eq. 3), which counts every path to an object.
Mode = Literal["terminating", "no-reward", "energy", "tree"]
Rule = Literal["flow", "optimistic", "ments", "disagreement"]
# Each row is a state, an action, and whether the state's reward is wanted.
Requests = Int[np.ndarray, "workers state+2"]
Expand = Callable[[Requests], Expansion]

MAX_BYTES = 4 << 30
MAX_WORKERS = 4096
# Each array with a column for each action: its type, and its value where there is no action.
EDGE_FIELDS = {
    "log_flow": (np.float64, -np.inf),
    "is_open": (np.bool_, False),
    "child": (np.int32, UNKNOWN),
    "slot": (np.int32, UNKNOWN),
    "prior": (np.float32, -np.inf),
    "visits": (np.int32, 0),
}


class Paths(NamedTuple):
    states: Int[np.ndarray, "n time state"]
    actions: Int[np.ndarray, "n time"]
    slots: Int[np.ndarray, "n time"]  # by which each state was entered
    length: Int[np.ndarray, " n"]
    log_reward: Float[np.ndarray, " n"]


class DagSearch:
    """Each round of `workers` simulations shares one call of `expand`, always of that many rows."""

    def __init__(
        self,
        expand: Expand,
        roots: States,
        max_steps: int,
        mode: Mode = "terminating",
        workers: int = 16,
        seed: int | list[int] = 0,
        rule: Rule = "flow",
    ) -> None:
        require(rule in get_args(Rule), f"the search rule must be one of {get_args(Rule)}")
        self._rule = get_args(Rule).index(rule)
        require(mode in get_args(Mode), f"the search mode must be one of {get_args(Mode)}")
        require(1 <= workers <= MAX_WORKERS, f"a search takes 1 to {MAX_WORKERS} workers")
        self.expand, self.mode, self.roots = expand, mode, len(roots)
        self.simulations = 0
        self._random = np.random.SeedSequence(seed).generate_state(1, np.uint64)
        self._index = StateIndex(roots.shape[1])
        self._paths = np.empty((workers, max_steps + 2, 2), np.int32)
        self._requests = np.zeros((workers, roots.shape[1] + 2), np.int32)
        self._dag = Dag(
            self._index.rows,
            **{name: np.empty((0, 1), dtype) for name, (dtype, _) in EDGE_FIELDS.items()},
            log_pb=np.empty((0, 1), np.float32),
            energy=np.empty(0),
        )
        self._add_nodes(roots)

    @property
    def dag(self) -> Dag:
        """Views of the search's own arrays; the roots come first."""
        return Dag(*(array[: self.nodes] for array in self._dag))

    @property
    def nodes(self) -> int:
        return self._index.count

    @property
    def edges(self) -> int:
        """Between states; edges to the sink are not counted."""
        return int((self.dag.child != UNKNOWN).sum())

    @property
    def exhausted(self) -> bool:
        return not self._dag.is_open[: self.roots].any()

    @property
    def log_flows(self) -> Float[np.ndarray, " nodes"]:
        """Plain log F of each node."""
        return logsumexp(self.dag.log_flow, axis=1) - self.dag.energy

    def run(self, budget: int) -> None:
        """Runs `budget` more simulations, or until the search is exhausted."""
        require(budget >= 0, "a search's budget cannot be negative")
        end, workers = self.simulations + budget, len(self._paths)
        roots = np.zeros(workers, np.int32)
        while self.simulations < end and not self.exhausted:
            count = min(workers, end - self.simulations)
            if self.roots > 1:
                unfinished = np.flatnonzero(self._dag.is_open[: self.roots].any(axis=1))
                roots[:] = unfinished[(self.simulations + np.arange(workers)) % len(unfinished)]
            self._requests[count:, -2:] = STOP, False
            if (
                kernels.select(
                    self._dag, roots[:count], self._rule, self._random, self._paths, self._requests
                )
                < 0
            ):
                raise BrokenEnvironment("no cycle, and no path over max_steps, is allowed")
            if self.mode == "no-reward":
                self._requests[:, -1] = False
            self._absorb(count)
            self.simulations += count

    def adopt(self, paths: Paths) -> None:
        """Takes in whole trajectories and their rewards; the rest is the model's as it is now."""
        visited = np.arange(paths.actions.shape[1]) < paths.length[:, None]
        distinct = StateIndex(paths.states.shape[2])
        distinct.add(paths.states[visited])
        self._add_nodes(distinct.states)
        dag, nodes = self._dag, self._index.find(paths.states[visited])
        actions, slots = paths.actions[visited], paths.slots[visited]
        (moves,), ends = np.nonzero(actions != STOP), nodes[actions == STOP]
        dag.child[nodes[moves], actions[moves]] = nodes[moves + 1]
        dag.slot[nodes[moves], actions[moves]] = slots[moves + 1]
        dag.log_flow[ends, STOP], dag.is_open[ends, STOP] = (
            paths.log_reward + dag.energy[ends],
            False,
        )
        self.sweep()

    def sweep(self) -> None:
        """Mends the edges that a backup along another path left stale."""
        kernels.sweep(self._dag, self._known_edges()[0], self.mode != "tree")

    def distribution(self) -> Float[np.ndarray, " nodes"]:
        """The chance that the search's policy stops at each node, without leaving the DAG."""
        dag, visits = self.dag, (np.arange(self.nodes) < self.roots).astype(float)
        with np.errstate(invalid="ignore"):
            policy = np.nan_to_num(softmax(dag.log_flow, axis=1)).astype(np.float32)
        push(*self._known_edges(), policy[dag.child != UNKNOWN], visits)
        return visits * policy[:, STOP]

    def _known_edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """An order of the nodes with parents first, each node's first edge, and the children."""
        child = self.dag.child
        known = child != UNKNOWN
        first = np.cumsum(np.append(0, known.sum(axis=1)))
        arrivals = np.bincount(child[known], minlength=self.nodes).astype(np.int32)
        order = topological_order(first, child[known], arrivals)
        if arrivals.any():
            raise BrokenEnvironment("no cycle is allowed, and the search found one")
        return order, first, child[known]

    def _add_nodes(self, states: States) -> None:
        self._paths[:, 0] = -1
        for count, (some,) in chunks(len(self._paths), states):
            self._requests[:, :-2], self._requests[:, -2:] = some, (STOP, False)
            self._absorb(count)

    def _absorb(self, count: int) -> None:
        found = self._make_room(self.expand(self._requests), count)
        self._index.count = kernels.absorb(
            self._dag,
            self._index.table,
            self.nodes,
            self._paths[:count],
            self._requests,
            found,
            self.mode != "no-reward",
            self.mode != "tree",
            self.mode == "energy",
        )

    def _make_room(self, found: Expansion, count: int) -> Expansion:
        """Grows the arrays, also in width where the number of actions varies by state."""
        dag = self._dag
        widths = dag.log_flow.shape[1], dag.log_pb.shape[1]
        if self.nodes + count > len(dag.states) or widths != _widths(found):
            actions, slots = map(max, widths, _widths(found))
            if (self.nodes + count) * (
                25 * actions + 4 * slots + 4 * dag.states.shape[1]
            ) > MAX_BYTES:
                raise TooLarge(f"the search has {self.nodes:,} nodes, and may not pass 4 GiB")
            self._index.reserve(max(count, 128))
            if len(self._index.rows) > len(dag.states) or (actions, slots) != widths:
                self._dag = _grown(self.dag, self._index.rows, actions, slots)
            if (actions, slots) != widths:
                taken = self._paths[..., 1]
                taken[taken == widths[0] - 1] = actions - 1
            if (actions, slots) != _widths(found):
                found = found._replace(
                    log_flow=fit_actions(found.log_flow, actions, -np.inf),
                    legal=fit_actions(found.legal, actions, False),
                    log_pb=np.pad(found.log_pb, ((0, 0), (0, slots - found.log_pb.shape[1]))),
                )
        return found


def _widths(found: Expansion) -> tuple[int, int]:
    return found.log_flow.shape[1], found.log_pb.shape[1]


def _grown(dag: Dag, states: States, actions: int, slots: int) -> Dag:
    def longer(array: np.ndarray) -> np.ndarray:
        new = np.empty((len(states), *array.shape[1:]), array.dtype)
        new[: len(array)] = array
        return new

    edges = {f: fit_actions(getattr(dag, f), actions, fill) for f, (_, fill) in EDGE_FIELDS.items()}
    more_slots = np.zeros((len(dag.log_pb), slots - dag.log_pb.shape[1]), np.float32)
    rest = {"log_pb": np.hstack([dag.log_pb, more_slots]), "energy": dag.energy}
    return Dag(states, **{name: longer(array) for name, array in (edges | rest).items()})
