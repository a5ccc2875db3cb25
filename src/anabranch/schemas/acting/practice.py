"""The whole loop: explore, find events, probe, update the posterior, plan, learn the options."""

from collections import Counter, deque
from typing import Any

import numpy as np

from anabranch.schemas.acting.actor import Actor
from anabranch.schemas.acting.belief import Belief
from anabranch.schemas.acting.explorer import Explorer
from anabranch.schemas.acting.plans import Outline, Planner, planned
from anabranch.schemas.events.episodes import SUCCESS
from anabranch.schemas.log import Log

EXPLORING, PROBE_SHARE, PROBES_EACH = 0.15, 0.1, 4
# A node has changed if it was reached in most pursuits, and then in none of this many.
MISSES = 6
# Practice ends when this many episodes succeed no quicker than as many before them.
SETTLED = 200


def dead_ends(log: Log) -> list[str]:
    """Events that no success holds, although they were common enough that several should."""
    present = log.present[log.present[:, -1].argmax() :]
    won = present[:, -1]
    is_dead = ~present[won].any(axis=0) & (present.sum(axis=0) * won.mean() > 2)
    return np.compress(is_dead, log.events).tolist()


class Practice:
    def __init__(self, explorer: Explorer, planner: Planner) -> None:
        self.explorer, self.planner, self.rng = explorer, planner, explorer.rng
        self.belief, self._probed, self._probe_steps = Belief(self.rng), Counter[str](), 0
        # For each planned episode: the steps so far, success, its length and its return.
        self.curve: list[tuple[int, bool, int, float]] = []
        self.trusted: set[str] = set()  # events that an earlier run had mastered
        self.inherited = 0  # episodes from earlier runs
        self.task: dict[str, Any] = {}  # what a resumed run must match
        self.avoided: list[str] = []
        self.changes: list[tuple[int, str]] = []
        # For each probe: what it withheld, its chance of success as stated before, and the outcome.
        self.predictions: list[tuple[str, float, bool]] = []
        self._outcomes: dict[str, deque[bool]] = {}
        self._updated: tuple[int, Any] = 0, None

    def has_succeeded(self) -> bool:
        return any(episode.success for episode in self.explorer.episodes[self.inherited :])

    def success_rate(self, episodes: int) -> float:
        return sum(won for _, won, *_ in self.curve[-episodes:]) / episodes

    def is_done(self, until: float | None) -> bool:
        if until is not None:
            return self.success_rate(40) >= until
        if len(self.curve) < 2 * SETTLED or self.success_rate(2 * SETTLED) < 0.985:
            return False
        before, now = np.reshape([row[2] for row in self.curve[-2 * SETTLED :]], (2, -1)).mean(
            axis=1
        )
        return bool(now > 0.98 * before)

    def episode(self, most: int) -> None:
        explorer, before = self.explorer, self.explorer.world.steps
        self.update_belief()
        outline = Outline({}) if self.planner == "none" else self.belief.sample()
        if not explorer.counts[SUCCESS] or self.rng.random() < EXPLORING * (
            1 - self.success_rate(20)
        ):
            explorer.explore(most, outline)
        elif withheld := self._worth_probing(outline):
            goals = outline.needed(SUCCESS, set(), Counter())
            expected = np.mean([o.can_reach(SUCCESS, withheld) for o in self.belief.outlines])
            episode = explorer.probe(withheld, [goal for goal in goals if goal != withheld], most)
            if episode.tried and withheld not in episode.tried:
                self.predictions.append((withheld, float(expected), episode.success))
            self._probed[withheld] += 1
            self._probe_steps += explorer.world.steps - before
        else:
            plan = planned(
                self.planner, outline, SUCCESS, explorer.detector, explorer.counts, self.rng
            )
            actor, episode = explorer.play(plan, most, avoided=self.avoided)
            if episode.success or len(episode) < most:
                self.curve.append(
                    (
                        explorer.world.steps,
                        episode.success,
                        len(episode),
                        float(episode.rewards.sum()),
                    )
                )
                self._watch(actor, episode.success)

    def update_belief(self) -> None:
        explorer, (step, known) = self.explorer, self._updated
        now = explorer.detector.names, set(explorer.counts), dict(self.belief.since)
        is_due = now != known or explorer.world.steps > 1.04 * step + 500
        if explorer.detector.names and explorer.episodes and is_due:
            self._notice_another_way(log := explorer.log)
            self.avoided = dead_ends(log)
            if self.planner != "none":
                self.belief.update(log)
            self._updated = explorer.world.steps, now

    def _worth_probing(self, outline: Outline) -> str | None:
        """Once the task is mostly solved: a step that may be only a habit."""
        if (
            self.success_rate(20) < 0.8
            or self._probe_steps > PROBE_SHARE * self.explorer.world.steps
        ):
            return None
        steps = outline.needed(SUCCESS, set(), Counter())[:-1]
        fewest = min(steps, key=self._probed.__getitem__, default=None)
        is_due = fewest and self._probed[fewest] < PROBES_EACH and self.rng.random() < 0.15
        return fewest if is_due else None

    def _watch(self, actor: Actor, has_won: bool) -> None:
        """Forgets the old episodes of a node whose gate has stopped predicting it."""
        episodes = len(self.explorer.episodes)
        for event, was_reached in actor.first_tries.items():
            outcomes = self._outcomes.setdefault(event, deque(maxlen=10 + MISSES))
            # The actor never sees the last step.
            is_last = has_won and event in (SUCCESS, actor.goals[-1])
            # In a new world, a mastered event that fails all episode long needs less proof,
            # and least if the episode succeeded without it.
            is_lost = event in self.trusted - actor.achieved and not is_last
            tries = np.clip(actor.failed[event], 1, MISSES // (2 - has_won)) if is_lost else 1
            outcomes.extend(
                [was_reached or (is_last and (event == SUCCESS or not actor.failed[event]))] * tries
            )
            early, late = [*outcomes][:-MISSES], [*outcomes][-MISSES:]
            is_trusted = event in self.trusted
            was_mastered = is_trusted or (len(early) == 10 and np.mean(early) > 0.75)
            if was_mastered and len(late) == MISSES and sum(late) <= 2 * is_trusted:
                self.trusted.discard(event)
                self.belief.since[event] = max(episodes - 2, 0)
                self.changes.append((self.explorer.world.steps, event))
                self._probed.clear()
                outcomes.clear()

    def _notice_another_way(self, log: Log) -> None:
        """A success without a step that has been lost shows that the goal itself has changed."""
        since = self.belief.since
        for name, first in list(since.items()):
            if name in log.events and since.get(SUCCESS, -1) < first:
                later = log.present[first:]
                if later[:, -1].any() and not later[:, log.events.index(name)].any():
                    since[SUCCESS] = first
                    self.changes.append((self.explorer.world.steps, SUCCESS))
