"""Trajectories that follow a search (Algorithm 2 of the MCDS paper)."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from anabranch.arrays import STOP, Saved, States, pad_rows, section
from anabranch.sampling.expand import Expander
from anabranch.sampling.sources import Context, OnPolicy
from anabranch.sampling.trajectories import Trajectories
from anabranch.sampling.walks import Walker
from anabranch.search.guide import Guide, build_guide
from anabranch.search.search import DagSearch, Mode, Paths, Rule


class _Found(NamedTuple):
    states: States
    log_flow: Float[np.ndarray, "nodes actions+1"]


@dataclass(kw_only=True)
class SearchGuided(OnPolicy):
    """The first `guided` walks follow a DAG that is rebuilt every `period` steps.

    They share one loop with the on-policy walks. Where the search is all compiled calls, it runs
    beside training, from the weights of `lag` steps before it is due.

    With `remembered`, the DAG lasts: the search gives its rewards to the memory, and each rebuild
    starts from paths to that many objects there, half the best and half the newest. Its size stays
    bounded, and every estimate in it is fresh.
    """

    expander: Expander
    guided: int
    budget: int
    workers: int
    period: int
    mode: Mode
    rule: Rule
    lag: int
    remembered: int

    def __post_init__(self) -> None:
        self.expander.require_mode(self.mode)
        model = self.expander.model
        self._walk_back = model.fuse(lambda params, *rest: Walker(model, params).backward(*rest))
        self._thread = ThreadPoolExecutor(1)
        self._lag = self.lag if self.expander.is_fused and not self.remembered else 0
        # By the step at which each is due.
        self._searches: dict[int, Future[tuple[_Found, Guide]]] = {}

    def propose(self, walker: Walker, key: PRNGKeyArray, count: int, plan: Guide) -> Trajectories:
        return walker.forward(
            key,
            count,
            epsilon=self.epsilon,
            temperature=self.temperature,
            guide=plan,
            guided=self.guided,
        )

    def plan(self, context: Context, count: int) -> tuple[Guide, int]:
        current = context.step - context.step % self.period
        following = current + self.period
        self._searches.pop(current - self.period, None)
        if current not in self._searches:
            self._hold(current, self._search(context, current))
        _, guide = self._searches[current].result()
        if context.step < following - self._lag:
            return guide, following - self._lag - context.step
        if following not in self._searches:
            self._searches[following] = self._thread.submit(self._search, context, following)
        return guide, following - context.step

    def _search(self, context: Context, due: int) -> tuple[_Found, Guide]:
        (model, params), memory = context.walker, context.memory
        expand = partial(self.expander.expand, params)
        seed, graph = [*context.seed, due], model.graph
        search = DagSearch(
            expand, graph.roots, graph.max_steps, self.mode, self.workers, seed, self.rule
        )
        if self.remembered and len(memory):
            best = np.argsort(-memory.log_rewards, kind="stable")[: -(-self.remembered // 2)]
            newest = np.arange(len(memory))[::-1][: self.remembered // 2]
            rows = pad_rows(np.append(best, newest), self.remembered)
            key = jax.random.key(context.rng.integers(2**31))
            paths = self._walk_back(params, key, memory.states[rows])
            search.adopt(Paths(*map(np.asarray, paths[:4]), memory.log_rewards[rows]))  # type: ignore[call-arg]
        search.run(self.budget)
        dag = search.dag
        if self.remembered and self.mode != "no-reward":
            paid = (dag.visits[:, STOP] > 0) & (memory.find(dag.states) < 0)
            memory.add(dag.states[paid], (dag.log_flow[:, STOP] - dag.energy)[paid])
        return self._publish(_Found(dag.states, dag.log_flow))

    def _publish(self, found: _Found) -> tuple[_Found, Guide]:
        least = self.budget + len(self.expander.model.graph.roots)
        # Sizes grow by fours, since each is compiled for.
        capacity = least * 4 ** math.ceil(math.log(max(len(found.states) / least, 1), 4))
        return found, build_guide(*found, capacity)

    def _hold(self, due: int, result: tuple[_Found, Guide]) -> None:
        self._searches[due] = Future()
        self._searches[due].set_result(result)

    def save(self) -> Saved:
        return {
            f"{due}/{name}": array
            for due, search in self._searches.items()
            for name, array in search.result()[0]._asdict().items()
        }

    def restore(self, saved: Saved) -> None:
        for due in {name.partition("/")[0] for name in saved}:
            self._hold(int(due), self._publish(_Found(**section(due, saved))))
