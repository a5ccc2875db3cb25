"""Random factor graphs after Buesing et al. (2019) and Deleu et al. (2024).

The defaults are the MCDS paper's. `instance` seeds the draw.
"""

import math
from itertools import pairwise

import numpy as np

from anabranch.envs.factor_graph import FactorGraph, Order
from anabranch.errors import InputError, require

MAX_POINTS = 4096
MAX_CLIQUE = 4


def _generator(variables: int, values: int, instance: int, scale: float = 0) -> np.random.Generator:
    require(
        variables >= 1 and values >= 1 and variables * values <= MAX_POINTS,
        f"variables and values must be at least 1, and their product at most {MAX_POINTS}",
    )
    require(instance >= 0 and scale >= 0, "instance and scale cannot be negative")
    return np.random.default_rng(instance)


def chain(
    variables: int = 5,
    values: int = 12,
    scale: float = 2.5,
    factor: float = 2.0,
    instance: int = 0,
    order: Order = "any",
) -> FactorGraph:
    """Smooth Gaussian unary factors; neighbours gain by their distance around a circle."""
    rng = _generator(variables, values, instance, scale)
    points = np.stack(np.divmod(np.arange(variables * values), variables), axis=1)
    covariance = np.exp(-np.square(points[:, None] - points).sum(axis=-1) / 2)
    # Unlike an eigenbasis, the Cholesky factor is the same on every machine.
    draw = math.sqrt(scale) * np.linalg.cholesky(covariance) @ rng.normal(size=len(points))
    gap = np.abs(np.arange(values)[:, None] - np.arange(values))
    pair = factor * np.minimum(gap, values - gap)
    unary = [([n], table) for n, table in enumerate(draw.reshape(variables, values))]
    pairs = [([n, n + 1], pair) for n in range(variables - 1)]
    return FactorGraph([values] * variables, unary + pairs, order=order)


def permuted_chain(
    variables: int = 12, values: int = 5, instance: int = 0, order: Order = "any"
) -> FactorGraph:
    """A chain in random order, whose rows of log-potentials are Dirichlet(1) draws."""
    rng = _generator(variables, values, instance)
    scopes = list(pairwise(rng.permutation(variables).tolist()))
    factors = [(scope, rng.dirichlet(np.ones(values), size=values)) for scope in scopes]
    return FactorGraph([values] * variables, factors, order=order)


def factor_graphs1(
    variables: int = 8, values: int = 5, scale: float = 3.0, instance: int = 0, order: Order = "any"
) -> FactorGraph:
    """One Gaussian table for each maximal clique of a connected random graph."""
    rng = _generator(variables, values, instance, scale)
    require(values <= 32, "FactorGraphs1 takes at most 32 values")
    import networkx as nx

    for _ in range(1000):
        edges = rng.random((variables, variables)) < 2 * math.log(variables) / variables
        graph = nx.from_numpy_array(np.triu(edges, 1))
        cliques = sorted(map(sorted, nx.find_cliques(graph)))
        if nx.is_connected(graph) and max(map(len, cliques)) <= MAX_CLIQUE:
            factors = [(c, rng.normal(0, scale, (values,) * len(c))) for c in cliques]
            return FactorGraph([values] * variables, factors, order=order)
    raise InputError(f"found no connected graph on {variables} variables with small cliques")
