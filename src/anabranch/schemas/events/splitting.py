"""Splitting an event whose cases lead to different things, such as keys of two colours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Int
from scipy.special import betaln

from anabranch.schemas.events.changes import MOST_CHANNELS, MOST_EVENTS, Change, Changes
from anabranch.schemas.events.episodes import Episode

# In nats, for the event that the split predicts best.
EVIDENCE, MOST_CASES, RECENT = 15.0, 4, 600


def refined(coarse: Changes, episodes: Sequence[Episode]) -> Changes:
    """It starts from the coarsest events each time, so a split that stops helping is merged."""
    if all(change.action is None for change in coarse.changes):
        return coarse
    episodes = episodes[-RECENT:]
    fired = [coarse(episode) for episode in episodes]
    changes: list[Change] = []
    for i, change in enumerate(coarse.changes):
        # For each first firing: the cell before and after, and which events then happened.
        cases, sequels = [], []
        for episode, own in zip(episodes, fired, strict=True):
            if change.action is not None and own[:, i].any() and not episode.tried:
                step = int(own[:, i].argmax())
                place: Any = slice(step, step + 2), *change.cell
                cell = episode.observations[change.part][place]
                cases.append(cell.reshape(2, -1).astype(int))
                sequels.append(np.append(own[step + 1 :].any(axis=0), episode.success))
        changes += _split(change, np.array(cases), np.array(sequels)) if cases else [change]
    return Changes(changes, coarse.actions) if len(changes) <= MOST_EVENTS else coarse


def _split(
    change: Change, cases: Int[np.ndarray, "n 2 channels"], sequels: Bool[np.ndarray, "n events"]
) -> list[Change]:
    def evidence(rows: np.ndarray) -> np.ndarray:
        return betaln(0.5 + rows.sum(axis=0), 0.5 + (~rows).sum(axis=0)) - betaln(0.5, 0.5)

    best, found = EVIDENCE, [change]
    for extra in set(range(min(cases.shape[2], MOST_CHANNELS))) - set(change.channels):
        channels = tuple(sorted([*change.channels, extra]))
        kinds, labels = np.unique(cases[..., channels], axis=0, return_inverse=True)
        apart = sum(evidence(sequels[labels.ravel() == k]) for k in range(len(kinds)))
        if len(kinds) <= MOST_CASES and (gain := (apart - evidence(sequels)).max()) > best:
            best = gain
            found = [
                change._replace(channels=channels, old=tuple(old), new=tuple(new))
                for old, new in kinds.tolist()
            ]
    return found
