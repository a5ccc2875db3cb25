"""Marginal likelihoods of a variable given its parents in a Bayesian network.

A row in which a variable was set by intervention is left out of that variable's score.
"""

import math

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import gammaln

from anabranch.posterior.bits import kernel, members, size
from anabranch.posterior.target import Indices, Scores

Observed = Bool[np.ndarray, "rows variables"]


class BGe:
    """Linear and Gaussian (Kuipers, Moffa and Heckerman, 2014), on standardised columns.

    The prior has mean 0, alpha_mu = 1, alpha_w = d + 2 and the scale matrix I / 2.
    """

    cost = 500.0

    def __init__(self, data: Float[np.ndarray, "rows variables"], observed: Observed) -> None:
        data = data / np.abs(data).max(axis=0)
        data = (data - data.mean(axis=0)) / data.std(axis=0, ddof=1)
        self._rows, count, scatters = observed.sum(axis=0), data.shape[1], {}
        for kept in observed.T:
            if (key := kept.tobytes()) not in scatters:
                total = (own := data[kept]).sum(axis=0)
                scatters[key] = own.T @ own - np.outer(total, total) / (len(own) + 1)
        self._scatter = np.array([scatters[k.tobytes()] for k in observed.T]) + np.eye(count) / 2
        rows, parents = self._rows[:, None], np.arange(count)
        self._constants = (
            gammaln((rows + parents + 3) / 2)
            - gammaln((parents + 3) / 2)
            - (np.log(rows + 1) + rows * np.log(np.pi) + (2 * parents + 3) * np.log(2)) / 2
        )

    def __call__(self, nodes: Indices, parents: Indices) -> Scores:
        return _gaussian(self._scatter, self._rows, self._constants, nodes, parents)


@kernel
def _gaussian(
    scatter: np.ndarray, rows: Indices, constants: np.ndarray, nodes: Indices, parents: Indices
) -> Scores:
    """One Cholesky factor, with the node last, gives both determinants."""
    scores, family = np.empty(len(nodes)), np.empty(len(rows), np.int64)
    factor = np.empty((len(rows), len(rows)))
    for s, node in enumerate(nodes):
        count, log_det = size(parents[s]), 0.0
        for i, parent in enumerate(members(parents[s])):
            family[i] = parent
        family[count] = node
        for i in range(count + 1):
            for j in range(i + 1):
                rest = scatter[node, family[i], family[j]]
                for k in range(j):
                    rest -= factor[i, k] * factor[j, k]
                factor[i, j] = math.sqrt(rest) if i == j else rest / factor[j, j]
            log_det += math.log(factor[i, i]) * (1 if i < count else rows[node] + count + 3)
        scores[s] = constants[node, count] - log_det
    return scores


class BDeu:
    """Categorical, with a Dirichlet prior worth `strength` rows (Heckerman et al., 1995)."""

    def __init__(
        self, data: Int[np.ndarray, "rows variables"], observed: Observed, strength: float = 1.0
    ) -> None:
        self._sizes, self._strength = data.max(axis=0) + 1, strength
        both = np.ascontiguousarray(np.hstack([data, observed]), np.int16)
        _, first, counts = np.unique(
            both.view(f"V{both[0].nbytes}"), return_index=True, return_counts=True
        )
        self._codes = both[first, : data.shape[1]].T.copy()
        self._counts = (observed[first].T * counts).astype(np.int32, "C")
        self.cost = 500.0 + 10 * len(first)

    def __call__(self, nodes: Indices, parents: Indices) -> Scores:
        return _categorical(self._codes, self._counts, self._sizes, self._strength, nodes, parents)


@kernel
def _categorical(
    codes: Int[np.ndarray, "variables rows"],
    counts: Int[np.ndarray, "variables rows"],
    sizes: Indices,
    strength: float,
    nodes: Indices,
    parents: Indices,
) -> Scores:
    scores, rows = np.zeros(len(nodes)), codes.shape[1]
    group = np.empty(rows, np.uint32)
    for s, node in enumerate(nodes):
        group[:], groups, prior = 0, 1, strength
        for parent in members(parents[s]):
            column, values = codes[parent], np.uint32(sizes[parent])
            for row in range(rows):
                group[row] = group[row] * values + np.uint32(column[row])
            groups, prior = groups * sizes[parent], prior / sizes[parent]
            if groups > rows:
                # Only the combinations that occur are numbered, so tables never outgrow the data.
                numbers, groups = np.full(groups, -1, np.int32), 0
                for row in range(rows):
                    if numbers[group[row]] < 0:
                        numbers[group[row]], groups = groups, groups + 1
                    group[row] = numbers[group[row]]
        table, cell_prior = np.zeros((groups, sizes[node]), np.int32), prior / sizes[node]
        for row in range(rows):
            table[group[row], codes[node, row]] += counts[node, row]
        empty, empty_cell = math.lgamma(prior), math.lgamma(cell_prior)
        for cells in table:
            total = 0
            for count in cells:
                if count:
                    scores[s] += math.lgamma(cell_prior + count) - empty_cell
                    total += count
            if total:
                scores[s] += empty - math.lgamma(prior + total)
    return scores
