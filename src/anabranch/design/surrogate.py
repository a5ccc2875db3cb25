"""What stands in for the reward between rounds."""

import zlib
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.spatial.distance import pdist

Values = Float[np.ndarray, " n"]
Features = Float[np.ndarray, "n features"]

# Beyond these, it is fitted to the best measurements and a random part of the rest.
MAX_FITTED, MAX_TUNED = 4000, 800
MOTIF_LENGTHS, MOTIF_BINS = (1, 2, 3, 4), 1024


class Surrogate(Protocol):
    def fit(self, objects: Sequence[Any], values: Values, replicates: Values) -> None:
        """Each value is the mean of its replicates. Higher is better."""

    def predict(self, objects: Sequence[Any]) -> tuple[Values, Values]:
        """The mean and the standard deviation."""


def motif_counts(words: Sequence[Any]) -> Features:
    """How often each short run of letters occurs, wherever it is."""
    counts = np.zeros((len(words), MOTIF_BINS))
    for row, word in zip(counts, words, strict=True):
        for length in MOTIF_LENGTHS:
            for start in range(len(word) - length + 1):
                row[zlib.crc32(str(word[start : start + length]).encode()) % MOTIF_BINS] += 1
    return counts


def _squared_distances(a: Features, b: Features) -> Float[np.ndarray, "a b"]:
    return np.maximum(np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T, 0)


class GaussianProcess:
    """A sum of radial kernels, one for each way to describe an object.

    Their reach, their weights and the noise are those of the greatest marginal likelihood.
    """

    def __init__(self, *describers: Callable[[Sequence[Any]], Features]) -> None:
        self.describers = describers

    def fit(self, objects: Sequence[Any], values: Values, replicates: Values) -> None:
        rng = np.random.default_rng(0)
        ranked = np.argsort(-values, kind="stable")
        best, rest = ranked[: MAX_FITTED // 2], rng.permutation(ranked[MAX_FITTED // 2 :])
        rows = rng.permutation(np.append(best, rest)[:MAX_FITTED])
        self._mean, self._spread = values[rows].mean(), values[rows].std() or 1.0
        targets = (values[rows] - self._mean) / self._spread
        self._known = [describe([objects[i] for i in rows]) for describe in self.describers]
        self._typical = [
            pdist(x[:200], "sqeuclidean").mean() if len(x) > 1 else 1 for x in self._known
        ]
        noise = self._tune(targets[:MAX_TUNED])
        covariance = self._kernel(self._known, self._known) + np.diag(noise / replicates[rows])
        self._factor = cho_factor(covariance, lower=True)
        self._weights = cho_solve(self._factor, targets)
        self._amplitude = np.sqrt(targets @ self._weights / len(targets)) or 1.0

    def _kernel(self, left: list[Features], right: list[Features]) -> Float[np.ndarray, "a b"]:
        parts = zip(self._shares, left, right, self._typical, strict=True)
        return sum(
            share * np.exp(-_squared_distances(a, b) * self._sharpness / (typical or 1))
            for share, a, b, typical in parts
        )

    def _tune(self, targets: Values) -> float:
        some, found = [x[: len(targets)] for x in self._known], {}
        mixes = [(1.0,)] if len(some) == 1 else [(0.9, 0.1), (0.5, 0.5), (0.1, 0.9)]
        for self._sharpness, self._shares in product((0.3, 1.0, 3.0), mixes):
            spectrum, basis = np.linalg.eigh(self._kernel(some, some))
            for noise in (1e-3, 1e-2, 0.03, 0.1, 0.3, 1.0):
                variances = spectrum.clip(0) + noise
                misfit = (np.square(targets @ basis) / variances).mean() + 1e-12
                cost = np.log(misfit) + np.log(variances).mean()
                found[self._sharpness, self._shares, noise] = cost
        self._sharpness, self._shares, noise = min(found, key=found.__getitem__)
        return noise

    def predict(self, objects: Sequence[Any]) -> tuple[Values, Values]:
        across = self._kernel(self._known, [describe(objects) for describe in self.describers])
        explained = solve_triangular(self._factor[0], across, lower=True, check_finite=False)
        deviation = self._amplitude * np.sqrt((1 - np.square(explained).sum(axis=0)).clip(0))
        return self._mean + self._spread * (self._weights @ across), self._spread * deviation
