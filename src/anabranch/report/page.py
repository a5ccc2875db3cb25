"""One self-contained HTML page about one run or several."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from anabranch.draw.pages import render
from anabranch.errors import InputError, require
from anabranch.formats.text import as_text
from anabranch.report import plots
from anabranch.training.folder import RunFolder
from anabranch.training.sampler import Sampler

COLUMNS = {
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
    folders = [folder for group in groups.values() for folder in group]
    histories = {str(folder.path): folder.metrics() for folder in folders}
    logged = {
        k
        for lines in histories.values()
        for line in lines
        for k, v in line.items()
        if v is not None
    }
    metrics = [
        m
        for m in ("tv", "tv_policy", "loss", "log_z_learned", "ess", "top_found", "modes")
        if m in logged
    ]
    curves = [plots.curves(runs, metric) for metric in metrics]
    lead = "tv" if "tv" in logged else "top_found"
    if lead in logged:
        curves += [
            plots.curves(runs, lead, against) for against in ("reward_calls", "train_seconds")
        ]
    page = render(
        "anabranch.report",
        columns={name: title for name, title in COLUMNS.items() if name in logged},
        rows={name: lines[-1] if lines else {} for name, lines in histories.items()},
        curves=curves,
        sections=[_section(group[0], load, seed) for group in groups.values()],
    )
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
