"""A task as a plain Python environment, with the MCDS paper's step count and reward."""

import math
from numbers import Integral
from typing import Any, Literal, NamedTuple

from anabranch.envs.rewards import PythonReward
from anabranch.errors import require
from anabranch.planning.task import Task, written

MAX_HORIZON = 1000
# In nats. Each spare step multiplies the plans by about the number of actions, and this must
# outweigh that.
STEP_COST = 2.5


class State(NamedTuple):
    facts: int
    steps: int
    plan: tuple[str, ...] = ()


class Environment:
    """R is 100 if the goal holds after `horizon` steps, else 10 times the share of it that does.

    An object is a final state or, with `sample="plans"`, the actions that led to one. With
    `at_most`, the goal ends a plan early, and each step lowers the reward.
    """

    def __init__(
        self,
        task: Task,
        horizon: int,
        sample: Literal["states", "plans"] = "states",
        at_most: bool = False,
    ) -> None:
        require(
            isinstance(horizon, Integral) and 0 <= horizon <= MAX_HORIZON,
            f"the horizon must be a whole number from 0 to {MAX_HORIZON:,}",
        )
        require(sample in ("states", "plans"), "sample is states or plans")
        self.task, self.horizon, self.sample, self.at_most = task, int(horizon), sample, at_most
        self.is_tree = sample == "plans"
        self.log_reward = PythonReward(self.score, cheap=True)
        if self.is_tree:
            self.parents = self._shorter_plan

    def start(self) -> State:
        return State(self.task.start, 0)

    def actions(self, state: State) -> list[str]:
        is_done = self.at_most and not self.task.unmet(state.facts)
        return [] if is_done or state.steps == self.horizon else self.task.legal(state.facts)

    def step(self, state: State, action: str) -> State:
        plan = (*state.plan, action) if self.is_tree else ()
        return State(self.task.apply(state.facts, action), state.steps + 1, plan)

    def reward(self, facts: int) -> float:
        return 10 * self.task.share_met(facts) if self.task.unmet(facts) else 100.0

    def cost(self, state: State) -> float:
        return STEP_COST * state.steps * self.at_most

    def score(self, state: State) -> float:
        reward = self.reward(state.facts)
        return math.log(reward) - self.cost(state) if reward else -math.inf

    def features(self, state: State) -> list[Any]:
        return [*self.task.flags(state.facts), *(state.steps == i for i in range(self.horizon + 1))]

    def state_text(self, state: State) -> str:
        facts, goal = (self._written(x) for x in (state.facts, self.task.wanted))
        return f"{facts}. Goal: {goal}. Steps left: {self.horizon - state.steps}"

    def readable(self, state: State) -> str:
        if self.is_tree:
            return " ".join(state.plan)
        return self._written(state.facts) + f" after {state.steps}" * (state.steps < self.horizon)

    def encode(self, text: str) -> State:
        text, _, steps = text.lower().partition(") after ")
        items = [f"({' '.join(x.strip('() ').split())})" for x in text.split(")") if x.strip()]
        if not self.is_tree:
            bits = {written(atom): 1 << i for i, atom in enumerate(self.task.atoms)}
            return State(sum(bits[item] for item in set(items)), int(steps or self.horizon))
        state = self.start()
        for item in items:
            require(item in self.actions(state), f"{item} is not legal there")
            state = self.step(state, item)
        return state

    def _shorter_plan(self, state: State) -> list[tuple[State, str]]:
        return [(self.encode(" ".join(state.plan[:-1])), state.plan[-1])] if state.plan else []

    def _written(self, facts: int) -> str:
        return " ".join(sorted(map(written, self.task.listed(facts))))
