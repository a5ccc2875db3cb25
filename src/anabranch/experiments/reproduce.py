"""Runs the paper's experiments. Each run has a folder, so any stop can be resumed."""

import hashlib
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logsumexp

from anabranch import api, envs
from anabranch.draw import charts
from anabranch.errors import require
from anabranch.experiments import blocksworld, paper
from anabranch.formats.tables import write_table
from anabranch.training.explorer import Search
from anabranch.training.folder import RunFolder
from anabranch.training.trainer import Trainer

NAMES = ("figure2", *paper.CURVES, "table4")
# These need the extra `planning`, so `all` leaves them out.
PLANNING = ("table1", "table3")
Row = dict[str, Any]


def reproduce(
    name: str = "all",
    out: str | Path = "reproduction",
    *,
    full: bool = False,
    seeds: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    data: str | Path | None = None,
    model: str | None = None,
) -> dict[str, list[Row]]:
    """Writes NAME.csv and NAME.png under `out`, and returns each experiment's rows.

    `data` holds the Blocksworld problems of Tables 1 and 3, and `model` names a language model.
    """
    known = *NAMES, *PLANNING
    require(name in (*known, "all"), f"an experiment is one of {', '.join(known)}, or all")
    require(
        (seeds or 1) > 0 and (steps or 1) > 0 and 0 not in (seeds, steps),
        "seeds and steps must be at least 1",
    )
    (out := Path(out)).mkdir(parents=True, exist_ok=True)

    def size(panel: paper.Panel) -> tuple[range, int]:
        count = seeds or (panel.full_seeds if full else 3)
        return range(seed, seed + count), steps or (paper.FULL_STEPS if full else panel.quick_steps)

    results = {}
    for each in NAMES if name == "all" else [name]:
        if each == "figure2":
            rows = _exhausted_searches(out / "figure2.png")
        elif each == "table3":
            rows = blocksworld.table3(blocksworld.groups(data))
        elif each == "table1":
            own = range(seed, seed + (seeds or (5 if full else 1)))
            rows = blocksworld.table1(blocksworld.groups(data), own, steps, model)
        elif each == "table4":
            rows = [row for panel in paper.table4() for row in _time_ratios(panel, *size(panel))]
        else:
            rows = _curves([(panel, *size(panel)) for panel in paper.CURVES[each]()], out, each)
        write_table(out / f"{each}.csv", list(rows[0]), [list(row.values()) for row in rows])
        results[each] = rows
    return results


def _exhausted_searches(picture: Path) -> list[Row]:
    """Figure 2: MCDS finds the target, and MCTS weighs each object by its number of paths."""
    maps = {}
    for name, mode in (("MCDS", "terminating"), ("MCTS", "tree")):
        search = Search(envs.Hypergrid(2, 8), mode)  # type: ignore[arg-type]
        search.exhaust()
        x, y = search.dag.states.T
        maps[name], log_rewards = np.zeros((2, 8, 8))
        maps[name][x, y] = search.distribution()
        log_rewards[x, y] = search.dag.log_flow[:, -1]
    target = np.exp(log_rewards - logsumexp(log_rewards))
    charts.heat_maps({"Target": target} | maps).savefig(picture, dpi=110)
    return [{"search": name, "tv": np.abs(mass - target).sum() / 2} for name, mass in maps.items()]


def _run(panel: paper.Panel, options: paper.Options, seed: int, steps: int, out: Path) -> list[Row]:
    """Settings that several panels share are trained once."""
    env = panel.env()
    identity = repr((env.arguments, sorted(options.items())))
    run = out / "runs" / f"{hashlib.sha256(identity.encode()).hexdigest()[:10]}-seed{seed}"
    if not run.exists():
        api.train(env, out=run, steps=steps, seed=seed, evaluate_every=-(-steps // 8), **options)
    elif RunFolder(run).result.get("steps", 0) < steps:
        api.resume(run, steps=max(steps, RunFolder(run).config["options"]["steps"]))
    return [line for line in RunFolder(run).metrics() if line["step"] <= steps]


def _curves(sized: list[tuple[paper.Panel, range, int]], out: Path, name: str) -> list[Row]:
    rows, panels = [], []
    for panel, seeds, steps in sized:
        runs = {}
        for label, options in panel.settings.items():
            print(f"{name}: {panel.title}, {label}", file=sys.stderr)
            runs[label] = [_run(panel, options, seed, steps, out) for seed in seeds]
        # Where the space is too large for an exact distance, the ELBO ranks samplers.
        metric = "tv" if any("tv" in line for line in runs[label][0]) else "elbo"
        groups = {
            label: [charts.series(lines, "step", metric) for lines in found]
            for label, found in runs.items()
        }
        panels.append((panel.title, metric, groups))
        for label, found in groups.items():
            finals = [values[-1] for _, values in found]
            spread = {"median": np.median(finals), "least": min(finals), "most": max(finals)}
            rows.append(
                {"panel": panel.title, "setting": label, "steps": steps, "metric": metric} | spread
            )
    charts.panels(panels, "steps").savefig(out / f"{name}.png", dpi=90)
    return rows


def _time_ratios(panel: paper.Panel, seeds: range, steps: int) -> list[Row]:
    """Table 4. The settings take turns, so that a drifting machine slows all of them alike."""
    seconds = np.zeros((len(panel.settings), len(seeds)))
    lengths = np.zeros_like(seconds)
    for column, seed in enumerate(seeds):
        print(f"table4: {panel.title}, seed {seed}", file=sys.stderr)
        trainers = [Trainer(panel.env(), seed=seed, **o) for o in panel.settings.values()]
        for trainer in trainers:
            trainer.warm_up()
        for end in [*range(64, steps, 64), steps]:
            for row, trainer in enumerate(trainers):
                start = time.perf_counter()
                while trainer.steps < end:
                    lengths[row, column] += (
                        trainer.advance(end - trainer.steps).length.mean(axis=1).sum()
                    )
                trainer.save()
                seconds[row, column] += time.perf_counter() - start
    return [
        {
            "panel": panel.title,
            "setting": label,
            "ms_per_step": 1e3 * np.median(seconds[row]) / steps,
            "mean_length": lengths[row].mean() / steps,
            "ratio": np.median(seconds[row] / seconds[0]),
        }
        for row, label in enumerate(panel.settings)
    ]
