"""Ways to choose the next event."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from anabranch.schemas.acting.actor import STOP, Plan

WANDER = 0.6
Planner = Literal["schema", "paper", "none"]
Undone = Mapping[str, set[str]]


class Outline(NamedTuple):
    """One graph, by name."""

    parents: Mapping[str, Sequence[str]]
    any_of: frozenset[str] = frozenset()

    def ending_with(self, events: Sequence[str]) -> "Outline":
        """With one more step, STOP, that stands for all of these and whatever they need."""
        return self._replace(parents={**self.parents, STOP: events})

    def needed(self, goal: str, achieved: set[str], failed: Counter[str]) -> list[str]:
        """The goal and what it still needs, each after its own needs."""
        found: dict[str, list[str]] = {}

        def visit(event: str) -> list[str]:
            if event not in found:
                ways = [[] if p in achieved else visit(p) for p in self.parents.get(event, ())]
                if event in self.any_of and ways:
                    ways = [min(ways, key=lambda way: (sum(failed[e] for e in way), len(way)))]
                found[event] = [*dict.fromkeys(e for way in ways for e in way), event]
            return found[event]

        return visit(goal)

    def can_reach(self, goal: str, withheld: str) -> bool:
        made, events = set[str](), {*self.parents, goal} - {withheld}
        while new := {event for event in events - made if self.is_open(event, made)}:
            made |= new
        return goal in made

    def is_open(self, event: str, achieved: set[str]) -> bool:
        held = [parent in achieved for parent in self.parents.get(event, ())]
        return any(held) if event in self.any_of and held else all(held)

    def toward(self, goal: str, achieved: set[str], failed: Counter[str], undone: Undone) -> str:
        """An ancestor of the goal whose gate is open, or the goal itself."""
        needed = self.needed(goal, achieved, failed)
        held = {(e, p) for e in needed for p in self.parents.get(e, ()) if p in achieved}

        def cost(event: str) -> tuple[int, bool]:
            # Putting down a key can wait until its door is open.
            return failed[event], any(p in undone.get(event, ()) and e != event for e, p in held)

        return min((event for event in needed if self.is_open(event, achieved)), key=cost)


def seek(
    outline: Outline, counts: Mapping[str, int], undone: Undone, rng: np.random.Generator
) -> Plan:
    """Pursues the events that have been seen least, with spells of wandering between."""
    target, time_outs = None, 0

    def plan(achieved: set[str], failed: Counter[str]) -> str | None:
        nonlocal target, time_outs
        if target is None or target in achieved or failed.total() > time_outs:
            # New events are likeliest just beyond a rare one.
            wanders = rng.random() < (WANDER if target in achieved else 0.15)
            left, target = [name for name in counts if name not in achieved], None
            if left and not wanders:
                weights = np.array(
                    [(1 + counts[e]) ** -2 * 0.01 ** min(failed[e], 8) for e in left]
                )
                target = left[rng.choice(len(left), p=weights / weights.sum())]
        time_outs = failed.total()
        return target and outline.toward(target, achieved, failed, undone)

    return plan


def follow(outline: Outline, goal: str, undone: Undone, detour: Plan) -> Plan:
    """Tracks the set of achieved events. Each time-out earns a detour, in case the graph lacks
    a prerequisite.
    """
    detours = Counter[str]()

    def plan(achieved: set[str], failed: Counter[str]) -> str | None:
        event = outline.toward(goal, achieved, failed, undone)
        if event == STOP or failed[event] <= detours[event] + 1:
            return event
        detours[event] += 1
        return detour(achieved, failed)

    return plan


def along_edges(outline: Outline, goal: str) -> Plan:
    """The schema paper's Algorithm 2: one current node, and one edge from it toward the goal."""
    path, current = Outline(outline.parents).needed(goal, set(), Counter()), None
    target = path[0]

    def plan(achieved: set[str], failed: Counter[str]) -> str:
        nonlocal current, target
        if target in achieved:
            current = target
            target = next((e for e in path if current in outline.parents.get(e, ())), goal)
        return target

    return plan


def probe(goals: Sequence[str]) -> Plan:
    """Pursues each goal in turn, twice at most, and then stops."""

    def plan(achieved: set[str], failed: Counter[str]) -> str:
        return next((name for name in goals if name not in achieved and failed[name] < 2), STOP)

    return plan


def planned(
    planner: Planner,
    outline: Outline,
    goal: str,
    detector: Any,
    counts: Any,
    rng: np.random.Generator,
) -> Plan:
    """`none` has the same events and options, and no graph."""
    if planner == "none":
        outline = Outline({STOP: outline.parents.get(STOP, ())})
    undone = getattr(detector, "undone", {})
    if planner == "paper":
        return along_edges(outline, goal)
    return follow(outline, goal, undone, seek(outline, counts, undone, rng))
