"""From a target to its posterior: exactly, or by a GFlowNet whose draws are then corrected."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
from scipy.special import logsumexp, softmax

from anabranch.errors import require
from anabranch.posterior import exact
from anabranch.posterior.bits import Graphs, Parents, distinct, edge_weights
from anabranch.posterior.chains import Chains, climb
from anabranch.posterior.result import Posterior
from anabranch.posterior.target import Target
from anabranch.training.budget import Budget

Method = Literal["auto", "exact", "gflownet", "mcmc"]
LADDERS, RUNGS = 8, 16
# Draws kept from each ladder, at most, and from the exact sampler.
KEPT, EXACT_DRAWS = 1 << 14, 1 << 16
# `auto` is exact up to these nodes and operations, and trains only if there is time to compile.
AUTO_NODES, AUTO_COST, LEAST_TRAINING_SECONDS = 13, 3e10, 18.0


def solve(
    target: Target,
    method: Method,
    budget: Budget,
    seed: int,
    search: bool = False,
    start: Parents | None = None,
) -> Posterior:
    """With `search`, a share of the training trajectories follows Monte Carlo DAG Search."""
    require(
        method in ("auto", "exact", "gflownet", "mcmc"),
        "the method is auto, exact, gflownet or mcmc",
    )
    rng, nodes = np.random.default_rng(seed), len(target)
    if method == "auto":
        is_few = nodes <= (exact.MAX_LISTED if target.reduced else AUTO_NODES)
        has_time = budget.steps is not None or budget.seconds_left > LEAST_TRAINING_SECONDS
        is_cheap = is_few and nodes * 2 ** (nodes - 1) * target.score.cost < AUTO_COST
        method = "exact" if is_cheap else "gflownet" if has_time else "mcmc"
    if method == "exact" or not (target.max_parents and (target.allowed ^ target.required).any()):
        return _exactly(target, rng)
    rungs = RUNGS // 2 if target.reduced else RUNGS
    starts = np.tile(target.start, (LADDERS * rungs, 1))
    if (
        start is not None
        and target.valid(start[None])[0]
        and np.isfinite(target.log_scores(start[None])[0])
    ):
        starts[:] = start
    chains = Chains(target, starts, rungs, rng)
    details = _warm_up_with_policy(chains, budget, seed, search) if method == "gflownet" else {}
    posterior = correct(chains, budget, method)
    posterior.details |= details
    return posterior


def _warm_up_with_policy(chains: Chains, budget: Budget, seed: int, search: bool) -> dict[str, int]:
    """The chains warm up beside training. Half of the ladders then get the policy's draws."""
    from anabranch.posterior.flow import ScoredDAGs, train

    env, stop = ScoredDAGs(chains.target), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        try:
            training = pool.submit(train, env, budget, seed, search, stop)
            for _ in budget.phase(0.6, 0, most=500 * len(chains.target)):
                chains.advance(adapt=0.02)
                if budget.steps is None and training.done():
                    break
            drawn, details = training.result()
        finally:
            stop.set()
    chains.offer(drawn)
    return details


def _exactly(target: Target, rng: np.random.Generator) -> Posterior:
    if target.reduced or len(target) <= 5 or not target.max_parents:
        graphs = exact.listed(target) if len(target) <= exact.MAX_LISTED else target.start[None]
        scores = target.log_scores(graphs)
        details = {"log_z": float(logsumexp(scores))}
        return Posterior(target.names, graphs, softmax(scores), scores, "exact", details=details)
    layers = exact.Layers(target)
    graphs, counts = distinct(layers.sample(EXACT_DRAWS, rng))
    posterior = _with_peaks(target, graphs, counts / EXACT_DRAWS, "exact", rng)
    posterior.edge_probability = layers.edge_probability()
    posterior.details["log_z"] = layers.log_z
    return posterior


def correct(chains: Chains, budget: Budget, method: str) -> Posterior:
    """Runs the chains, and judges the result by whether the ladders agree."""
    target, rounds = chains.target, 2 * max(budget.steps or 0, 200)
    for _ in budget.phase(0.2, rounds // 2, most=500 * len(target)):
        chains.advance(adapt=0.02)
    kept, stride = list[Graphs](), 1
    for i, _ in enumerate(budget.phase(0.8, rounds, most=KEPT * max(len(target) // 3, 1) * 2 - 1)):
        chains.advance()
        if i % stride == 0:
            kept.append(chains.cold)
        if len(kept) > KEPT:
            kept, stride = kept[::2], 2 * stride
    ladders = np.stack(kept, axis=1)
    even = np.full(len(kept), 1 / len(kept))
    edges = np.array([edge_weights(ladder, even) for ladder in ladders])
    scores = np.array([target.log_scores(own[:: len(own) // 256 + 1].copy()) for own in ladders])
    # A ladder that is stuck far below the others holds no part of the posterior.
    means = scores.mean(axis=1)
    is_level = means >= means.max() - 3 * scores[means.argmax()].std() - 3
    graphs, counts = distinct(np.concatenate(ladders[is_level]))
    weights = counts / counts.sum()
    # If few graphs were drawn just once, little was missed, and most of that lies one edge away.
    # Exact scores are then better than counts.
    if weights[counts == 1].sum() < 0.06 and graphs.size * len(target) ** 2 <= 1 << 23:
        graphs = _with_neighbours(target, graphs)
        weights = softmax(target.log_scores(graphs))
    posterior = _with_peaks(target, graphs, weights, method, chains.rng)
    edges = edges[is_level] if is_level.sum() > len(ladders) / 2 else edges
    posterior.edge_error = edges.std(axis=0, ddof=1) / np.sqrt(len(edges))
    worst = posterior.edge_error.max()
    checks = {
        "most independent chains stayed far below the best": is_level.mean() <= 0.5,
        f"an edge probability has a standard error of {worst:.2g}": worst > 0.03,
        "the chains had too little time": len(kept) < 100,
    }
    posterior.doubts = [reason for reason, holds in checks.items() if holds]
    return posterior


def _with_neighbours(target: Target, graphs: Graphs) -> Graphs:
    toggles = np.kron(1 << np.arange(len(target))[:, None], np.eye(len(target), dtype=np.int64))
    near = np.concatenate([graphs, *(graphs ^ toggle for toggle in toggles)])
    near = distinct(near[target.valid(near)])[0]
    scores = target.log_scores(near)
    return near[scores > scores.max() - 30]


def _with_peaks(
    target: Target, graphs: Graphs, weights: np.ndarray, method: str, rng: np.random.Generator
) -> Posterior:
    """A broad posterior seldom draws its best graphs, so they are sought and given no weight."""
    scores = target.log_scores(graphs)
    peaks = climb(target, graphs[np.argsort(-scores)[:32]], rng)
    graphs, weights = distinct(np.concatenate([graphs, peaks]), np.pad(weights, (0, len(peaks))))
    return Posterior(target.names, graphs, weights, target.log_scores(graphs), method)
