"""What stands in for the reward between rounds."""

import zlib
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, Protocol

import numpy as np
from jaxtyping import Float
from scipy.linalg import solve_triangular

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


class _Points:
    """Features, kept so that distances from them are quick: it is asked at every training step."""

    def __init__(self, features: Features) -> None:
        self.used = features.any(axis=0)
        self.features = features[:, self.used].astype(np.float32)
        self.lengths = np.square(features).sum(axis=1)
        self.typical = 2 * features.var(axis=0).sum() or 1

    def distances(self, others: Features) -> Float[np.ndarray, "points others"]:
        """Squared, in units of the mean between two points."""
        products = self.features @ others[:, self.used].astype(np.float32).T
        squared = self.lengths[:, None] + np.square(others).sum(axis=1) - 2 * products
        return np.maximum(squared, 0) / self.typical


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
        described = [describe([objects[i] for i in rows]) for describe in self.describers]
        self._points = list(map(_Points, described))
        distances = self._distances(described)
        noise = self._tune([d[:MAX_TUNED, :MAX_TUNED] for d in distances], targets[:MAX_TUNED])
        factor = np.linalg.cholesky(self._kernel(distances) + np.diag(noise / replicates[rows]))
        whitening = solve_triangular(factor, np.eye(len(rows)), lower=True)
        self._whitening, self._weights = np.float32(whitening), targets @ whitening.T @ whitening
        self._amplitude = np.sqrt(targets @ self._weights / len(targets)) or 1.0

    def _distances(self, described: list[Features]) -> list[np.ndarray]:
        return [points.distances(x) for points, x in zip(self._points, described, strict=True)]

    def _kernel(self, distances: list[np.ndarray]) -> Any:
        parts = zip(self._shares, distances, strict=True)
        return sum(share * np.exp(-self._sharpness * distance) for share, distance in parts)

    def _tune(self, some: list[np.ndarray], targets: Values) -> float:
        found = {}
        mixes = [(1.0,)] if len(some) == 1 else [(0.9, 0.1), (0.5, 0.5), (0.1, 0.9)]
        for self._sharpness, self._shares in product((0.3, 1.0, 3.0), mixes):
            spectrum, basis = np.linalg.eigh(self._kernel(some))
            for noise in (1e-3, 1e-2, 0.03, 0.1, 0.3, 1.0):
                variances = spectrum.clip(0) + noise
                misfit = (np.square(targets @ basis) / variances).mean() + 1e-12
                cost = np.log(misfit) + np.log(variances).mean()
                found[self._sharpness, self._shares, noise] = cost
        self._sharpness, self._shares, noise = min(found, key=found.__getitem__)
        return noise

    def predict(self, objects: Sequence[Any]) -> tuple[Values, Values]:
        across = self._kernel(self._distances([describe(objects) for describe in self.describers]))
        explained = self._whitening @ across.astype(np.float32)
        deviation = self._amplitude * np.sqrt((1 - np.square(explained).sum(axis=0)).clip(0))
        return self._mean + self._spread * (self._weights @ across), self._spread * deviation
