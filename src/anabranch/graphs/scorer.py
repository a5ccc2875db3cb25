"""Calls the reward: counted, checked, within a budget, and never twice for a costly object."""

import math
import threading
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from anabranch.arrays import Array, States, in_chunks
from anabranch.envs.rewards import JaxReward, PythonReward, TableReward
from anabranch.errors import BrokenEnvironment, BrokenReward, require
from anabranch.graphs.base import Graph
from anabranch.graphs.calls import Arguments, Workers, arguments_text, as_log_reward, call_each
from anabranch.graphs.compiled import trace
from anabranch.graphs.ledger import Ledger

LogRewards = Float[Array, " n"]


class BudgetSpent(Exception):
    """Scoring these objects would overrun the budget. None of them was scored."""


class Stopped(Exception):
    """Scoring was cut short. What it had paid for is in the ledger."""


class Scorer:
    """Gives log R divided by the temperature.

    A JAX reward with no budget and no data is *fused*: compiled code evaluates it for every
    trajectory. Any other goes through the ledger, once for each distinct object.
    """

    def __init__(
        self,
        graph: Graph,
        temperature: float = 1.0,
        budget: int | None = None,
        workers: Workers | None = None,
        ledger: Ledger | None = None,
        has_data: bool = False,
    ) -> None:
        self.graph, self.reward, workers = graph, graph.reward, workers or Workers()
        self.temperature, self.budget, self.workers = temperature, budget, workers
        self.ledger = ledger or Ledger()
        self.is_jax = isinstance(self.reward, JaxReward)
        self.is_fused = self.is_jax and budget is None and not has_data
        # Evaluation reads a free reward without counting, and may list the space for a cheap one.
        self.is_free = not isinstance(self.reward, PythonReward)
        self.is_cheap = self.is_free or (getattr(self.reward, "cheap", False) and budget is None)
        require(
            not (workers.are_used and self.is_free),
            "workers score a plain Python reward; this one needs none",
        )
        self.fused_calls = 0
        self._counting = threading.Lock()
        # How far into the ledger this run has read. After a crash, the ledger is ahead of it.
        self.used = 0
        # The part of the budget that training may have used by now.
        self.allowance = math.inf if budget is None else budget
        # Asked between a Python reward's calls; if it says yes, scoring ends with Stopped.
        self.should_stop: Callable[[], bool] = lambda: False
        self._named: dict[str, Arguments] = {}
        self._compiled = jax.jit(self._jax_reward, inline=True)
        if self.is_jax:
            shape = trace("log_reward", self._jax_reward, graph.roots[:1]).shape
            if shape != (1,):
                raise BrokenReward(f"a JAX reward must give one number, not shape {shape[1:]}")

    @property
    def calls(self) -> int:
        return self.fused_calls + len(self.ledger.values)

    def on(self, graph: Graph) -> "Scorer":
        """The same reward and ledger, for the same space under other conditions."""
        other = Scorer(graph, self.temperature, self.budget, self.workers, self.ledger)
        other.fused_calls = self.fused_calls
        return other

    def unlimited(self) -> "Scorer":
        other = self.on(self.graph)
        other.budget, other.is_fused = None, self.is_fused
        return other

    def affordable(self, count: int) -> int:
        """As many of `count` new objects as the allowance leaves room for."""
        return int(np.clip(self.allowance - self.used, 0, count))

    def _jax_reward(self, states: States) -> LogRewards:
        assert isinstance(self.reward, JaxReward)
        values = jax.vmap(self.reward.function)(*self.graph.reward_arguments(states))
        return jnp.float32(values[:, 0] if values.shape[1:] == (1,) else values)

    def temper(self, states: States, log_rewards: LogRewards) -> LogRewards:
        return self.graph.temper(states, log_rewards) / self.temperature

    def traced(self, states: States) -> LogRewards:
        """For compiled code, whose caller counts and checks."""
        return self.temper(states, self._compiled(states))

    def count(self, states: States, log_rewards: LogRewards, calls: Array) -> None:
        """Checks and counts what compiled code scored; a search does so from its own thread."""
        self.check(states, log_rewards)
        with self._counting:
            self.fused_calls += int(calls)

    def __call__(self, states: States) -> LogRewards:
        states = np.asarray(states)
        if self.is_fused:
            self.count(states, values := self._look_up(states), len(states))
        else:
            values, reach = self._pay(states, self.budget)
            self.used = max(self.used, reach)
        return self.temper(states, values)

    def inspect(self, states: States, tempered: bool = True) -> LogRewards:
        """For a user who asks to see rewards. It is outside the budget, and teaches nothing."""
        values = self._look_up(states) if self.is_free else self._pay(states, None)[0]
        return self.temper(states, values) if tempered else values

    def is_known(self, states: States) -> Bool[np.ndarray, " n"]:
        """Where `inspect` would cost nothing."""
        return self.is_free | self.was_read(states, len(self.ledger.values))

    def was_read(self, states: States, reach: int) -> Bool[np.ndarray, " n"]:
        """Where the score was given, or lies within the first `reach` of the ledger."""
        positions, given = self.ledger.positions, self.ledger.given
        return np.array(
            [t in given or positions.get(t, reach) < reach for t in self._describe(states)[0]], bool
        )

    def _pay(self, states: States, budget: int | None) -> tuple[LogRewards, int]:
        """Log-rewards by way of the ledger, and how far into it they reach."""
        texts, arguments = self._describe(states)
        positions, given = self.ledger.positions, self.ledger.given
        unknown = {
            text: i for i, text in enumerate(texts) if text not in positions and text not in given
        }
        new = list(unknown.values())
        if new and budget is not None and self.calls + len(new) > budget:
            raise BudgetSpent
        if isinstance(self.reward, PythonReward):
            for rows, values in call_each(self.reward, [arguments[i] for i in new], self.workers):
                self.ledger.add([texts[new[i]] for i in rows], values)
                if not self.workers.are_used and self.should_stop():
                    raise Stopped
        elif new:
            self.ledger.add([texts[i] for i in new], self._look_up(states[new]).tolist())
        found = [positions.get(text, -1) for text in texts]
        values = [
            self.ledger.values[i] if i >= 0 else given[t] for i, t in zip(found, texts, strict=True)
        ]
        return np.array(values), max(found, default=-1) + 1

    def give(self, states: States, log_rewards: LogRewards) -> None:
        self.check(states, log_rewards)
        self.ledger.given |= zip(self._describe(states)[0], log_rewards.tolist(), strict=True)

    def _describe(self, states: States) -> tuple[list[str], list[Arguments]]:
        if self.is_jax:
            is_tempered = not getattr(self.graph, "has_goals", True)
            return [str(row) for row in states[:, is_tempered:].tolist()], []
        arguments = list(zip(*self.graph.reward_arguments(states), strict=True))
        texts = [arguments_text(row) for row in arguments]
        for text, row in zip(texts, arguments, strict=True) if not self.graph.compiled else ():
            if self._named.setdefault(text, row)[0] != row[0]:
                raise BrokenEnvironment(
                    f"two different states read {text}, so they would share a reward; "
                    "make states of tuples, frozensets and dataclasses, or mend their repr"
                )
        return texts, arguments

    def _look_up(self, states: States) -> LogRewards:
        if isinstance(self.reward, TableReward):
            return np.array([self.reward(obj) for obj in self.graph.readable(states)])
        if not len(states):
            return np.zeros(0)
        values = in_chunks(self._compiled, 64 if len(states) <= 1024 else 4096, states)
        self.check(states, values)
        return values.astype(float)

    def check(self, states: States, log_rewards: LogRewards) -> None:
        if not (valid := log_rewards < np.inf).all():
            row = int(np.argmin(valid))
            as_log_reward(log_rewards[row], tuple(self.graph.readable(states[row : row + 1])))
