"""Choosing a detector, and describing what it found."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from scipy.special import xlogy

from anabranch.errors import require
from anabranch.schemas.events.changes import find_changes, is_symbolic
from anabranch.schemas.events.episodes import Episode, Named
from anabranch.schemas.events.splitting import refined

Kind = Literal["auto", "named", "changes", "conspec"]


def choose_detector(episodes: Sequence[Episode], kind: Kind) -> Kind:
    """Names if there are any; changes if all observations are symbolic; else ConSpec."""
    require(
        kind in ("auto", "named", "changes", "conspec"),
        "the detector is auto, named, changes or conspec",
    )
    if kind != "auto":
        return kind
    if any(episode.named for episode in episodes):
        return "named"
    parts = (part for episode in episodes[:20] for part in episode.observations.values())
    return "changes" if all(map(is_symbolic, parts)) else "conspec"


def find_events(
    episodes: Sequence[Episode], kind: Kind, rng: np.random.Generator, actions: Sequence[str] = ()
) -> Any:
    if kind == "named":
        return Named(name for episode in episodes for name in episode.named)
    if kind == "changes":
        return refined(find_changes(episodes, actions), episodes)
    from anabranch.schemas.events.retrospection import Retrospection

    return Retrospection(episodes, rng).run()


def relevance(detector: Any, episodes: Sequence[Episode]) -> dict[str, dict[str, float]]:
    """The schema paper's metrics for each event: mutual information with success, correlation
    with the return and, under ConSpec, the mean of its best match in successes.
    """
    episodes = episodes[:: len(episodes) // 1000 + 1]
    happened = np.array([detector(episode).any(axis=0) for episode in episodes])
    won, returns = np.array([(e.success, e.rewards.sum()) for e in episodes]).T
    found = {}
    for name, own in zip(detector.names, happened.T, strict=True):
        joint = np.histogram2d(own, won, 2, [(0, 1)] * 2)[0] / len(own)
        apart = np.outer(joint.sum(axis=1), joint.sum(axis=0))
        varies = own.std() and returns.std()
        found[name] = {
            "mutual_information": float((xlogy(joint, joint) - xlogy(joint, apart)).sum()),
            "reward_correlation": float(np.corrcoef(own, returns)[0, 1]) if varies else 0.0,
        }
    if hasattr(detector, "attention") and won.any():
        peaks = [detector.attention(e).max(axis=0) for e in episodes if e.success]
        for name, peak in zip(detector.names, np.mean(peaks, axis=0), strict=True):
            found[name]["attention"] = float(peak)
    return found


def portraits(
    detector: Any, episodes: Sequence[Episode]
) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """For events without a name of their own: the images before and after one firing, or else
    words for the entries that change most.
    """
    pictures, words, left = {}, {}, set(detector.names)
    for episode in sorted(episodes, key=lambda episode: not episode.success):
        for step, i in np.argwhere(detector(episode)).tolist():
            if (name := detector.names[i]) in left:
                left.remove(name)
                for key, part in episode.observations.items():
                    pair = part[step : step + 2].astype(np.float32)
                    if part.ndim > 2:
                        pair = pair.reshape(*pair.shape[:3], -1)
                        pictures[name] = (pair - pair.min()) / (np.ptp(pair) or 1)
                    else:
                        change = (pair[1] - pair[0]).ravel()
                        k = int(
                            np.abs(
                                change / (np.diff(part * 1.0, axis=0).std(axis=0) + 1e-9)
                            ).argmax()
                        )
                        words[name] = f"{key}[{k}] {'rises' if change[k] > 0 else 'falls'}"
        if not left:
            break
    return pictures, words
