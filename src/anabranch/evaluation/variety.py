"""How good, and how different, the best objects are."""

import numpy as np
from jaxtyping import Float

from anabranch.arrays import States
from anabranch.graphs.base import Graph

TOP = 100


def top_objects(
    graph: Graph, states: States, log_rewards: Float[np.ndarray, " n"]
) -> dict[str, float]:
    """Of the 100 best distinct objects: the mean log-reward, and the mean pairwise distance.

    The distance is the share of state entries that differ or, for a Python environment, one less
    the cosine between features.
    """
    from scipy.spatial.distance import pdist

    distinct, first = np.unique(states, axis=0, return_index=True)
    best = np.argsort(-log_rewards[first], kind="stable")[:TOP]
    measures = {"top_log_reward": log_rewards[first][best].mean()}
    if len(best) > 1 and graph.compiled:
        measures["top_diversity"] = pdist(distinct[best], "hamming").mean()
    elif len(best) > 1:
        features = graph.view(distinct[best]).features.reshape(len(best), -1)
        measures["top_diversity"] = pdist(features, "cosine").mean()
    return measures


def correlation(log_probs: Float[np.ndarray, " n"], log_rewards: Float[np.ndarray, " n"]) -> float:
    """Pearson's, over the objects with a reward; NaN if either side is constant."""
    pairs = np.stack([log_probs, log_rewards])
    pairs = pairs[:, np.isfinite(pairs).all(axis=0)]
    if pairs.shape[1] < 2 or not np.ptp(pairs, axis=1).all():
        return np.nan
    return np.corrcoef(pairs)[0, 1]
