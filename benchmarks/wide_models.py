"""Models too wide for elimination, whose answers follow from how they are built.

Each function gives factors, log Z, and the marginals as an array of variables by values.
"""

from itertools import combinations, product

import numpy as np
from scipy.signal import convolve
from scipy.sparse import coo_array, eye_array
from scipy.sparse.linalg import splu
from scipy.special import logsumexp, softmax

SPIN = np.array([-1.0, 1.0])
AGREE = np.outer(SPIN, SPIN)


def grouped(fields, groups, signs, couplings):
    """Spins whose couplings depend only on their groups and signs, so that counts are enough."""
    factors = [([i], field * SPIN) for i, field in enumerate(fields)]
    for i, j in combinations(range(len(fields)), 2):
        if weight := couplings[groups[i], groups[j]] * signs[i] * signs[j]:
            factors.append(([i, j], weight * AGREE))
    sizes = np.bincount(groups)
    sums = np.stack(np.meshgrid(*[np.arange(-n, n + 1, 2) for n in sizes], indexing="ij"), -1)
    energy = (np.einsum("...a,ab,...b", sums, couplings, sums) - sizes @ np.diag(couplings)) / 2

    def log_z(clamped=None):
        total = energy
        for group in range(len(sizes)):
            counts = np.ones(1)
            for i in np.flatnonzero(groups == group):
                weights = np.exp(fields[i] * SPIN) * ([0, 1] if i == clamped else 1)
                counts = np.convolve(counts, weights[:: signs[i]])
            with np.errstate(divide="ignore"):
                total = total + np.log(counts).reshape(-1, *[1] * (len(sizes) - 1 - group))
        return logsumexp(total)

    up = np.exp([log_z(i) - log_z() for i in range(len(fields))])
    return factors, log_z(), np.stack([1 - up, up], 1)


def hopfield(seed, n=64, beta=2.0):
    """Three stored patterns: six main modes."""
    rng = np.random.default_rng(seed)
    patterns = np.array([(1, *rest) for rest in product([-1, 1], repeat=2)])
    couplings = beta / n * patterns @ patterns.T
    groups, signs = rng.permutation(n) % 4, rng.choice([-1, 1], n)
    return grouped(rng.normal(0, 0.1, n), groups, signs, couplings)


def boltzmann(seed, n=96, scale=6.0):
    """Two layers of two groups each, with no coupling inside a layer."""
    rng = np.random.default_rng(seed)
    across = scale / n * np.array([[1.0, 0.7], [0.8, -1.1]])
    couplings = np.block([[0 * across, across], [across.T, 0 * across]])
    return grouped(rng.normal(0, 0.2, n), np.arange(n) % 4, rng.choice([-1, 1], n), couplings)


def potts(seed, n=48, beta=4.0):
    """Every pair likes to agree on one of three values."""
    fields = np.random.default_rng(seed).normal(0, 0.2, (n, 3))
    factors = [([i], field) for i, field in enumerate(fields)]
    factors += [(pair, beta / n * np.eye(3)) for pair in combinations(range(n), 2)]
    a, b = np.indices((n + 1, n + 1))
    energy = beta / n * sum(k * (k - 1) / 2 for k in (a, b, n - a - b))

    def log_z(weights):
        counts = np.ones((1, 1))
        for w in weights:
            counts = convolve(counts, [[w[0], w[1]], [w[2], 0]], method="direct")
        return logsumexp(energy, b=counts)

    logs = np.zeros((n, 3))
    for i, k in np.ndindex(n, 3):
        weights = np.exp(fields)
        weights[i] *= np.arange(3) == k
        logs[i, k] = log_z(weights)
    return factors, log_z(np.exp(fields)), softmax(logs, axis=1)


def diagnosis(seed, diseases=64, findings=18, causes=12):
    """A noisy-OR network with every finding present, summed over the sets of explained findings."""
    rng = np.random.default_rng(seed)
    prior, leak = rng.uniform(0.005, 0.05, diseases), 0.002
    links = np.zeros((findings, diseases))
    factors = [([i], np.log([1 - p, p])) for i, p in enumerate(prior)]
    for row in links:
        scope = rng.choice(diseases, causes, replace=False)
        row[scope] = rng.uniform(0.2, 0.9, causes)
        absent = np.tensordot(np.log1p(-row[scope]), np.indices([2] * causes), 1) + np.log1p(-leak)
        factors.append((scope.tolist(), np.log(-np.expm1(absent))))

    def explain(table, chances, backward=False):
        table = table.copy()
        for finding in np.flatnonzero(chances):
            no, yes = table.reshape(2**finding, 2, -1).swapaxes(0, 1)
            if backward:
                no += chances[finding] * (yes - no)
            else:
                yes += chances[finding] * no
                no *= 1 - chances[finding]
        return table

    before = [explain(np.eye(1, 2**findings)[0], np.full(findings, leak))]
    for p, chances in zip(prior, links.T, strict=True):
        before.append((1 - p) * before[-1] + p * explain(before[-1], chances))
    z, after, present = before[-1][-1], np.eye(1, 2**findings, 2**findings - 1)[0], 0 * prior
    for i in reversed(range(diseases)):
        ill = prior[i] * explain(after, links[:, i], backward=True)
        present[i], after = before[i] @ ill / z, (1 - prior[i]) * after + ill
    return factors, np.log(z), np.stack([1 - present, present], 1)


def parity(seed, n=200, strength=1.5):
    """Noisy checks, each on a new spin and up to three earlier ones: the checks are independent."""
    rng = np.random.default_rng(seed)
    place, weights = rng.permutation(n), rng.normal(strength, 0.3, n) * rng.choice([-1, 1], n)
    factors, made_of = [], np.eye(n, dtype=bool)
    for i in range(n):
        earlier = rng.choice(i, 3, replace=False) if i >= 16 else np.zeros(0, int)
        made_of[i] ^= np.logical_xor.reduce(made_of[earlier], axis=0)
        table = weights[i] * SPIN[np.indices([2] * (len(earlier) + 1))].prod(axis=0)
        factors.append((place[[i, *earlier]].tolist(), table))
    means = np.where(made_of, np.tanh(weights), 1).prod(axis=1)[np.argsort(place)]
    return factors, np.log(2 * np.cosh(weights)).sum(), (1 + np.outer(means, SPIN)) / 2


def spin_glass(seed, side=42, scale=1.0):
    """A planar grid without a field: Kac and Ward's determinant. Every marginal is a half."""
    rng = np.random.default_rng(seed)
    sites = np.arange(side * side).reshape(side, side)
    pairs = np.stack([np.append(sites[:-1], sites[:, :-1]), np.append(sites[1:], sites[:, 1:])], 1)
    weights = rng.normal(0, scale, len(pairs))
    tail, head = np.concatenate([pairs, pairs[:, ::-1]]).T
    heading = (head % side - tail % side) + 1j * (head // side - tail // side)
    e, f = np.nonzero((head[:, None] == tail) & (tail[:, None] != head))
    turns = np.tanh(np.tile(weights, 2))[e] * np.exp(0.5j * np.angle(heading[f] / heading[e]))
    matrix = eye_array(len(head)) - coo_array((turns, (e, f)), shape=(len(head),) * 2)
    log_det = np.log(np.abs(splu(matrix.tocsc()).U.diagonal())).sum()
    log_z = side**2 * np.log(2) + np.log(np.cosh(weights)).sum() + log_det / 2
    factors = [(pair, w * AGREE) for pair, w in zip(pairs.tolist(), weights, strict=True)]
    return factors, log_z, np.full((side**2, 2), 0.5)


WIDE = {f.__name__: f for f in (hopfield, boltzmann, potts, diagnosis, parity, spin_glass)}
