"""Training one policy on several tasks, with the library's own learner, walks and search."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal, cast

import jax
import numpy as np
from jaxtyping import Float

from anabranch import objectives
from anabranch.arrays import Array, States, power_of_two
from anabranch.errors import require
from anabranch.planning.corridor import Corridor
from anabranch.planning.graph import Place, PlanGraph
from anabranch.planning.task import Task
from anabranch.policies.model import Model, Params
from anabranch.policies.network import Heads, Network, Weights
from anabranch.sampling.expand import Expander
from anabranch.sampling.guided import SearchGuided
from anabranch.sampling.memory import Memory
from anabranch.sampling.sources import Context, OnPolicy
from anabranch.sampling.trajectories import Trajectories, concatenate
from anabranch.sampling.walks import Walker
from anabranch.search.guide import build_guide
from anabranch.search.search import DagSearch
from anabranch.training.learner import Learner, Scores

Recipe = Literal["default", "paper", "on-policy"]
Objective = Literal["likelihood", "db", "subtb", "tb", "variance"]
# Trajectories drawn from a finished search at once, and a search's workers for each task.
POOL, WORKERS = 1024, 4


def likelihood(steps: objectives.Steps) -> objectives.PerTrajectory:
    """On trajectories from exact flows, its minimum is the GFlowNet's own forward policy."""
    return -steps.log_pf.sum(axis=1)


class Given(Network):
    """Its input is its logits."""

    compiled, lists_actions, weights = True, True, []

    def apply(self, bound: Weights, features: Array) -> Heads:
        return Heads(features, None, 0 * features[:, 0])

    def module(self, weights: Weights) -> None:
        return None


def evenly(places: Sequence[Place], width: int) -> Float[np.ndarray, "n width"]:
    return np.zeros((len(places), width), np.float32)


def walker_for(graph: PlanGraph, network: Network, weights: Weights) -> Walker:
    zeros = np.zeros(len(graph.roots), np.float32)
    model = Model(graph, network, learn_backward=False, forward_looking=graph.has_energy)
    return Walker(model, Params(weights, zeros, [], zeros))


class _Rewards:
    """All that a search asks of a scorer."""

    is_fused = False

    def __init__(self, graph: PlanGraph) -> None:
        self.graph = graph

    def __call__(self, states: States) -> Float[np.ndarray, " n"]:
        return self.graph.log_rewards(states)


class Teacher:
    """Trajectories from a search that needs no network: corridors, or else exhausted MCDS."""

    def __init__(self, graph: PlanGraph, corridors: Mapping[Task, Corridor] | None) -> None:
        describe = partial(_along, corridors) if corridors else evenly
        self.walker, self._guide = walker_for(graph.described_by(describe), Given(), []), None
        self._pool: list[Trajectories] = []
        if not corridors:
            rewards: Any = _Rewards(graph)
            expand = partial(Expander(self.walker.model, rewards).expand, self.walker.params)
            self.search = search = DagSearch(expand, graph.roots, graph.max_steps, workers=256)
            while not search.exhausted:
                search.run(1 << 16)
            dag = search.dag
            self._guide = build_guide(dag.states, dag.log_flow, power_of_two(search.nodes))

    def draw(self, key: Array, count: int) -> Trajectories:
        if not self._pool:
            roots, size = self.walker.model.graph.roots, -(-POOL // count) * count
            turns = np.random.default_rng(np.asarray(jax.random.key_data(key))).permutation(size)
            drawn = self.walker.forward(
                key, size, guide=self._guide, guided=size, starts=roots[turns % len(roots)]
            )
            parts = (np.split(field, size // count) for field in drawn)
            self._pool = [Trajectories(*fields) for fields in zip(*parts, strict=True)]
        return self._pool.pop()


def _along(
    corridors: Mapping[Task, Corridor], places: Sequence[Place], width: int
) -> Float[np.ndarray, "n width"]:
    logits = evenly(places, width)
    for row, (env, state, actions) in zip(logits, places, strict=True):
        if actions:
            left = env.horizon - state.steps
            row[: len(actions)] = corridors[env.task].logits(state.facts, actions, left)
    return logits


class Lessons:
    """`default` learns from a teacher; `paper` from MCDS, rebuilt once for each turn of the tasks.

    Except under the likelihood, half of each batch is on-policy.
    """

    def __init__(
        self,
        walker: Walker,
        teacher: Teacher | None,
        objective: Objective,
        optimizer: Any,
        batch_size: int,
        search_budget: int,
        seed: int,
    ) -> None:
        self.model, self.teacher, self.batch_size, self.seed = (
            walker.model,
            teacher,
            batch_size,
            seed,
        )
        self.graph = cast(PlanGraph, self.model.graph)
        self.steps, tasks = 0, len(self.graph.roots)
        known = {"likelihood": likelihood} | objectives.OBJECTIVES
        self._taught = batch_size if objective == "likelihood" else batch_size // 2 * bool(teacher)
        require(
            teacher or not self._taught, "the likelihood needs the default recipe's exact flows"
        )
        self.learner = Learner(
            self.model,
            known[objective],
            optimizer,
            log_size=0,
            side_flow=search_budget > 0,
            center=True,
            average=teacher is not None,
        )
        self.needs_flows = self.learner.side_flow or "log_flow" in self.learner.reads
        self.state, self._rewards = self.learner.init(), _Rewards(self.graph)
        self.source = OnPolicy()
        if search_budget:
            self.source = SearchGuided(
                expander=Expander(self.model, self._rewards),  # type: ignore[arg-type]
                guided=batch_size // 2,
                budget=search_budget * tasks,
                workers=min(WORKERS * tasks, 256),
                period=tasks,
                mode="energy" if self.graph.has_energy else "terminating",
                rule="flow",
                lag=0,
                remembered=0,
            )

    @property
    def weights(self) -> Weights:
        return (self.state.average or self.state.params).weights

    def step(self) -> float:
        key, parts = jax.random.fold_in(jax.random.key(self.seed), self.steps), []
        if self.teacher:
            parts.append(self.teacher.draw(key, self._taught))
        if own := self.batch_size - self._taught:
            walker, rewards = Walker(self.model, self.state.params), self._rewards
            context = Context(self.steps, [self.seed], walker, rewards, Memory(1))  # type: ignore[arg-type]
            parts.append(self.source.propose(walker, key, own, self.source.plan(context, own)[0]))
        batch = concatenate(parts)
        self.state, stats = self.learner.update(
            self.state, batch, Scores(self._rewards(batch.ends))
        )
        self.steps += 1
        return float(np.mean(stats.loss))
