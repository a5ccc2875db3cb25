"""Random prerequisite graphs, and logs drawn from them."""

import numpy as np
from jaxtyping import Bool

from anabranch.posterior.bits import Parents, as_matrix, reduction
from anabranch.schemas.log import Log


def random_graph(
    events: int, rng: np.random.Generator, any_share: float = 0.0
) -> tuple[Parents, Bool[np.ndarray, " events"]]:
    """Each event's parents, which have lower numbers, and whether any one of them is enough."""
    edges = np.zeros((events, events), bool)
    for child in range(1, events):
        count = min(rng.choice(4, p=[0.12, 0.45, 0.35, 0.08]), child)
        edges[rng.choice(child, count, replace=False), child] = True
    parents = reduction(edges)
    return parents, (rng.random(events) < any_share) & (np.bitwise_count(parents) > 1)


def simulated_log(
    parents: Parents, is_any: np.ndarray, episodes: int, noise: float, rng: np.random.Generator
) -> Log:
    """Delays are log-normal. A share `noise` of the records is missed, and as many are false."""
    times = np.zeros((episodes, len(parents)))
    for child, own in enumerate(as_matrix(parents).T):
        opening = (np.min if is_any[child] else np.max)(times[:, own], axis=1) if own.any() else 0
        times[:, child] = opening + rng.lognormal(rng.normal(0, 0.5), rng.uniform(0.3, 1), episodes)
    false = rng.random(times.shape) * times.max(axis=1, keepdims=True)
    times = np.where(rng.random(times.shape) < noise, np.inf, times)
    times = np.where(rng.random(times.shape) < noise, np.minimum(times, false), times)
    return Log.of([f"e{i}" for i in range(len(parents))], times)
