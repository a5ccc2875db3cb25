from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import anabranch as ab
from anabranch.cli.common import Result, command
from anabranch.cli.options import CampaignOptions, General, Seed, TaskOptions
from anabranch.errors import require


@command
def propose(
    *,
    n: Annotated[int, Parameter(name=["-n", "--n"])] = 96,
    out: Path | None = None,
    surrogate: str | None = None,
    campaign: CampaignOptions = CampaignOptions(),
    seed: Seed = 0,
    task_options: TaskOptions = TaskOptions(),
    general: General = General(),
) -> Result:
    """Write distinct, unmeasured and varied candidates for the next round.

    Parameters
    ----------
    n
        How many.
    out
        A new CSV file. Default: round-N.csv in the campaign's folder.
    surrogate
        Your own model of the measurements, as file.py:name.
    """
    # The file may hold results by now, so it is never replaced.
    require(out is None or not out.exists(), f"{out} exists; name another file")
    require(out is None or out.parent.is_dir(), f"{out}: no such folder")
    env = campaign.environment(task_options)
    with ab.campaign(
        campaign.folder, env, minimize=campaign.minimize, surrogate=surrogate
    ) as opened:
        proposal = opened.propose(n, seed=seed)
        out = out or campaign.folder / f"round-{opened.rounds}.csv"
        proposal.to_csv(out)
    return {"out": str(out), "round": opened.rounds, "proposed": n}
