"""From a sweep's description to the settings of each of its runs."""

import dataclasses
import hashlib
import itertools
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from anabranch import tasks
from anabranch.errors import require
from anabranch.formats.text import as_json
from anabranch.training.config import Config

MAX_RUNS = 10_000
# One value of each of these is itself a list.
LISTS = ("fixed", "items", "nodes", "temperatures")
TRAINING = {field.name for field in dataclasses.fields(Config)}
Settings = dict[str, Any]


class Run(NamedTuple):
    settings: Settings
    varied: Settings  # those that are not the same in every run, as plain data

    @property
    def digest(self) -> str:
        return hashlib.sha256(as_json(_plain(self.settings)).encode()).hexdigest()[:10]

    @property
    def label(self) -> str:
        return ", ".join(f"{k}={v}" for k, v in self.varied.items() if k != "seed") or "all seeds"

    @property
    def name(self) -> str:
        words = "-".join(f"{k}-{v}" for k, v in self.varied.items()) or "run"
        return re.sub(r"[^\w.]+", "-", words)[:100] + f"-{self.digest}"


def runs_of(description: Mapping[str, Any]) -> list[Run]:
    """A list is an axis of the grid. So is a list of tables, each of which sets several options."""
    combinations = [
        {name: value for part in parts for name, value in part.items()}
        for parts in itertools.product(*_axes(description))
    ]
    of_task = {"task", "data", *tasks.option_names()}
    for settings in combinations:
        require("task" in settings, 'a sweep needs a task, such as task = "hypergrid"')
        Config.of(**{name: value for name, value in settings.items() if name not in of_task})
    shown = list(map(_plain, combinations))
    names = sorted({name for own in shown for name in own}, key=lambda name: (name == "seed", name))
    varied = [n for n in names if any(own.get(n) != shown[0].get(n) for own in shown)]
    found = (
        Run(settings, {name: own[name] for name in varied if name in own})
        for settings, own in zip(combinations, shown, strict=True)
    )
    return list({run.digest: run for run in found}.values())


def _axes(description: Mapping[str, Any]) -> list[list[Settings]]:
    """Tables only group options, and override what stands outside them."""
    axes: list[list[Settings]] = []
    later: list[list[Settings]] = []
    for key, value in description.items():
        name = key.strip().lower().replace("-", "_")
        if name == "seeds":
            name, value = "seed", range(value) if isinstance(value, int) else value
        if isinstance(value, Mapping):
            later += _axes(value)
            continue
        is_axis = isinstance(value, list | tuple | range)
        require(not is_axis or 0 < len(value) <= MAX_RUNS, f"{key} needs 1 to {MAX_RUNS:,} values")
        if is_axis and all(isinstance(item, Mapping) for item in value):
            options = (itertools.product(*_axes(item)) for item in value)
            merged = ({k: v for p in parts for k, v in p.items()} for o in options for parts in o)
            later.append(list(itertools.islice(merged, MAX_RUNS + 1)))
        elif is_axis and (name not in LISTS or not _is_one_list(name, value)):
            axes.append([{name: item} for item in value])
        else:
            axes.append([{name: value}])
    require(math.prod(map(len, axes + later)) <= MAX_RUNS, f"a sweep has at most {MAX_RUNS:,} runs")
    return axes + later


def _is_one_list(name: str, value: Any) -> bool:
    is_count = name == "nodes" and isinstance(value[0], int)
    return not is_count and not isinstance(value[0], list | tuple)


def _plain(settings: Settings) -> Settings:
    """Code goes by its name, and an environment by what a run folder stores of it."""

    def plain(name: str, value: Any) -> Any:
        if hasattr(value, "__qualname__"):
            require(value.__name__ != "<lambda>", f"{name}: a sweep tells functions apart by name")
            return value.__qualname__
        if name == "task" and not isinstance(value, str) and hasattr(value, "start"):
            digest = hashlib.sha256(as_json(tasks.describe(value)).encode()).hexdigest()[:6]
            return f"{type(value).__name__}-{digest}"
        return value if isinstance(value, str | int | float) else as_json(value)

    return {name: plain(name, value) for name, value in settings.items()}
