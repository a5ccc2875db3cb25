from pathlib import Path

import anabranch as ab
from anabranch.cli.common import Result, command
from anabranch.cli.options import General, Seed


@command
def sweep(
    file: Path,
    *,
    out: Path,
    address: str | None = None,
    jobs: int | None = None,
    seed: Seed = 0,
    general: General = General(),
) -> Result:
    """Train a grid of settings and seeds, and compare them. Run it again to go on after a stop.

    Parameters
    ----------
    file
        TOML with `task`, `seeds`, and any options of `train`. Each list is an axis.
    out
        A folder for the runs, report.html, curves.pdf, runs.csv and metrics.csv.
    address
        Run on this Ray cluster, as HOST:PORT.
    jobs
        Runs at a time. Default: one, or all that the cluster has room for.
    """
    rows = ab.sweep(file, out, address=address, jobs=jobs, seed=seed, progress=True)
    if general.json:
        return {"runs": rows, "out": str(out)}
    failed = {Path(row["run"]).name: f"FAILED: {row['error']}" for row in rows if row["error"]}
    return failed | {
        "done": f"{len(rows) - len(failed)} of {len(rows)}",
        "report": out / "report.html",
    }
