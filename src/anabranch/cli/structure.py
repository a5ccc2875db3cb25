from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import anabranch as ab
from anabranch.cli.common import STARTED, Result, check_outputs, command, verdict
from anabranch.cli.graph_options import GraphOptions, edge_lines
from anabranch.cli.options import General


@command
def structure(
    data: Path,
    *,
    score: Literal["auto", "bge", "bdeu"] = "auto",
    exclude: list[str] | None = None,
    categorical: list[str] | None = None,
    interventions: str | None = None,
    out: list[Path] | None = None,
    samples: Path | None = None,
    n: Annotated[int, Parameter(name=["-n", "--n"])] = 1000,
    options: GraphOptions = GraphOptions(),
    general: General = General(),
) -> Result:
    """Give the posterior over Bayesian networks for a table.

    Parameters
    ----------
    data
        A CSV, TSV, Excel or Parquet file, with a column for each variable.
    score
        BGe is for numbers, and BDeu for categories.
    exclude
        A column to leave out; repeat it for each.
    categorical
        A column whose numbers are categories; repeat it for each.
    interventions
        A column whose cells name the variables that were set in each row.
    out
        Write a .csv of all probabilities, or the best graph as .dot, .svg, .png or .pdf.
    samples
        Write the edges of sampled graphs to this CSV file.
    n
        How many graphs.
    """
    from anabranch.posterior.result import require_export

    for path in out or []:
        require_export(path)
    check_outputs([data], [*(out or []), samples], n)
    found = ab.structure(
        data,
        score=score,
        exclude=exclude or (),
        categorical=categorical or (),
        interventions=interventions,
        started=STARTED,
        **options.arguments(),
    )
    for path in out or []:
        found.write(path)
    if samples:
        found.write_samples(samples, n, seed=options.seed)
    result = verdict(found, general) | found.details
    if not general.json:
        return result | edge_lines(found)
    return result | {
        "notes": found.notes,
        "variables": found.variables,
        "edge_probability": found.edge_probability.tolist(),
        "edge_error": found.edge_error.tolist(),
        "ancestor_probability": found.ancestor_probability.tolist(),
        "best_graphs": [{"edges": list(graph.edges)} | graph.graph for graph in found.best(5)],
    }
