"""Trajectories that follow a search (Algorithm 2 of the MCDS paper)."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, PRNGKeyArray

from anabranch.arrays import Saved, States, section
from anabranch.sampling.expand import Expander
from anabranch.sampling.sources import Context, OnPolicy
from anabranch.sampling.trajectories import Trajectories
from anabranch.sampling.walks import Walker
from anabranch.search.guide import Guide, build_guide
from anabranch.search.search import Mode


class _Found(NamedTuple):
    states: States
    log_flow: Float[np.ndarray, "nodes actions+1"]


@dataclass(kw_only=True)
class SearchGuided(OnPolicy):
    """The first `guided` walks follow a DAG that is rebuilt every `period` steps.

    They share one loop with the on-policy walks. Where the search is all compiled calls, it runs
    beside training, from the weights of `lag` steps before it is due.
    """

    expander: Expander
    guided: int
    budget: int
    workers: int
    period: int
    mode: Mode
    lag: int

    def __post_init__(self) -> None:
        self.expander.require_mode(self.mode)
        self._thread = ThreadPoolExecutor(1)
        self._lag = self.lag if self.expander.is_fused else 0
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
        search = self.expander.search(
            context.walker.params, self.mode, self.workers, [*context.seed, due]
        )
        search.run(self.budget)
        return self._publish(_Found(search.dag.states, search.dag.log_flow))

    def _publish(self, found: _Found) -> tuple[_Found, Guide]:
        capacity = self.budget + len(self.expander.model.graph.roots)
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
