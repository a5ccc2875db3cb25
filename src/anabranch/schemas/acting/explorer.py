"""Gathering episodes in an environment: at random, then by pursuing rare events, then by probes."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from anabranch.schemas.acting import plans
from anabranch.schemas.acting.actor import Actor, Plan
from anabranch.schemas.acting.options import Options
from anabranch.schemas.acting.plans import Outline
from anabranch.schemas.acting.world import World
from anabranch.schemas.events.changes import Changes
from anabranch.schemas.events.detect import Kind, choose_detector, find_events
from anabranch.schemas.events.episodes import SUCCESS, Episode, Fired, to_log
from anabranch.schemas.log import Log

RANDOM_STEPS = 4000
# Training resets with seeds below this, and evaluation with seeds from it on.
FRESH_SEEDS = 1 << 30
# Observations are kept, so that a better detector can read them again.
MOST_BYTES = 1 << 30


class Explorer:
    def __init__(self, world: World, kind: Kind, seed: int) -> None:
        self.world, self.kind, self.rng = world, kind, np.random.default_rng(seed)
        self.options, self.episodes = Options(world.actions, self.rng), list[Episode]()
        self.detector: Any = Changes([])
        self._fired, self.counts = list[Fired](), Counter[str]()
        self._next_detection, self._trained, self._bytes = RANDOM_STEPS, RANDOM_STEPS // 2, 0

    @property
    def log(self) -> Log:
        return to_log(self.detector.names, self.episodes, self._fired)

    @property
    def is_full(self) -> bool:
        return self._bytes > MOST_BYTES

    def explore(self, most: int, outline: Outline | None = None) -> None:
        undone = getattr(self.detector, "undone", {})
        self.play(plans.seek(outline or Outline({}), self.counts, undone, self.rng), most)

    def probe(self, withheld: str, goals: list[str], most: int) -> Episode:
        """Tries the goals without the event. If it happens all the same, that shows nothing."""
        return self.play(plans.probe(goals), most, withheld)[1]

    def play(
        self, plan: Plan, most: int, withheld: str | None = None, avoided: Collection[str] = ()
    ) -> tuple[Actor, Episode]:
        actor = Actor(self.detector, self.options, plan, self.rng, withheld, avoided)
        episode = self.world.play(actor, int(self.rng.integers(FRESH_SEEDS)), most)
        self.options.time(actor.durations)
        if withheld and len(episode):
            fired = np.compress(self.detector(episode).any(axis=0), self.detector.names).tolist()
            episode.tried = frozenset([*actor.first_tries, *fired, *[SUCCESS] * episode.success])
        if len(episode) and withheld not in episode.tried:
            self.add(episode)
        # Later steps teach less, so fewer updates follow them.
        period = 8 + self.world.steps // 12_000
        updates = max(self.world.steps - self._trained, 0) // period
        self._trained += updates * period
        self.options.train(updates)
        if self.world.steps >= self._next_detection:
            self.detect()
        return actor, episode

    def recall(self, episodes: Sequence[Episode], detector: Any, updates: int) -> None:
        """Starts from earlier episodes, which cost no steps."""
        self.detector, self._trained = detector, self.world.steps
        self.kind = choose_detector(episodes, self.kind)
        self._next_detection = (
            max(3 * sum(map(len, episodes)), RANDOM_STEPS) if self.kind == "conspec" else 0
        )
        for episode in episodes:
            self.add(episode)
        if self.kind != "conspec":
            self.detect()
        self.options.train(updates)

    def add(self, episode: Episode) -> None:
        self.episodes.append(episode)
        self._bytes += sum(part.nbytes for part in episode.observations.values())
        self._study(episode)

    def detect(self) -> None:
        """Finds the events again. ConSpec is dear, so it does so less often."""
        self.kind = choose_detector(self.episodes, self.kind)
        is_dear, old = self.kind == "conspec", self.detector.names
        self._next_detection = (
            self.world.steps * 3 if is_dear else int(self.world.steps * 1.15) + 1000
        )
        self.detector = find_events(self.episodes, self.kind, self.rng, self.world.action_names)
        if is_dear or self.detector.names != old:
            self._fired, self.counts = [], Counter()
            self.options.forget()
            for episode in self.episodes:
                self._study(episode)

    def _study(self, episode: Episode) -> None:
        """Only first firings are imitated, or toggling a switch would crowd out the rest."""
        self._fired.append(fired := self.detector(episode))
        events: dict[int, list[str]] = {len(episode) - 1: [SUCCESS]} if episode.success else {}
        for step, i in np.argwhere(fired & (fired.cumsum(axis=0) <= 2)).tolist():
            events.setdefault(step, []).append(self.detector.names[i])
        self.counts.update(sorted({name for names in events.values() for name in names}))
        self.options.study(episode, events)
