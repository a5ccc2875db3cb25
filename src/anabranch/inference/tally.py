"""Estimates and their standard errors, from independent runs with weights."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp, softmax

GROUPS = 16


class Estimate(NamedTuple):
    log_z: float
    log_z_error: float
    chances: Float[np.ndarray, " values"]
    errors: Float[np.ndarray, " values"]
    effective_groups: float


class Tally:
    """Runs are dealt into a few groups, so that memory does not grow with them."""

    def __init__(self, values: int) -> None:
        self.runs = 0
        self.counts, self.log_totals = np.zeros(GROUPS), np.full(GROUPS, -np.inf)
        self.means = np.zeros((GROUPS, values))

    def add(self, log_z: float, chances: Float[np.ndarray, " values"]) -> None:
        group, self.runs = self.runs % GROUPS, self.runs + 1
        self.counts[group] += 1
        if log_z > -np.inf:
            self.log_totals[group] = total = np.logaddexp(self.log_totals[group], log_z)
            self.means[group] += np.exp(log_z - total) * (chances - self.means[group])


def estimate(*tallies: Tally) -> Estimate | None:
    """None if no run found any weight. The errors are by the delta method."""
    counts, log_totals, means = (
        np.concatenate([getattr(tally, name) for tally in tallies])
        for name in ("counts", "log_totals", "means")
    )
    if log_totals.max() == -np.inf:
        return None
    shares, groups = softmax(log_totals), int(np.count_nonzero(counts))
    chances, scale = shares @ means, groups / max(groups - 1, 1)
    return Estimate(
        float(logsumexp(log_totals) - np.log(counts.sum())),
        float(np.sqrt(scale * np.sum((shares - counts / counts.sum()) ** 2))),
        chances,
        np.sqrt(scale * shares**2 @ (means - chances) ** 2),
        float(1 / np.sum(shares**2)),
    )


def doubts(first: Tally, second: Tally, lower_bound: Estimate | None) -> list[str]:
    """Why the joint estimate of two independent samplers may be wrong."""
    a, b, both = estimate(first), estimate(second), estimate(first, second)
    if a is None or b is None or both is None:
        return ["one of two independent samplers found no assignment with any weight"]
    gap, apart = abs(a.log_z - b.log_z), np.abs(a.chances - b.chances)
    missed = lower_bound.log_z - both.log_z - 3 * lower_bound.log_z_error if lower_bound else 0
    checks = {
        "too few runs carry the weight": both.effective_groups < GROUPS,
        f"log Z has a standard error of {both.log_z_error:.2g}": both.log_z_error > 0.1,
        f"a marginal has a standard error of {both.errors.max():.2g}": both.errors.max() > 0.025,
        f"two independent samplers differ by {gap:.2g} in log Z": (
            gap > 0.05 + 3 * np.hypot(a.log_z_error, b.log_z_error)
        ),
        f"two independent samplers differ by {apart.max():.2g} in a marginal": (
            np.any(apart > 0.02 + 5 * np.hypot(a.errors, b.errors))
        ),
        "annealing found weight that the samplers miss": missed > 0.1 + 3 * both.log_z_error,
    }
    return [reason for reason, holds in checks.items() if holds]
