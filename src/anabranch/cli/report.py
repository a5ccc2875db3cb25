from pathlib import Path

import anabranch as ab
from anabranch.cli.common import Result, command
from anabranch.cli.options import General, Seed, UserCode


@command
def report(
    runs: list[Path],
    /,
    *,
    out: Path = Path("report.html"),
    seed: Seed = 0,
    code: UserCode = UserCode(),
    general: General = General(),
) -> Result:
    """Write one self-contained HTML page about one run or several. It calls no costly reward.

    Parameters
    ----------
    runs
        Run folders. Those that differ only in their seed share a curve with a band.
    out
        The page.
    """
    ab.write_report(runs, out, seed=seed, **code.arguments())
    return {"out": str(out), "runs": [str(run) for run in runs]}
