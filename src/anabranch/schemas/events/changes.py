"""Events in symbolic observations: rare changes. They need no reward."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from anabranch.schemas.events.episodes import Episode, Fired, Parts

# An action that interacts seldom changes a grid and, when it does, always changes one same cell.
SELDOM, ALWAYS = 0.5, 0.98
# An entry of a vector holds an event if it changes in under this share of the steps; or, in short
# episodes, under this many times in each.
RARE, FEW = 0.03, 2.2
MOST_EVENTS, MOST_CHANNELS, MOST_STEPS = 40, 6, 200_000


class Change(NamedTuple):
    """Of a grid's cell, by an action; or, with no action, a vector's entry that rises or falls."""

    part: str
    cell: tuple[int, ...]
    action: int | None
    channels: tuple[int, ...]
    old: tuple[int, ...]
    new: tuple[int, ...]

    def undoes(self, other: "Change") -> bool:
        """As far as the channels that both read can tell."""
        own, theirs = (
            {k: ends for k, *ends in zip(c.channels, c.old, c.new, strict=True)}
            for c in (self, other)
        )
        both = own.keys() & theirs.keys()
        is_same = (self.part, self.cell) == (other.part, other.cell) and self != other
        return is_same and bool(both) and all(own[k] == theirs[k][::-1] for k in both)

    def name(self, actions: Sequence[str]) -> str:
        place = self.part + str(list(self.cell)) * bool(self.cell)
        if self.action is None:
            return f"{place} {'rises' if self.new > self.old else 'falls'}"
        verb = actions[self.action] if self.action < len(actions) else f"action {self.action}"
        old, new = (",".join(map(str, values)) for values in (self.old, self.new))
        return f"{verb}: {place} {old} to {new}"

    def values(self, episode: Episode) -> Int[np.ndarray, "steps+1 channels"]:
        place: Any = (slice(None), *self.cell)
        cell = episode.observations[self.part][place]
        return cell.reshape(len(cell), -1)[:, self.channels]

    def fired(self, episode: Episode) -> Bool[np.ndarray, " steps"]:
        values = self.values(episode)
        if self.action is None:
            return (np.greater if self.new > self.old else np.less)(values[1:, 0], values[:-1, 0])
        is_change = ((values[:-1] == self.old) & (values[1:] == self.new)).all(axis=1)
        return is_change & (episode.actions == self.action)


class Changes:
    def __init__(self, changes: Sequence[Change], actions: Sequence[str] = ()) -> None:
        self.changes, self.names = list(changes), [change.name(actions) for change in changes]
        self.actions = list(actions)
        self._by_name = pairs = dict(zip(self.names, changes, strict=True))
        self.undone = {a: {b for b in pairs if pairs[a].undoes(pairs[b])} for a in pairs}

    def step(self, transition: Episode) -> list[str]:
        """The events of one transition, quickly."""
        action, seen = transition.actions[0], transition.observations
        return [
            name
            for name, c in self._by_name.items()
            if (
                action == c.action
                if c.action is not None
                else seen[c.part][0, *c.cell] != seen[c.part][1, *c.cell]
            )
            and c.fired(transition)[0]
        ]

    def causes(self, name: str, parts: Parts) -> list[int]:
        """The actions that would make the event happen now, where that is known."""
        c = self._by_name[name]
        cell = np.atleast_1d(parts[c.part][c.cell])[list(c.channels)]
        return [c.action] if c.action is not None and tuple(cell) == c.old else []

    def __call__(self, episode: Episode) -> Fired:
        fired = np.zeros((len(episode), len(self.changes)), bool)
        for i, change in enumerate(self.changes):
            fired[:, i] = change.fired(episode)
        return fired


def is_symbolic(part: np.ndarray) -> bool:
    """Whole numbers; in a grid, small ones, which an image's are not."""
    is_whole = part.dtype.kind != "f" or bool((part % 1 == 0).all())
    return is_whole and part.ndim <= 4 and (part.ndim <= 2 or np.abs(part * 1.0).max() < 64)


def find_changes(episodes: Sequence[Episode], actions: Sequence[str] = ()) -> Changes:
    """Past a limit, it reads the latest episodes."""
    lengths = np.cumsum([len(episode) for episode in episodes[::-1]])
    episodes = episodes[-1 - int(np.searchsorted(lengths, MOST_STEPS)) :]
    taken, found = np.concatenate([e.actions for e in episodes]), Counter[Change]()
    for name, first in episodes[0].observations.items():
        if is_symbolic(first):
            old, new = (
                np.concatenate([e.observations[name][s] for e in episodes])
                for s in (slice(-1), slice(1, None))
            )
            found += (
                _in_grid(name, old, new, taken)
                if first.ndim > 2
                else _in_vector(name, old, new, episodes)
            )
    return Changes(
        sorted((change for change, _ in found.most_common(MOST_EVENTS)), key=repr), actions
    )


def _in_grid(name: str, old: np.ndarray, new: np.ndarray, taken: np.ndarray) -> Counter[Change]:
    old, new = (x.reshape(*x.shape[:3], -1) for x in (old, new))
    has_changed, always = (old != new).reshape(len(old), -1).any(axis=1), {}
    is_local = {}
    for action in np.unique(taken[has_changed]).tolist():
        rows = has_changed & (taken == action)
        differs = (old[rows] != new[rows]).any(axis=3)
        cells = np.argwhere(differs.mean(axis=0) >= ALWAYS)
        rated = {
            c: _rate(old[:, *c], taken == action, has_changed)
            for c in map(tuple, cells[:64].tolist())
        }
        is_local[action] = np.median(differs.sum(axis=(1, 2))) <= 2
        if is_local[action] or any(rate < SELDOM for rate, _ in rated.values()):
            always[action] = {cell: doubt for cell, (_, doubt) in rated.items()}
    # Opening a door also changes what is seen behind it. Actions work on one same cell, and its
    # value tells when they do.
    merit = defaultdict[tuple[int, ...], float](float)
    for doubts in always.values():
        for cell, doubt in doubts.items():
            merit[cell] += 1 - doubt
    found = Counter[Change]()
    for action, doubts in always.items():
        cell, rows = max(doubts, key=merit.__getitem__, default=()), (taken == action) & has_changed
        # In a small room a move passes too, but it changes many cells, and not that one.
        if cell and (is_local[action] or merit[cell] == max(merit.values())):
            pairs = np.stack([old[rows, *cell], new[rows, *cell]], axis=1).astype(int)
            found += _coarsest(name, cell, action, pairs[(pairs[:, 0] != pairs[:, 1]).any(axis=1)])
    return found


def _rate(values: np.ndarray, is_taken: np.ndarray, has_changed: np.ndarray) -> tuple[float, float]:
    """How often an action would work if taken at any step, which does not grow with the player's
    skill; and how much doubt of that the cell's value leaves.
    """
    kinds = np.unique(values @ 64.0 ** np.arange(values.shape[1]), return_inverse=True)[1]
    works = np.bincount(kinds, is_taken & has_changed) / np.bincount(kinds, is_taken).clip(1)
    return float(works[kinds].mean()), float((works * (1 - works))[kinds].mean())


def _coarsest(name: str, cell: tuple[int, ...], action: int, pairs: np.ndarray) -> Counter[Change]:
    """Under the fewest channels that still show every change, and then the fewest kinds."""
    every = range(pairs.shape[2])
    for count in range(1, min(len(every), MOST_CHANNELS) + 1):
        views = [(own, pairs[..., own]) for own in combinations(every, count)]
        options = [
            Counter(Change(name, cell, action, own, *map(tuple, pair)) for pair in view.tolist())
            for own, view in views
            if (view[:, 0] != view[:, 1]).any(axis=1).all()
        ]
        if options or len(views) > 200:
            return min(options, key=len, default=Counter())
    return Counter()


def _in_vector(
    name: str, old: np.ndarray, new: np.ndarray, episodes: Sequence[Episode]
) -> Counter[Change]:
    found, rates = Counter[Change](), (old != new).mean(axis=0)
    most = np.clip(FEW * len(episodes) / len(old), RARE, SELDOM / 2)
    for cell in map(tuple, np.argwhere((rates > 0) & (rates < most)).tolist()):
        rise = Change(name, cell, None, (0,), (0,), (1,))
        fall = rise._replace(old=(1,), new=(0,))
        rises, falls = ([change.fired(e) for e in episodes] for change in (rise, fall))
        # A flag that is up for one step marks one event, and its fall marks none.
        is_pulse = all(
            (up[:-1] == down[1:]).all() and not down[0]
            for up, down in zip(rises, falls, strict=True)
        )
        for change, fired in [(rise, rises), (fall, falls)][: 1 if is_pulse else 2]:
            firsts = [own.argmax() for own in fired if own.any()]
            # What always comes at the same step is a clock.
            is_clock = len(firsts) > max(0.9 * len(episodes), 4) and len(set(firsts)) == 1
            found[change] = len(firsts) * (not is_clock)
    return found
