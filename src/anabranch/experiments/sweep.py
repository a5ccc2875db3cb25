"""`sweep`: a grid of settings and seeds, with one comparison of them."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

from matplotlib.backends.backend_pdf import PdfPages

from anabranch.errors import InputError, require
from anabranch.experiments import jobs as running
from anabranch.experiments.grid import Run, runs_of
from anabranch.formats.tables import write_table
from anabranch.formats.text import read_toml
from anabranch.report import page, plots
from anabranch.training.folder import FORMAT, RunFolder, as_json, create_folder, locked

MARK = "sweep.json"
AGAINST = "step", "train_seconds", "reward_calls"
RESULTS = "steps", "reward_calls", "train_seconds", "log_z", "tv", "tv_policy", "best_log_reward"
Row = dict[str, Any]


def sweep(
    grid: Mapping[str, Any] | str | Path,
    out: str | Path,
    *,
    address: str | None = None,
    jobs: int | None = None,
    seed: int | None = None,
    progress: bool = False,
) -> list[Row]:
    """Trains every combination, and gives a row for each. Call it again to go on after a stop.

    `grid`, or the TOML file, holds `task` and any options of it or of `train`; each list is an
    axis. `jobs` runs work at once: by default one here, or all that the cluster has room for.
    """
    require(jobs is None or (isinstance(jobs, Integral) and jobs > 0), "jobs must be 1 or more")
    out, given = Path(out), grid if isinstance(grid, Mapping) else read_toml(grid)
    try:
        runs = runs_of(given, seed or 0)
    except InputError as error:
        raise InputError(error if grid is given else f"{grid}: {error}") from error
    if not (out / MARK).exists():
        create_folder(out, {MARK: as_json({"format": FORMAT})})
    with locked(out):
        # A run keeps its folder when a new axis changes what it would be called.
        known = {path.name.rpartition("-")[2]: path for path in out.glob("runs/[!.]*")}
        folders = {known.get(run.digest, out / "runs" / run.name): run for run in runs}
        errors: dict[Path, str | None] = {
            folder: run.fault for folder, run in folders.items() if run.fault
        }
        left = {
            f: run.settings
            for f, run in folders.items()
            if not (run.fault or (f / "result.json").exists())
        }
        outcomes = (
            running.here(left, jobs or 1)
            if address is None
            else running.on_cluster(left, jobs, address)
        )
        for done, (folder, why) in enumerate(outcomes, 1):
            errors[folder] = why
            if progress:
                print(f"{done}/{len(left)} {folder.name}: {why or 'done'}", file=sys.stderr)
        rows = [_row(folder, run, errors.get(folder)) for folder, run in folders.items()]
        _compare(out, folders, rows)
    require(
        not all(row["error"] for row in rows), f"every run failed; the first: {rows[0]['error']}"
    )
    return rows


def _row(folder: Path, run: Run, error: str | None) -> Row:
    try:
        result = {} if error or not RunFolder(folder).metrics() else RunFolder(folder).result
    except InputError as damage:
        result, error = {}, f"{damage}; delete this run's folder to train it again"
    row = {"run": str(folder), "status": "failed" if error else "done"} | run.varied
    # An option such as `steps` shares its name with a result, which is then given apart.
    return row | {k + "_used" * (k in row): result.get(k) for k in RESULTS} | {"error": error}


def _compare(out: Path, folders: Mapping[Path, Run], rows: Sequence[Row]) -> None:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    write_table(out / "runs.csv", columns, ([row.get(c) for c in columns] for row in rows))
    done = {f: run for (f, run), row in zip(folders.items(), rows, strict=True) if not row["error"]}
    groups = defaultdict[str, list[RunFolder]](list)
    for folder, run in done.items():
        groups[run.label].append(RunFolder(folder))
    varied = list(dict.fromkeys(name for run in folders.values() for name in run.varied))
    write_table(
        out / "metrics.csv",
        [
            "run",
            *varied,
            *(name + "_used" * (name in varied) for name in AGAINST),
            "metric",
            "value",
        ],
        (
            [folder.name, *map(run.varied.get, varied), *map(line.get, AGAINST), name, value]
            for folder, run in done.items()
            for line in RunFolder(folder).metrics()
            for name, value in line.items()
            if name not in AGAINST and value is not None
        ),
    )
    curves = [plots.compared(groups, m, x) for m in page.metrics_in(groups) for x in AGAINST]
    if curves:
        with PdfPages(out / "curves.pdf") as pdf:
            for figure in curves:
                pdf.savefig(figure)
    failures = {Path(row["run"]).name: row["error"] for row in rows if row["error"]}
    page.write_comparison(groups, curves, failures, out / "report.html")
