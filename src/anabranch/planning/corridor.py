"""The states that lie on a task's short plans, and the flows through them.

A sampler that has never reached the goal has nothing to learn from, so a best-first search goes
ahead of it. Where that search meets every state, the flows are exact.
"""

import heapq
import math
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int
from numba import njit

from anabranch.planning.environment import MAX_HORIZON, STEP_COST
from anabranch.planning.task import Task

# Steps beyond the shortest plan; states met before giving up; and after the first plan.
SLACK, MOST_STATES, MORE_STATES = 4, 1_000_000, 40_000
FAR = 1 << 30
Table = Int[np.ndarray, "actions most"]  # atoms, padded with -1


@njit(cache=True)
def _relaxed_length(
    facts: Bool[np.ndarray, " atoms"], goals: Int[np.ndarray, " goals"], needs: Table, adds: Table
) -> int:
    """Of a plan in which nothing is ever deleted (Hoffmann and Nebel, 2001)."""
    costs, makers, changed = np.where(facts, 0, FAR), np.full(len(facts), -1), True
    while changed:
        changed = False
        for action in range(len(needs)):
            cost, worst = 1, 0
            for atom in needs[action]:
                if atom >= 0:
                    cost, worst = cost + costs[atom], max(worst, costs[atom])
            # Sums can double at each step, and must not come to mean "never".
            cost = FAR if worst == FAR else min(cost, FAR - 1)
            for atom in adds[action]:
                if atom >= 0 and cost < costs[atom]:
                    costs[atom], makers[atom], changed = cost, action, True
    used, pending = np.zeros(len(needs), np.bool_), list(goals)
    while pending:
        atom = pending.pop()
        if atom >= 0 and costs[atom] == FAR:
            return FAR
        if atom >= 0 and costs[atom] and not used[makers[atom]]:
            used[makers[atom]] = True
            pending.extend(needs[makers[atom]])
    return int(used.sum())


def _table(task: Task, masks: Sequence[int]) -> Table:
    table = np.full((len(masks), max(map(int.bit_count, masks), default=0)), -1)
    for row, mask in zip(table, masks, strict=True):
        row[: mask.bit_count()] = np.flatnonzero(task.flags(mask))
    return table


class Corridor:
    def __init__(self, task: Task, horizon: int | None) -> None:
        self.task, self._most = task, MAX_HORIZON if horizon is None else horizon
        actions = task.actions.values()
        self._relaxed = (
            _table(task, [task.wanted])[0],
            _table(task, [action.needs for action in actions]),
            _table(task, [action.adds for action in actions]),
        )
        self._numbers: dict[int, int] = {}
        self._facts, self._depths, self._estimates = list[int](), list[int](), list[int]()
        self._children: dict[int, list[int]] = {}
        self._depths[self._number(task.start)] = 0
        self._open, self.shortest = {0}, FAR
        self.estimate = self._estimates[0]  # of a plan's length

    @property
    def states(self) -> int:
        return len(self._facts)

    @property
    def is_hopeless(self) -> bool:
        return not self._open and self.shortest == FAR

    @property
    def horizon(self) -> int:
        return min(self.shortest + SLACK, self._most)

    def search(self, is_late: Callable[[], bool], more: int = MORE_STATES) -> bool:
        """Greedily to a first plan, and then around it, shortest first. Says if there is one."""
        self._explore(3, lambda: self.shortest < FAR or self.states > MOST_STATES or is_late())
        if self.shortest == FAR:
            return False
        enough = self.states + more
        self._explore(1, lambda: self.states > enough or is_late())
        self._log_flows = self._back_up()
        return True

    def logits(self, facts: int, actions: Sequence[str], left: int) -> Float[np.ndarray, " n"]:
        children = [self._numbers.get(self.task.apply(facts, action), -1) for action in actions]
        return self._log_flows[left - 1, children]

    def _number(self, facts: int) -> int:
        if facts not in self._numbers:
            self._numbers[facts] = self.states
            self._facts.append(facts)
            self._depths.append(FAR)
            length = _relaxed_length(self.task.flags(facts), *self._relaxed)
            self._estimates.append(max(length, bool(self.task.unmet(facts))))
        return self._numbers[facts]

    def _explore(self, greed: int, is_over: Callable[[], bool]) -> None:
        def entry(i: int) -> tuple[int, int, int]:
            return self._depths[i] + greed * self._estimates[i], self._estimates[i], i

        task, heap = self.task, sorted(map(entry, self._open))
        while heap and not is_over():
            promise, estimate, i = heapq.heappop(heap)
            if i not in self._open:
                continue
            self._open.remove(i)
            depth, facts = self._depths[i], self._facts[i]
            if not estimate:
                self.shortest = min(self.shortest, depth)
            elif depth < self._most and promise < min(self.shortest + SLACK + 1, FAR):
                if i not in self._children:
                    after = (task.apply(facts, action) for action in task.legal(facts))
                    self._children[i] = list(map(self._number, after))
                for child in self._children[i]:
                    if depth + 1 < self._depths[child]:
                        self._depths[child] = depth + 1
                        self._open.add(child)
                        heapq.heappush(heap, entry(child))

    def _back_up(self) -> Float[np.ndarray, "steps_left states+1"]:
        """The last column stands for the states that were not met."""
        inner = [i for i, children in self._children.items() if children]
        sizes = [len(self._children[i]) for i in inner]
        children = np.array([child for i in inner for child in self._children[i]], int)
        starts = np.cumsum([0, *sizes])[:-1]
        rows = [np.where(np.array([*self._estimates, 1]) == 0, 0, -math.inf).astype(np.float32)]
        while inner and len(rows) <= self.horizon:
            rows.append(rows[0].copy())
            rows[-1][inner] = np.logaddexp.reduceat(rows[-2][children], starts) - STEP_COST
            if rows[-1][0] > -math.inf:
                self.shortest = min(self.shortest, len(rows) - 1)
        return np.array(rows)
