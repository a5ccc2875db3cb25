"""Several tasks as one graph, with a root for each."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float

from anabranch.arrays import STOP, States
from anabranch.graphs.base import Indices, View
from anabranch.graphs.python import PythonGraph
from anabranch.planning.environment import Environment, State
from anabranch.sampling.trajectories import Trajectories


class Place(NamedTuple):
    env: Environment
    state: State
    actions: tuple[Any, ...]


# From some states and the width of their masks, to a policy's input.
Describe = Callable[[Sequence[Place], int], Any]


class _Several:
    """The first action picks a task. States hold no plan, since what follows does not need it."""

    def __init__(self, envs: Sequence[Environment]) -> None:
        self.envs = envs

    def start(self) -> tuple[()]:
        return ()

    def actions(self, state: Any) -> Sequence[Any]:
        return self.envs[state[0]].actions(state[1]) if state else range(len(self.envs))

    def step(self, state: Any, action: Any) -> tuple[int, State]:
        if not state:
            return action, self.envs[action].start()
        return state[0], self.envs[state[0]].step(state[1], action)._replace(plan=())

    def log_reward(self, state: Any) -> float:
        return self.envs[state[0]].score(state[1])

    def features(self, state: Any) -> list[float]:
        return []


class PlanGraph(PythonGraph):
    """Plans that meet have the same future, so they share a node, and their P_B is 1."""

    _has_menu = True

    def __init__(self, envs: Sequence[Environment], describe: Describe, plans: bool) -> None:
        super().__init__(_Several(envs), counts_paths=plans)
        self.envs, self.describe, self.reward_calls = envs, describe, [0]
        root = self.interner.root
        places = np.argsort(np.array(root.actions)).tolist()
        self.roots = self._rows([self.interner.child(root, place)[0] for place in places])
        for node in self._nodes(self.roots):
            node.incoming.clear()
        self.max_steps = self.depth = max(env.horizon for env in envs)
        self.has_energy = any(env.at_most for env in envs)

    def described_by(self, describe: Describe) -> Self:
        """The same nodes."""
        other = copy.copy(self)
        other.describe = describe
        return other

    def places(self, states: States) -> list[Place]:
        return [Place(self.envs[n.state[0]], n.state[1], n.actions) for n in self._nodes(states)]

    def view(self, states: States) -> View:
        masks, places = self.masks(states), self.places(states)
        costs = np.array([env.cost(state) for env, state, _ in places], np.float32)
        features = self.describe(places, masks.legal.shape[1])
        return View(features, masks, costs, self.condition(states))

    def condition(self, states: States) -> Indices:
        return np.array([node.state[0] for node in self._nodes(states)], np.int32)

    def log_rewards(self, states: States) -> Float[np.ndarray, " n"]:
        self.reward_calls[0] += len(states)
        return np.array([env.score(state) for env, state, _ in self.places(states)], np.float32)

    def plans(self, batch: Trajectories) -> list[list[str]]:
        found = []
        for states, actions in zip(batch.states, batch.actions, strict=True):
            moves = zip(self._nodes(states[actions != STOP]), actions, strict=False)
            found.append([str(node.actions[action]) for node, action in moves])
        return found
