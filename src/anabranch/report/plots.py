"""Matplotlib figures of runs, samplers and searches. None calls a costly reward."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from anabranch.draw import charts
from anabranch.draw.dags import flow_drawing
from anabranch.errors import require
from anabranch.evaluation import exact
from anabranch.evaluation.likelihood import estimated_log_prob
from anabranch.training.explorer import Search
from anabranch.training.folder import RunFolder
from anabranch.training.sampler import Sampler

TITLES = {
    "tv": "Exact total variation",
    "tv_policy": "Exact total variation, policy alone",
    "loss": "Loss",
    "log_z_learned": "log Z, learned",
    "elbo": "ELBO",
    "ess": "Effective sample size, as a share",
    "top_found": "Mean log-reward of the best 100 found",
    "modes": "Modes found",
    "step": "steps",
    "train_seconds": "seconds of training",
    "reward_calls": "reward calls",
}
POINTS = 400
MAX_HEAT_SIDE = 256


def grouped(runs: Sequence[str | Path]) -> dict[str, list[RunFolder]]:
    """Runs that differ only in their seed or length, named after the first of them."""
    groups: dict[str, list[RunFolder]] = defaultdict(list)
    for folder in map(RunFolder, runs):
        options = folder.config["options"] | dict.fromkeys(["seed", "steps", "seconds", "workers"])
        groups[repr((sorted(options.items()), folder.task))].append(folder)
    return {
        str(first.path) + (f" and {len(rest)} more" if rest else ""): [first, *rest]
        for first, *rest in groups.values()
    }


def curves(runs: Sequence[str | Path], metric: str = "tv", against: str = "step") -> Figure:
    """A metric of run folders. Seeds of one setting share a median curve and a band."""
    return compared(grouped(runs), metric, against)


def compared(runs: Mapping[str, Sequence[RunFolder]], metric: str, against: str) -> Figure:
    groups = {
        name: [charts.series(folder.metrics(), against, metric) for folder in folders]
        for name, folders in runs.items()
    }
    log = metric in ("tv", "tv_policy", "loss") and all(
        (y > 0).all() for g in groups.values() for _, y in g
    )
    return charts.curves(groups, TITLES.get(against, against), TITLES.get(metric, metric), log)


def distribution(sampler: Sampler, *, condition: Any = None, seed: int = 0) -> list[Figure]:
    """The policy's own distribution against the target.

    Where the target cannot be listed, it shows samples whose reward is free or already paid for.
    """
    evaluator, snapshot = sampler.given(condition)
    params = snapshot.params
    truth, listing = evaluator.target if evaluator.scorer.is_free else None, evaluator.listing
    if truth is None or listing is None:
        states = sampler.sample(10 * POINTS, seed=seed, condition=condition).states
        states = np.random.default_rng(seed).permutation(np.unique(states, axis=0))
        states = states[evaluator.scorer.is_known(states)][:POINTS]
        require(len(states), "none of the sampler's objects has been scored yet")
        target = evaluator.scorer.inspect(states) - evaluator.learned_log_z(params)
        learned = estimated_log_prob(evaluator.drawer, params, states, paths=16)
        return [charts.agreement(target, learned, "log-reward less the learned log Z")]
    learned, target = (
        exact.learned_distribution(evaluator.model, params, listing),
        truth.probabilities,
    )
    either = (learned + target) / (learned + target).sum()
    rows = np.unique(np.random.default_rng(seed).choice(len(either), POINTS, p=either))
    with np.errstate(divide="ignore"):
        figures = [charts.agreement(np.log(target[rows]), np.log(learned[rows]), "log P, target")]
    figures.append(charts.mass_by_reward(truth.log_rewards, target, learned))
    (example,) = evaluator.graph.readable(truth.states[:1])
    if isinstance(example, list) and len(example) > 1 and all(isinstance(x, int) for x in example):
        x, y = truth.states[:, -len(example) :][:, :2].T
        if min(x.min(), y.min()) >= 0 and 2 < max(x.max(), y.max()) < MAX_HEAT_SIDE:
            bins = np.arange(x.max() + 2), np.arange(y.max() + 2)
            sides = {"Target": target, "Learned": learned}
            masses = {k: np.histogram2d(x, y, bins, weights=mass)[0] for k, mass in sides.items()}
            figures.append(charts.heat_maps(masses))
    return figures


def search_dag(search: Search, most: int = 60) -> Figure:
    """The `most` nodes of a search that carry the most flow."""
    return flow_drawing(search.to_networkx(), most)
