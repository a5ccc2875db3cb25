from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import anabranch as ab
from anabranch.cli.common import Result, command
from anabranch.cli.options import General, Seed


@command
def reproduce(
    name: Literal[
        "figure2",
        "figure3",
        "figure4",
        "figure5",
        "table1",
        "table3",
        "table4",
        "mix",
        "objectives",
        "all",
    ] = "all",
    *,
    out: Path = Path("reproduction"),
    full: Annotated[bool, Parameter(negative=())] = False,
    seeds: int | None = None,
    steps: int | None = None,
    data: Path | None = None,
    model: str | None = None,
    seed: Seed = 0,
    general: General = General(),
) -> Result:
    """Run the MCDS paper's experiments. Run it again to go on after a stop.

    Parameters
    ----------
    name
        A figure or table of the paper; mix, for the share of search; or objectives, for search
        under flow matching and trajectory balance.
    out
        A folder for the runs, the plots and a CSV table of each experiment.
    full
        The paper's 62,500 steps and its numbers of seeds. The default takes minutes for each.
    seeds
        How many seeds, counted from --seed.
    steps
        Of each run.
    data
        Tables 1 and 3: a folder of Blocksworld problems. Default: problems that we generate.
    model
        Table 1: a Hugging Face model. Default: the relational policy.
    """
    return ab.reproduce(
        name, out, full=full, seeds=seeds, steps=steps, seed=seed, data=data, model=model
    )
