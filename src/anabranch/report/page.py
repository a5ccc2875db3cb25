"""One self-contained HTML page about one run or several."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.figure import Figure

from anabranch.draw.pages import render
from anabranch.errors import InputError, require
from anabranch.formats.text import as_text
from anabranch.report import plots
from anabranch.training.folder import RunFolder
from anabranch.training.sampler import Sampler

Groups = Mapping[str, Sequence[RunFolder]]
CURVES = "tv", "tv_policy", "loss", "log_z_learned", "ess", "top_found", "modes"
COLUMNS = {
    "seeds": "Seeds",
    "step": "Steps",
    "reward_calls": "Reward calls",
    "train_seconds": "Training (s)",
    "tv": "Exact TV",
    "tv_policy": "Policy alone",
    "log_z": "log Z",
    "log_z_exact": "Exact log Z",
    "ess": "ESS",
    "best_log_reward": "Best log R",
    "modes": "Modes",
}
BEST_SHOWN = 12
SEARCH_BUDGET = 1024


def write_page(
    runs: Sequence[str | Path], out: str | Path, load: Callable[[Path], Sampler], seed: int
) -> None:
    require(runs, "name at least one run")
    groups = plots.grouped(runs)
    metrics = metrics_in(groups)
    curves = [plots.compared(groups, metric, "step") for metric in metrics]
    for lead in [metric for metric in ("tv", "top_found") if metric in metrics][:1]:
        curves += [plots.compared(groups, lead, x) for x in ("reward_calls", "train_seconds")]
    rows = {str(folder.path): _last(folder) for group in groups.values() for folder in group}
    sections = [_section(group[0], load, seed) for group in groups.values()]
    _write(out, rows, curves=curves, sections=sections, has_bands=len(rows) > len(groups))


def write_comparison(
    groups: Groups, curves: Sequence[Figure], failures: Mapping[str, str], out: Path
) -> None:
    """A row for each setting, with the medians over its seeds."""
    rows = {}
    for name, folders in groups.items():
        lines = list(map(_last, folders))
        values = {c: [line[c] for line in lines if line.get(c) is not None] for c in COLUMNS}
        rows[name] = {c: median(own) for c, own in values.items() if own} | {"seeds": len(lines)}
    _write(out, rows, curves=curves, failures=failures, has_bands=True)


def metrics_in(groups: Groups) -> list[str]:
    lines = [line for group in groups.values() for folder in group for line in folder.metrics()]
    return [name for name in CURVES if any(line.get(name) is not None for line in lines)]


def _last(folder: RunFolder) -> dict[str, Any]:
    return (folder.metrics() or [{}])[-1]


def _write(out: str | Path, rows: Mapping[str, dict[str, Any]], **values: Any) -> None:
    known = {k for line in rows.values() for k, value in line.items() if value is not None}
    columns = {name: title for name, title in COLUMNS.items() if name in known}
    page = render("anabranch.report", columns=columns, rows=rows, **values)
    Path(out).write_text(page, encoding="utf-8")


def _section(folder: RunFolder, load: Callable[[Path], Sampler], seed: int) -> dict[str, Any]:
    task = folder.task
    section = {
        "name": str(folder.path),
        "task": task.get("name", task["kind"]),
        "options": folder.config["options"],
        "best": folder.result.get("best", [])[:BEST_SHOWN],
    }
    try:
        sampler = load(folder.path)
        condition = getattr(sampler.evaluator.graph, "conditions", [None])[0]
        section["condition"] = None if condition is None else as_text(condition)
        section["distribution"] = plots.distribution(sampler, condition=condition, seed=seed)
        search = sampler.search(
            None if sampler.evaluator.scorer.is_free else "no-reward", seed=seed
        )
        search.run(SEARCH_BUDGET)
        search.sweep()
        section |= {"search": search, "drawing": plots.search_dag(search)}
    except InputError as error:
        section["missing"] = str(error)
    return section
