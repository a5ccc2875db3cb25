"""Telling settings apart, in a way that is the same in every process."""

import hashlib
import inspect
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from anabranch import tasks
from anabranch.envs.space import Space
from anabranch.formats.text import as_json

DEPTH = 12


def digest(value: Any) -> str:
    return hashlib.sha256(as_json(_contents(value, ())).encode()).hexdigest()[:10]


def label(value: Any) -> Any:
    """Text, a number or None. Code and objects get their name and a digest."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, list | tuple):
        return as_json(list(map(label, value)))
    return f"{getattr(value, '__name__', type(value).__name__)}-{digest(value)}"


def _contents(value: Any, outer: tuple[int, ...]) -> Any:
    if id(value) in outer or len(outer) > DEPTH or inspect.ismodule(value):
        return getattr(value, "__name__", type(value).__name__)
    parts: list[Any]
    if inspect.isclass(value):
        parts = [value.__qualname__, *filter(inspect.isfunction, vars(value).values())]
    elif hasattr(value, "tolist"):
        return value.tolist()
    elif isinstance(value, Mapping):
        parts = sorted(value.items(), key=lambda pair: as_json(pair[0]))
    elif isinstance(value, list | tuple):
        parts = list(value)
    elif isinstance(value, partial):
        parts = [value.func, value.args, value.keywords]
    elif inspect.ismethod(value):
        parts = [value.__func__, value.__self__]
    elif inspect.isfunction(value):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, *cells]
    elif inspect.iscode(value):
        parts = [value.co_code.hex(), value.co_names, value.co_consts]
    elif isinstance(value, Space):
        task = tasks.describe(value)
        parts = [task, "reward" in task and value.log_reward]
    elif hasattr(value, "__dict__") and not inspect.isbuiltin(value):
        parts = [type(value), vars(value)]
    else:
        return value
    return [_contents(part, (*outer, id(value))) for part in parts]
