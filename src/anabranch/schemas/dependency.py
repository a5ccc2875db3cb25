"""The schema paper's simple alternative: a temporal dependency graph from tests of independence."""

import networkx as nx
import numpy as np
from scipy.stats import chi2

from anabranch.posterior.bits import as_matrix, reduction
from anabranch.schemas.log import Log


def dependency_graph(log: Log, level: float = 0.01) -> nx.DiGraph:
    """An edge i -> j if j comes next more often once i is done, whichever other event is given.

    Each test is Cochran, Mantel and Haenszel's, over the steps at which j was still to come.
    """
    count, timed = len(log.events), log.detail != "presence"
    ranks = log.ranks()
    steps = np.arange(1, count + 1)[:, None, None]
    live = (ranks == steps).any(axis=2)
    done = (ranks < steps)[live] if timed else log.present
    coming = (ranks == steps)[live] if timed else log.present
    edges = log.usually_earlier(0.7) if timed else done.sum(axis=0)[:, None] > done.sum(axis=0)
    rivals = edges.copy()
    for i, j in np.argwhere(edges):
        rows = ~done[:, j] if timed else slice(None)
        others = [done[rows, k] for k in np.flatnonzero(rivals[:, j]) if k != i]
        cells = 2 * done[rows, i] + coming[rows, j]
        tables = (np.bincount(4 * given + cells, minlength=8) for given in [0, *others])
        edges[i, j] = all(_p_value(table.reshape(2, 2, 2)) < level for table in tables)
    graph: nx.DiGraph = nx.DiGraph()
    graph.add_nodes_from(log.events)
    pairs = np.argwhere(as_matrix(reduction(edges)))
    graph.add_edges_from((log.events[i], log.events[j]) for i, j in pairs)
    return graph


def _p_value(tables: np.ndarray) -> float:
    rows, columns, n = tables.sum(axis=2) * 1.0, tables.sum(axis=1), tables.sum(axis=(1, 2)).clip(2)
    excess = (tables[:, 1, 1] - rows[:, 1] * columns[:, 1] / n).sum()
    variance = (rows.prod(axis=1) * columns.prod(axis=1) / n**2 / (n - 1)).sum()
    return float(chi2.sf(excess**2 / variance, 1)) if excess > 0 else 1.0
