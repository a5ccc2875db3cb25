"""The tasks of the quality benchmarks."""

import csv
import os
from functools import cache, partial
from pathlib import Path

import jax.numpy as jnp
import numpy as np

import anabranch as ab
from anabranch.graphs.scorer import BudgetSpent


@cache
def tfbind8():
    """Each 8-mer's binding score, from 0 to 1, in alphabetical order."""
    with (Path(os.environ["ANABRANCH_DATA"]) / "sequences" / "tfbind8.csv").open() as file:
        return dict(sorted((row["sequence"], float(row["y"])) for row in csv.DictReader(file)))


def tfbind8_log_rewards():
    return np.log(np.maximum(10 * np.array(list(tfbind8().values())) ** 3, 1e-3))


def _looked_up(log_rewards, letters):
    places = letters ** np.arange(round(np.log(len(log_rewards)) / np.log(letters)))[::-1]
    return ab.envs.JaxReward(lambda word: jnp.asarray(log_rewards)[word @ places])


TUNED = {
    "grid20": ab.envs.Hypergrid,
    "grid32": partial(ab.envs.Hypergrid, 4, 32),
    "factorgraphs1": ab.envs.factor_graphs1,
    "chain": ab.envs.chain,
    "tfbind8": lambda: ab.envs.Sequences("ACGT", 8, _looked_up(tfbind8_log_rewards(), 4)),
}

_rng = np.random.default_rng(7)
_PAIRS, _EDGES = _rng.normal(0, 0.4, (16, 16)), _rng.normal(0, 1.5, (5, 5))
_MOTIFS = _rng.normal(0, 1, (3, 3, 3))
_SITES = _rng.normal(-0.5, 1.5, (10, 4))

# No default was chosen by looking at any of these.
HELD_OUT = {
    "cosine 64^2 grid": partial(ab.envs.Hypergrid, 2, 64, "cosine"),
    "Ising 3x3": partial(ab.envs.Ising, 3, coupling=0.5, field=0.1),
    "sets of 16 items": lambda: ab.envs.Sets(16, ab.envs.JaxReward(lambda x: x @ _PAIRS @ x)),
    "DAGs on 5 nodes": lambda: ab.envs.DAGs(
        5, ab.envs.JaxReward(lambda a: (a * _EDGES).sum() - 0.3 * (a.sum(axis=0) ** 2).sum())
    ),
    "words grown at either end": lambda: ab.envs.Sequences(
        "ABC",
        9,
        ab.envs.JaxReward(lambda x: jnp.asarray(_MOTIFS)[x[:-2], x[1:-1], x[2:]].sum()),
        order="ends",
    ),
    "mutants of a 10-mer": lambda: ab.envs.Mutants(
        "ACGTACGTAC",
        "ACGT",
        ab.envs.JaxReward(
            lambda x: jnp.asarray(_SITES)[np.arange(10), x].sum() + 2 * (x[0] == x[9])
        ),
        max_mutations=4,
    ),
}


class Bench:
    """Trains on one task many times, listing its states once and compiling once for all seeds."""

    def __init__(self, make):
        self.env, self.exact, self.compiled = make(), None, {}

    def trainer(self, **options):
        trainer = ab.Trainer(self.env, **options)
        self.exact = self.exact or trainer.evaluator
        vars(trainer.evaluator).update(listing=self.exact.listing, target=self.exact.target)
        steps = {name: vars(trainer)[name] for name in ("_block", "_propose", "_update")}
        vars(trainer).update(self.compiled.setdefault(repr(options | {"seed": None}), steps))
        trainer.warm_up()
        return trainer


def train_to(trainer, steps):
    """Or until the budget of calls is spent."""
    try:
        while trainer.steps < steps:
            trainer.advance(steps - trainer.steps)
    except BudgetSpent:
        pass
    return trainer


def distances(trainer):
    """The exact TV of the policy alone, and of the sampler."""
    found = trainer.evaluator.exactly(trainer.snapshot())
    return found["tv_policy"], found["tv"]
