"""Annealed importance sampling (Neal, 2001). It finds modes that a young policy would miss."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from anabranch.formats.uai import Factor
from anabranch.inference.elimination import log_rewards
from anabranch.inference.particles import Values, sweep, touching

# A zero counts as this far under its table's least entry, so that a chain can cross it.
SOFT_ZERO = 12.0


class Annealing:
    def __init__(self, sizes: Sequence[int], factors: Sequence[Factor]) -> None:
        self.sizes, self.factors = np.array(sizes), factors
        self._soft = [
            Factor(scope, np.maximum(table, table[table > -np.inf].min() - SOFT_ZERO))
            for scope, table in factors
        ]
        self._tables = touching(sizes, self._soft)
        # Table lookups in one sweep of one chain.
        self.cost = len(self._tables.links) + int(self.sizes @ (np.diff(self._tables.first) + 8))

    def run(
        self, count: int, sweeps: int, rng: np.random.Generator
    ) -> tuple[Values, Float[np.ndarray, " count"]]:
        """Assignments, and log-weights whose mean weight is unbiased for Z."""
        values = rng.integers(self.sizes, size=(count, len(self.sizes))).T.astype(np.int16, "C")
        current = log_rewards(self._soft, values)
        log_weights = np.full(count, np.log(self.sizes).sum())
        betas = np.linspace(0, 1, sweeps + 1) ** 2
        for beta, rise in zip(betas[1:], np.diff(betas), strict=True):
            log_weights += rise * current
            current += sweep(self._tables, values, beta, rng)
        return values, log_weights + log_rewards(self.factors, values) - current

    def climb(self, values: Values, rng: np.random.Generator) -> Values:
        """Cools the assignments into local maxima."""
        values = values.astype(np.int16, "C")
        for beta in np.geomspace(1, 1e3, 12):
            sweep(self._tables, values, beta, rng)
        return values
