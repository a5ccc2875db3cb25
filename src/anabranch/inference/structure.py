"""`structure`: the posterior over Bayesian networks, given a table."""

from collections.abc import Collection
from typing import Any

from anabranch.formats.tables import read_table
from anabranch.inference.columns import Score, prepare
from anabranch.inference.network_scores import BDeu, BGe
from anabranch.posterior.result import Posterior
from anabranch.posterior.solve import Method, solve
from anabranch.posterior.target import Prior, Target
from anabranch.training.budget import Budget


def structure(
    data: Any,
    *,
    method: Method = "auto",
    seconds: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    score: Score = "auto",
    exclude: Collection[str] = (),
    categorical: Collection[str] = (),
    interventions: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    started: float | None = None,
    **prior: Any,
) -> Posterior:
    """`data` is a CSV, TSV, Excel or Parquet file, a data frame or a dictionary of columns.

    `interventions` is a column whose cells name the variables that were set in each row.
    `prior` takes `edge_prior`, `beliefs`, `required`, `forbidden` and `max_parents`; by default
    all DAGs are equally likely. A sampler trains for `steps`, or within `seconds` (60).
    """
    budget, table = Budget(seconds, steps, started), read_table(data, encoding, sheet)
    exclude, categorical = ([x] if isinstance(x, str) else x for x in (exclude, categorical))
    found = prepare(table, score, exclude, categorical, interventions)
    family = (BGe if found.score == "bge" else BDeu)(found.values, found.observed)
    posterior = solve(Target(found.names, family, Prior.of(**prior)), method, budget, seed)
    posterior.notes = found.notes
    posterior.details |= {"score": found.score, "rows": len(found.values)}
    return posterior
