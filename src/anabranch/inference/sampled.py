"""Approximate inference: two GFlowNets, each corrected by sequential Monte Carlo."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from jaxtyping import Float, Int
from scipy.special import logsumexp, softmax

from anabranch.errors import InputError, TooLarge
from anabranch.formats.uai import Factor
from anabranch.inference.annealing import Annealing
from anabranch.inference.guide import Guide, build_guide, elimination_order
from anabranch.inference.particles import Values, Weights, assign, weighted_counts
from anabranch.inference.policy import ROUND, Learner, zero_weights
from anabranch.inference.tally import GROUPS, Tally, doubts, estimate
from anabranch.training.budget import Budget

PARTICLES = 512
# Entries in one of the guide's tables. Larger ones fall out of the processor's cache.
LARGEST_TABLE = 4096
MAX_STEPS = 16_000
MAX_VALUES, MAX_SIZE = 1 << 17, 1 << 14
# Sampling ends early at this standard error, in log Z and in every marginal.
PRECISE = 4e-4


def run(guide: Guide, net: Weights, rng: np.random.Generator) -> tuple[Values, np.ndarray]:
    """Assignments with log-weights; the weights add up to an unbiased estimate of Z."""
    values, log_weights = assign(guide.tables, guide.order, net, PARTICLES, 0.5, rng)
    return values, log_weights + (guide.log_z - np.log(PARTICLES))


def best_guide(sizes: Sequence[int], factors: Sequence[Factor], rng: np.random.Generator) -> Guide:
    """Of two orders, the one whose runs give the higher lower bound on log Z."""
    largest = int(np.clip((1 << 27) // (len(sizes) + len(factors)), 16, LARGEST_TABLE))
    guides = []
    for cheap in (largest, 16):
        guide = build_guide(sizes, factors, elimination_order(sizes, factors, cheap), largest)
        if not guide.inexact or guide.log_z == -np.inf:
            return guide
        guides.append(guide)

    def merit(guide: Guide) -> float:
        return np.mean([max(logsumexp(run(guide, zero_weights(), rng)[1]), -1e9) for _ in range(6)])

    return max(guides, key=merit)


class Sampled:
    """Has the answers of `Elimination`, with standard errors and `doubts`."""

    def __init__(
        self, sizes: Sequence[int], factors: Sequence[Factor], budget: Budget, seed: int
    ) -> None:
        if len(sizes) * max(sizes) > MAX_VALUES or max(sizes) > MAX_SIZE:
            raise TooLarge(
                f"the sampler takes at most {MAX_VALUES:,} for the variables times the values of "
                f"the largest, which may have {MAX_SIZE:,}"
            )
        rng, *own = np.random.default_rng(seed).spawn(3)
        self.sizes, self.guide = sizes, best_guide(sizes, factors, rng)
        self.log_z = self.guide.log_z
        if self.log_z == -np.inf:
            return
        self._annealing, self._budget = Annealing(sizes, factors), budget
        self._stop = threading.Event()
        with ThreadPoolExecutor(2) as pool:
            try:
                self._nets, tallies, annealed = zip(*pool.map(self._solve, own), strict=True)
            finally:
                self._stop.set()
        if (found := estimate(*tallies)) is None:
            raise InputError(
                "the sampler found no assignment with any weight: the evidence may be impossible"
            )
        self._estimate, self.log_z, self.log_z_error = found, found.log_z, found.log_z_error
        self.doubts = doubts(tallies[0], tallies[1], estimate(*annealed))

    def _solve(self, rng: np.random.Generator) -> tuple[Weights, Tally, Tally]:
        annealed, net, steps = Tally(0), zero_weights(), self._budget.steps
        if self.guide.inexact:
            net = self._train(self._anneal(annealed, rng), rng)
        tally = Tally(sum(self.sizes))
        for _ in self._budget.phase(1, max((steps or 0) // 2, 4 * GROUPS)):
            values, log_weights = run(self.guide, net, rng)
            tally.add(*weighted_counts(self.guide.tables.sizes, values, log_weights))
            if self._stop.is_set() or (tally.runs % (8 * GROUPS) == 0 and _is_precise(tally)):
                break
        return net, tally, annealed

    def _anneal(self, tally: Tally, rng: np.random.Generator) -> Values:
        """Assignments to replay, which no policy had a hand in."""
        sweeps, found = int(np.clip(2e6 // self._annealing.cost, 8, 500)), []
        rounds = min((self._budget.steps or 0) // 32, 2 * GROUPS)
        for _ in self._budget.phase(0.08, rounds, most=2 * GROUPS):
            values, log_weights = self._annealing.run(32, sweeps, rng)
            tally.add(logsumexp(log_weights) - np.log(32), np.zeros(0))
            found.append(values[:, log_weights > -np.inf])
        return np.hstack(found)

    def _train(self, replayed: Values, rng: np.random.Generator) -> Weights:
        """The reward is flattened at first, so that the policy meets every mode."""
        learner, rounds = Learner(self.guide, replayed, rng), (self._budget.steps or 0) // ROUND
        learner.train(0.3)
        for done in self._budget.phase(0.4, rounds - 1, most=MAX_STEPS // ROUND):
            if self._stop.is_set():
                break
            learner.train(min(0.3 + 2.5 * done, 1))
        return learner.average

    def marginals(self) -> list[Float[np.ndarray, " values"]]:
        return np.split(self._estimate.chances, np.cumsum(self.sizes)[:-1])

    def errors(self) -> list[Float[np.ndarray, " values"]]:
        return np.split(self._estimate.errors, np.cumsum(self.sizes)[:-1])

    def assign(self, count: int, rng: np.random.Generator) -> Int[np.ndarray, "count variables"]:
        """Each sample is kept from a stream of runs, in proportion to its weight."""
        kept, total = np.zeros((count, len(self.sizes)), np.int32), -np.inf
        runs = 0
        while runs < max(16 * count // PARTICLES, 8) or total == -np.inf:
            values, log_weights = run(self.guide, self._nets[runs % 2], rng)
            runs, weight = runs + 1, logsumexp(log_weights)
            if weight > -np.inf:
                total = np.logaddexp(total, weight)
                rows = rng.choice(count, rng.binomial(count, np.exp(weight - total)), replace=False)
                kept[rows] = values.T[rng.choice(PARTICLES, len(rows), p=softmax(log_weights))]
        return kept

    def climb(
        self, rows: Int[np.ndarray, "n variables"], rng: np.random.Generator
    ) -> Int[np.ndarray, "n variables"]:
        return self._annealing.climb(rows.T, rng).T


def _is_precise(tally: Tally) -> bool:
    found = estimate(tally)
    return found is not None and max(found.log_z_error, found.errors.max()) < PRECISE * 2**0.5
