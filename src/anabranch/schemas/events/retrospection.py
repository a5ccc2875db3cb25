"""Training ConSpec. Each event that is found counts as the success of another round."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Float, Int
from scipy.cluster.hierarchy import fcluster, linkage

from anabranch.arrays import Array, power_of_two
from anabranch.schemas.events.conspec import (
    THRESHOLD,
    WIDTH,
    ConSpec,
    Critical,
    Network,
    embed,
    loss,
    matches,
    onsets,
    patches,
)
from anabranch.schemas.events.episodes import Episode

PROTOTYPES, PROJECTED, BUFFER = 8, 16, 16
# A prototype freezes when it has kept a gap on held-out episodes for this many updates.
FREEZE_AFTER, LEAST_GAP, MOST_UPDATES = 25, 0.15, 300
LEAST_EPISODES, MOST_STEPS, MOST_EVENTS, TRIES = 6, 256, 24, 3
OPTIMIZER = optax.adam(1e-2)
Rows = Int[np.ndarray, " episodes"]


@jax.jit
def _update(net: Network, state: Any, changes: Array, steps: Array) -> tuple[Network, Any]:
    gradient = jax.grad(lambda net: loss(matches(net, embed(net, changes))[steps], steps >= 0))(net)
    updates, state = OPTIMIZER.update(gradient, state)
    return optax.apply_updates(net, updates), state


class _Found(NamedTuple):
    state: Critical
    first: Float[np.ndarray, " episodes"]
    gap: float  # the share of failures that lack it, if nearly all successes have it
    times: float  # that it fires in an episode where it does


class Retrospection:
    """An episode is held as the numbers of its transitions, so that each is encoded once."""

    def __init__(self, episodes: Sequence[Episode], rng: np.random.Generator) -> None:
        self.rng, self.scales, known = rng, {}, dict[bytes, int]()
        for name, first in episodes[0].observations.items():
            every = np.concatenate([e.observations[name] for e in episodes[:32]]).astype(np.float32)
            spread = np.ptp(every, axis=0 if first.ndim <= 2 else None)
            self.scales[name] = np.where(spread > 0, spread, 1).astype(np.float32)
        self.steps = np.full((len(episodes), max(map(len, episodes))), -1, np.int32)
        for row, episode in zip(self.steps, episodes, strict=True):
            changes = patches(episode.observations, self.scales).astype(np.float16)
            row[: len(episode)] = [known.setdefault(c.tobytes(), len(known)) for c in changes]
        self.changes = np.frombuffer(b"".join(known), np.float16).reshape(-1, *changes.shape[1:])
        self.won = np.array([episode.success for episode in episodes])

    def run(self) -> ConSpec:
        found, goals = list[_Found](), [np.where(self.won, self.steps.shape[1], np.inf)]
        for _ in range(2 * MOST_EVENTS):
            if not goals:
                break
            goal, misses = goals.pop(0), 0
            while misses < TRIES and len(found) < MOST_EVENTS:
                # Failures that have all that is known to come earlier leave only what is missing.
                earlier = [f.first for f in found if _precedes(f.first + 1, goal)]
                lacks = np.where(goal == np.inf, np.isinf(earlier).sum(axis=0), np.inf)
                lost = lacks <= min(np.sort(lacks)[:BUFFER].max(), len(earlier))
                states, known = self._round(goal, np.flatnonzero(lost)), len(found)
                for new in (self._judged(state, goal, lost) for state in states):
                    twins = [f for f in found if _coincide(f.first, new.first)]
                    if new.gap > LEAST_GAP and all(_beats(new, twin) for twin in twins):
                        found = [f for f in found if not any(f is twin for twin in twins)] + [new]
                        goals += [new.first] * all(
                            (new.first != t.first).mean() > 0.005 for t in twins
                        )
                misses = 0 if len(found) > known else misses + 1
        found.sort(key=lambda f: np.median(f.first[f.first < np.inf]))
        return ConSpec(self.scales, [f.state for f in found])

    def _judged(self, state: Critical, goal: np.ndarray, lost: np.ndarray) -> "_Found":
        fired = onsets(self._apply(state.fired, self.steps).T).T
        first = np.where(fired.any(axis=1), fired.argmax(axis=1), np.inf)
        gap = _precedes(first, goal) * (1 - (first < np.inf)[lost].mean())
        return _Found(state, first, gap, fired.sum() / max(fired.any(axis=1).sum(), 1))

    def _apply(self, function: Any, steps: np.ndarray) -> np.ndarray:
        """Padding gets zeros."""
        used, places = np.unique(steps, return_inverse=True)
        chunks = (self.changes[used[i : i + 4096]] for i in range(0, len(used), 4096))
        found = np.concatenate([function(chunk.astype(np.float32)) for chunk in chunks])
        found[used < 0] = 0
        return found[places]

    def _round(self, goal: Float[np.ndarray, " episodes"], lost: Rows) -> list[Critical]:
        won = np.flatnonzero(goal < np.inf)
        if min(len(won), len(lost)) < LEAST_EPISODES:
            return []
        won, lost = self.rng.permutation(won), self.rng.permutation(lost)
        # A success counts up to its goal, and a failure up to the latest of those goals.
        ends = np.minimum(
            np.where(goal < np.inf, goal, goal[won].max()), (self.steps >= 0).sum(axis=1)
        )
        window = ends.astype(int)[:, None] - np.arange(min(self.steps.shape[1], MOST_STEPS), 0, -1)
        steps = np.where(window >= 0, np.take_along_axis(self.steps, window.clip(0), axis=1), -1)
        held = [min(len(rows) // 3, 48) for rows in (won, lost)]
        net = self._train(
            steps[won[held[0] :]],
            steps[lost[held[1] :]],
            steps[won[: held[0]]],
            steps[lost[: held[1]]],
        )
        if not len(net.prototypes):
            return []
        embedded = self._apply(lambda changes: embed(net, changes), steps[won[:64]])
        cosines = matches(net, embedded.reshape(-1, WIDTH)).reshape(*embedded.shape[:2], -1)
        is_peak = (cosines > np.maximum(cosines.max(axis=1, keepdims=True) - 0.1, THRESHOLD)).any(2)
        return _clusters(net, embedded[is_peak][:2048], len(embedded))

    def _train(self, won: np.ndarray, lost: np.ndarray, *held_out: np.ndarray) -> Network:
        """Gives the prototypes that froze."""
        shapes = (
            (self.changes.shape[2], WIDTH),
            (PROTOTYPES, WIDTH + 1, PROJECTED),
            (PROTOTYPES, PROJECTED),
        )
        net = Network(*(self.rng.normal(0, 0.3, shape).astype(np.float32) for shape in shapes))
        state, kept, size = OPTIMIZER.init(net), np.zeros(PROTOTYPES, bool), 0
        for update in range(1, MOST_UPDATES + 1):
            steps = np.vstack(
                [rows[self.rng.integers(len(rows), size=BUFFER)] for rows in (won, lost)]
            )
            used, places = np.unique(steps, return_inverse=True)
            size = max(size, power_of_two(len(used)))
            changes = self.changes[np.resize(used, size)]
            net, state = _update(net, state, changes, np.where(steps < 0, -1, places))
            if update % FREEZE_AFTER == 0:
                now = Network(*map(np.asarray, net))
                high, low = (
                    self._apply(lambda c, now=now: matches(now, embed(now, c)), s).max(axis=1)
                    for s in held_out
                )
                has_gap = (high.mean(axis=0) > 0.9) & (
                    high.mean(axis=0) - low.mean(axis=0) > LEAST_GAP
                )
                frozen, kept = kept & has_gap, has_gap
                if frozen.any() and update >= 100:
                    break
        return Network(now.patch, now.projections[frozen], now.prototypes[frozen])


def _clusters(net: Network, peaks: Float[np.ndarray, "n width"], episodes: int) -> list[Critical]:
    """At the finest scale at which any cluster has about a member from each episode."""
    if len(peaks) < 2:
        return []
    tree, size, found = linkage(peaks, "average"), np.linalg.norm(peaks, axis=1).mean(), []
    for scale in (0.15, 0.3, 0.6, 1.2):
        labels = fcluster(tree, scale * size, "distance")
        for label in np.flatnonzero(np.bincount(labels) >= 0.9 * episodes):
            centre = (members := peaks[labels == label]).mean(axis=0)
            radius = np.linalg.norm(members - centre, axis=1).max() + 0.5 * scale * size
            found.append(Critical(net, centre, float(radius)))
        if found:
            break
    return found


def _precedes(first: np.ndarray, goal: np.ndarray) -> bool:
    return bool((first < goal)[goal < np.inf].mean() > 0.9)


def _lags(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    both = (a < np.inf) & (b < np.inf)
    return a[both] - b[both]


def _coincide(a: np.ndarray, b: np.ndarray) -> bool:
    return (np.abs(_lags(a, b)) <= 1).sum() > 0.5 * min((a < np.inf).sum(), (b < np.inf).sum())


def _beats(new: _Found, old: _Found) -> bool:
    """Of two views of one event: the one that fires once, and on the event, not on its fading."""
    lags = _lags(new.first, old.first)
    sooner = (lags == -1).mean() - (lags == 1).mean()
    return bool(sooner + 3 * (old.times - new.times) + 0.1 * (new.gap - old.gap) > 0)
