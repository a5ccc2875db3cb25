"""What a schema is learned from: when each event first happened in each episode."""

import datetime
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from anabranch.errors import require
from anabranch.posterior.target import require_few

Detail = Literal["times", "order", "presence"]
Times = Float[np.ndarray, "episodes events"]
DETAILS: tuple[Detail, ...] = ("presence", "order", "times")


@dataclass(frozen=True)
class Log:
    events: list[str]
    times: Times  # from the episode's start; infinite where the event never happened
    detail: Detail
    # A probe withheld an event on purpose. These are the events that it then tried; else none.
    tried: Bool[np.ndarray, "episodes events"]
    repeats: Float[np.ndarray, " events"]  # episodes in which each came again after another event
    groups: Int[np.ndarray, " episodes"]  # each has its own rates and delays
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.times)

    @classmethod
    def of(cls, events: Sequence[str], times: Times, detail: Detail = "times") -> Self:
        require_few(len(events), "kinds of event")
        times = np.array(times, float).reshape(-1, len(events))
        tried, groups = np.zeros(times.shape, bool), np.zeros(len(times), int)
        return cls(list(events), times, detail, tried, np.zeros(len(events)), groups)

    @classmethod
    def from_episodes(cls, episodes: Iterable[Mapping[str, float] | Iterable[str]]) -> Self:
        """Each is a dictionary of times, a list in order, or a set."""
        episodes = list(episodes)
        require(not any(isinstance(e, str) for e in episodes), "an episode is not a single word")
        is_timed = all(isinstance(episode, Mapping) for episode in episodes)
        has_sets = any(isinstance(episode, set | frozenset) for episode in episodes)
        firsts = [
            e if isinstance(e, Mapping) else {name: i for i, name in enumerate(dict.fromkeys(e), 1)}
            for e in episodes
        ]
        events = sorted({name for first in firsts for name in first}, key=str)
        require(events, "the episodes hold no events")
        require_few(len(events), "kinds of event")
        times = np.array([_numbers([first.get(name) for name in events]) for first in firsts])
        require((times >= 0).all(), "a time counts from its episode's start, so it is 0 or more")
        detail: Detail = "presence" if has_sets else "times" if is_timed else "order"
        return cls.of([*map(str, events)], times, detail)

    @property
    def present(self) -> Bool[np.ndarray, "episodes events"]:
        return self.times < np.inf

    @property
    def is_probe(self) -> Bool[np.ndarray, " episodes"]:
        return np.asarray(self.tried.any(axis=1))

    def take(self, rows: np.ndarray | slice) -> Self:
        times = self.times[rows]
        share = len(times) / max(len(self), 1)
        tried, groups = self.tried[rows], self.groups[rows]
        return replace(self, times=times, tried=tried, repeats=self.repeats * share, groups=groups)

    def as_presence(self) -> Self:
        return replace(self, detail="presence")

    def over(self, events: Sequence[str]) -> Self:
        """With these events, in this order; one that the log lacks never happened."""
        known = {key: i for f in (spelling, str) for i, key in enumerate(map(f, self.events))}
        places = [known.get(name, known.get(spelling(name), -1)) for name in events]
        return replace(
            self,
            events=list(events),
            times=np.pad(self.times, ((0, 0), (0, 1)), constant_values=np.inf)[:, places],
            tried=np.pad(self.tried, ((0, 0), (0, 1)))[:, places],
            repeats=np.append(self.repeats, 0)[places],
        )

    def earlier(self) -> Float[np.ndarray, "events events"]:
        """In how many episodes both happened, the row strictly first."""
        times = np.where(self.present, self.times, np.nan)
        return np.array([(column[:, None] < times).sum(axis=0) for column in times.T])

    def usually_earlier(self, share: float) -> Bool[np.ndarray, "events events"]:
        """Among untied episodes, which must be a good part of those that hold both."""
        earlier, together = self.earlier(), self.present.T.astype(np.float32) @ self.present
        return (earlier > 0.3 * together) & (earlier >= share * (earlier + earlier.T))

    def ranks(self) -> Times:
        """From 1. A tie follows the order that untied episodes agree on, and else chance."""
        before = self.usually_earlier(0.9).astype(np.float32)
        chance = np.random.default_rng(0).random(self.times.shape)
        waits = [
            (self.times == column[:, None]) @ before[:, j] for j, column in enumerate(self.times.T)
        ]
        order = np.lexsort((np.transpose(waits) + chance, self.times), axis=1)
        return np.where(self.present, order.argsort(axis=1) + 1.0, np.inf)


def _numbers(times: list[Any]) -> list[float]:
    """None and NaN never happened. Dates count from a second before the first."""
    known = [t for t in times if t is not None and t == t]
    if known and isinstance(known[0], datetime.date):
        return [(t - min(known)).total_seconds() + 1 if t in known else np.inf for t in times]
    return [float(t) if t in known else np.inf for t in times]


def spelling(event: str) -> str:
    """Words that differ only in case, spacing or Unicode form are one event. A letter keeps its
    case.
    """
    event = unicodedata.normalize("NFKC", event)
    return " ".join(event.casefold().split()) if event[1:] else event


def pooled(logs: Sequence[Log]) -> Log:
    """One log, with the least detail that any of them has."""
    usual = {spelling(name): name for log in logs[::-1] for name in log.events}
    events = list(dict.fromkeys(usual[spelling(name)] for log in logs for name in log.events))
    require_few(len(events), "kinds of event")
    logs, detail = (
        [log.over(events) for log in logs],
        min((x.detail for x in logs), key=DETAILS.index),
    )
    notes = list(dict.fromkeys(note for log in logs for note in log.notes))
    if any(log.detail != detail for log in logs):
        notes.append(f"One log gives only {detail}, so all are read that way.")
    times, tried = (np.concatenate([getattr(x, f) for x in logs]) for f in ("times", "tried"))
    groups = np.concatenate([log.groups * len(logs) + i for i, log in enumerate(logs)])
    repeats = np.sum([log.repeats for log in logs], axis=0)
    return Log(events, times, detail, tried, repeats, groups, notes)
