"""`structure --method gflownet` beside structure MCMC: python benchmarks/structure.py CASE

The cases are five, sachs and thirty. Structure MCMC is 16 chains of our moves at one temperature.
"""

import os
import resource
import sys
import time

import numpy as np
from scipy.spatial.distance import jensenshannon

from anabranch.inference.network_scores import BGe
from anabranch.posterior import flow
from anabranch.posterior.bits import as_masks, distinct, edge_weights
from anabranch.posterior.chains import Chains
from anabranch.posterior.solve import correct, solve
from anabranch.posterior.target import Prior, Target
from anabranch.training.budget import Budget


def simulated(nodes, rows, edges_each, seed):
    rng = np.random.default_rng(seed)
    edges = np.triu(rng.random((nodes, nodes)) < 2 * edges_each / (nodes - 1), 1)
    weights, data = edges * rng.normal(size=edges.shape), rng.normal(size=(rows, nodes))
    for j in range(nodes):
        data[:, j] += data @ weights[:, j]
    return data[:, rng.permutation(nodes)]


def target(data):
    names = [str(i) for i in range(data.shape[1])]
    return Target(names, BGe(data, np.ones(data.shape, bool)), Prior())


def divergence(graphs, weights, exact):
    every = np.concatenate([exact.graphs, graphs])
    p = distinct(every, np.pad(exact.weights, (0, len(graphs))))[1]
    return jensenshannon(p, distinct(every, np.pad(weights, (len(exact.graphs), 0)))[1]) ** 2


def report(name, graphs, weights, reference, more=""):
    gaps = np.abs(edge_weights(graphs, weights) - reference.edge_probability)
    if graphs.shape[1] == 5:
        more += f", JSD {divergence(graphs, weights, reference):.5f}"
    print(f"{name}: worst edge {gaps.max():.3f}, mean {gaps.mean():.4f}{more}", flush=True)


if __name__ == "__main__":
    case, rng = sys.argv[1], np.random.default_rng(0)
    if case == "sachs":
        path = os.environ["ANABRANCH_DATA"] + "/structure/sachs_observational.csv"
        data, seconds = np.loadtxt(path, delimiter=",", skiprows=1), 180
    else:
        data, seconds = (
            (simulated(5, 100, 1, 0), 30) if case == "five" else (simulated(30, 500, 2, 1), 60)
        )
    trainers, build = [], flow.trainer_for
    flow.trainer_for = lambda *arguments: trainers.append(build(*arguments)) or trainers[-1]
    start = time.monotonic()
    ours = solve(target(data), "gflownet", Budget(seconds, None), 0)
    spent, peak = time.monotonic() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    reference = solve(target(data), "mcmc" if case == "thirty" else "exact", Budget(180, None), 1)
    print(f"reference: standard error {reference.edge_error.max():.3f}")
    more = f", {spent:.0f} s, {peak // 1024} MB, reliable {ours.reliable}"
    report("gflownet", ours.graphs, ours.weights, reference, more)
    ends = trainers[0].evaluator.draw(trainers[0].snapshot(), 1 << 15, 0)
    graphs = as_masks(np.asarray(ends).reshape(-1, *2 * [data.shape[1]]) & 1)
    report("policy alone", graphs, np.full(len(graphs), 1 / len(graphs)), reference)
    found = solve(target(data), "mcmc", Budget(spent, None), 0)
    report("tempered chains alone", found.graphs, found.weights, reference)
    chains = Chains(target(data), np.zeros((16, data.shape[1]), int), 1, rng)
    found = correct(chains, Budget(spent, None), "mcmc")
    report("structure MCMC", found.graphs, found.weights, reference)
