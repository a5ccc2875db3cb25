"""Small environments with known answers."""

import itertools
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp

import anabranch as ab

SMALL = {"width": 32, "progress": False}


class RandomDag:
    """Node 0 is the root. Two edges may join the same nodes; some rewards are zero."""

    def __init__(self, seed, zeros=True, actions=3):
        rng = np.random.default_rng(seed)
        self.size = n = int(rng.integers(4, 14))
        self.child = np.full((n, actions), -1)
        for node in range(1, n):
            free = np.argwhere(self.child[:node] < 0)
            for parent, action in rng.permutation(free)[: rng.integers(1, 3)]:
                self.child[parent, action] = node
        self.edges = [np.argwhere(self.child == node).tolist() for node in range(n)]
        self.slot = np.zeros_like(self.child)
        self.log_pb = np.full((n, 2), -np.inf)
        self.parent = np.zeros((n, 2, 2), int)
        for node, edges in enumerate(self.edges[1:], 1):
            self.log_pb[node, : len(edges)] = np.log(rng.dirichlet(np.ones(len(edges))))
            self.parent[node, : len(edges)] = edges
            for slot, (parent, action) in enumerate(edges):
                self.slot[parent, action] = slot
        stops = (self.child < 0).all(axis=1) | (rng.random(n) < 0.5)
        self.allowed = np.column_stack([self.child >= 0, stops])
        self.log_rewards = np.where(stops, rng.normal(0, 2, n), -np.inf)
        if zeros:
            self.log_rewards[:-1][rng.random(n - 1) < 0.3] = -np.inf
        self.energies = rng.normal(0, 2, n)

    def flows(self, terminal=None, log_pb=None):
        """The true log-flow of each edge, children first."""
        log_pb = self.log_pb if log_pb is None else log_pb
        flows = np.full(self.allowed.shape, -np.inf)
        flows[:, -1] = self.log_rewards if terminal is None else terminal
        for node in reversed(range(self.size)):
            for action in np.flatnonzero(self.child[node] >= 0):
                child = self.child[node, action]
                flows[node, action] = (
                    logsumexp(flows[child]) + log_pb[child, self.slot[node, action]]
                )
        return flows

    def paths(self):
        counts = np.eye(self.size)[0]
        for node in range(1, self.size):
            counts[node] = sum(counts[parent] for parent, _ in self.edges[node])
        return counts

    def ends(self, flows):
        """Where the policy that follows these edge flows stops."""
        visits = np.eye(self.size)[0]
        with np.errstate(invalid="ignore"):
            policy = np.nan_to_num(np.exp(flows - logsumexp(flows, axis=1, keepdims=True)))
        for node in range(1, self.size):
            visits[node] = sum(visits[p] * policy[p, action] for p, action in self.edges[node])
        return visits * policy[:, -1]


class TableEnv:
    """A RandomDag as a JAX environment."""

    def __init__(self, dag, energy=False):
        self.dag, self.max_steps = dag, dag.size
        if energy:
            self.energy = lambda node: jnp.asarray(dag.energies)[node]

    def start(self):
        return 0

    def legal(self, node):
        return jnp.asarray(self.dag.allowed)[node, :-1]

    def can_stop(self, node):
        return jnp.asarray(self.dag.allowed)[node, -1]

    def step(self, node, action):
        return jnp.asarray(self.dag.child)[node, action], jnp.asarray(self.dag.slot)[node, action]

    def incoming(self, node):
        return jnp.isfinite(self.dag.log_pb)[node]

    def undo(self, node, slot):
        return tuple(jnp.asarray(self.dag.parent)[node, slot])

    def log_reward(self, node):
        return jnp.asarray(self.dag.log_rewards)[node]

    def features(self, node):
        return jax.nn.one_hot(node, self.dag.size)


class Tabular(eqx.Module):
    table: jax.Array

    def __call__(self, features):
        return features.ravel() @ self.table


def exact_policy(dag, forward_looking=False):
    """Its forward logits are the true edge flows, so it is exact under flow matching too."""
    flows = dag.flows() + forward_looking * dag.energies[:, None]
    table = np.column_stack([flows, dag.log_pb, logsumexp(flows, axis=1)])
    return Tabular(jnp.asarray(np.nan_to_num(table, neginf=0), jnp.float32))


class Subsets:
    """Plain Python. It refuses illegal actions, and counts its rewards."""

    def __init__(self, items="abcd"):
        self.items, self.scored = items, []

    def start(self):
        return frozenset()

    def actions(self, chosen):
        return set(self.items) - chosen

    def step(self, chosen, item):
        assert item not in chosen
        return chosen | {item}

    def can_stop(self, chosen):
        return True

    def log_reward(self, chosen):
        self.scored.append(chosen)
        return self.truth(chosen)

    def truth(self, chosen):
        return ("a" in chosen) * 1.5 - ("b" in chosen) + math.cos(2 * len(chosen))

    def everything(self):
        sizes = range(len(self.items) + 1)
        return [frozenset(c) for n in sizes for c in itertools.combinations(self.items, n)]


class SubsetsWithParents(Subsets):
    def parents(self, chosen):
        return [(chosen - {item}, item) for item in chosen]


class Counted:
    """A Python reward on words that remembers its calls."""

    def __init__(self, shift=0.0):
        self.calls, self.shift = [], shift

    def __call__(self, word):
        self.calls.append(word)
        return self.truth(word) + self.shift

    @staticmethod
    def truth(word):
        return word.count("A") - 0.7 * word.count("AC") + 0.4 * (word[-1:] == "G")


def words(alphabet, length):
    return ["".join(letters) for letters in itertools.product(alphabet, repeat=length)]


def total_variation(sampler, objects, log_rewards, **condition):
    """The worse of the sampler and its policy alone."""
    target = np.exp(np.array(log_rewards) - logsumexp(log_rewards))
    both = sampler, sampler.policy_alone()
    return max(np.abs(np.exp(s.log_prob(objects, **condition)) - target).sum() / 2 for s in both)


def grid(size=6):
    return ab.envs.Hypergrid(2, size, "easy")
