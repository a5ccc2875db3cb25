"""From a sweep's description to the settings of each of its runs."""

import dataclasses
import itertools
import math
import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from anabranch import tasks
from anabranch.errors import InputError, require
from anabranch.experiments.fingerprint import digest, label
from anabranch.training.config import Config

MAX_RUNS = 10_000
# One value of each of these is itself a list.
LISTS = ("fixed", "items", "nodes", "temperatures")
TRAINING = {field.name for field in dataclasses.fields(Config)}
Settings = dict[str, Any]
Axis = list[Settings]


class Run(NamedTuple):
    settings: Settings
    varied: Settings  # those that are not the same in every run, as text and numbers
    digest: str
    fault: str | None  # in its options

    @property
    def label(self) -> str:
        return ", ".join(f"{k}={v}" for k, v in self.varied.items() if k != "seed") or "all seeds"

    @property
    def name(self) -> str:
        words = "-".join(f"{k}-{v}" for k, v in self.varied.items()) or "run"
        return re.sub(r"[^\w.]+", "-", words, flags=re.ASCII)[:100] + f"-{self.digest}"


def runs_of(description: Mapping[str, Any], seed: int = 0) -> list[Run]:
    """A list is an axis of the grid. So is a list of tables, each of which sets several options."""
    combinations: Axis = []
    for own in _product(_axes(description)):
        first, count = own.get("seed", seed), own.pop("seeds", 1)
        _require_size(len(combinations) + count, "seeds")
        seeds = range(first, first + count) if isinstance(first, Integral) else [first]
        combinations += [own | {"seed": each} for each in seeds]
    require(combinations, "seeds must be at least 1")
    distinct = {id(value): value for own in combinations for value in own.values()}
    labels = {key: label(value) for key, value in distinct.items()}
    shown = [{name: labels[id(value)] for name, value in own.items()} for own in combinations]
    names = sorted({name for own in shown for name in own}, key=lambda name: (name == "seed", name))
    varied = [n for n in names if any(own.get(n) != shown[0].get(n) for own in shown)]
    of_task = {"task", "data", *tasks.option_names()}
    runs = [
        Run(own, {n: text[n] for n in varied if n in text}, digest(text), _fault(own, of_task))
        for own, text in zip(combinations, shown, strict=True)
    ]
    require(not all(run.fault for run in runs), str(runs[0].fault))
    return list({run.digest: run for run in runs}.values())


def _fault(settings: Settings, of_task: set[str]) -> str | None:
    try:
        require("task" in settings, 'a sweep needs a task, such as task = "hypergrid"')
        Config.of(of_task, **{k: v for k, v in settings.items() if k not in of_task})
    except InputError as error:
        return str(error)
    return None


def _require_size(count: int, what: str) -> None:
    require(count <= MAX_RUNS, f"{what}: a sweep has at most {MAX_RUNS:,} runs")


def _product(axes: list[Axis]) -> Axis:
    _require_size(math.prod(map(len, axes)), "the grid")
    return [{k: v for p in parts for k, v in p.items()} for parts in itertools.product(*axes)]


def _axes(description: Mapping[str, Any]) -> list[Axis]:
    """Tables only group options, and override what stands outside them."""
    axes, later, owners = list[Axis](), list[Axis](), dict[str, str]()
    for key, value in description.items():
        name = str(key).strip().lower().replace("-", "_")
        value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        if isinstance(value, Mapping) and name != "data":
            later += (inner := _axes(value))
            for option in {option for axis in inner for own in axis for option in own}:
                require(
                    owners.setdefault(option, key) == key,
                    f"the tables {owners[option]} and {key} both set {option}; "
                    "write alternatives as [[runs]] tables",
                )
            continue
        if not isinstance(value, list | tuple | range) or _is_one_value(name, value):
            require(name != "seeds" or isinstance(value, int), "seeds is a count or a list")
            axes.append([{name: value}])
            continue
        require(value, f"{key} needs at least one value")
        _require_size(len(value[: MAX_RUNS + 1]), key)
        if name != "data" and all(isinstance(item, Mapping) for item in value):
            tables: Any = value
            later.append([own for table in tables for own in _product(_axes(table))])
        else:
            axes.append([{"seed" if name == "seeds" else name: item} for item in value])
    return axes + later


def _is_one_value(name: str, value: Any) -> bool:
    is_count = name == "nodes" and value and isinstance(value[0], int)
    return name in LISTS and not is_count and not (value and isinstance(value[0], list | tuple))
