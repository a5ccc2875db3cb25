"""What every command does around its own work."""

import functools
import gc
import json
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from anabranch.cli.options import General
from anabranch.errors import require

STARTED = time.monotonic()
Result = dict[str, Any]


def command(function: Callable[..., Result]) -> Callable[..., None]:
    """Sets JAX up, keeps the user's own prints off standard output, and prints the result."""

    @functools.wraps(function)
    def run(*arguments: Any, **options: Any) -> None:
        # Imports and tracing make a million objects that live on, and need not be visited often.
        gc.set_threshold(50_000)
        _cache_compilation()
        warnings.formatwarning = lambda message, *_, **__: f"anabranch: {message}\n"
        with _printing_to_stderr():
            result = function(*arguments, **options)
        _show(result, options.get("general", General()).json)

    return run


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Also what compiled libraries and child processes print."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def check_outputs(inputs: Sequence[Path | None], outputs: Sequence[Path | None], n: int) -> None:
    """Before the work, so that neither an input nor the result is lost."""
    require(n >= 0, "the number of samples cannot be negative")
    read = {path.resolve() for path in inputs if path}
    for path in filter(None, outputs):
        require(path.resolve() not in read, f"{path} is an input; name another file to write")
        require(path.parent.is_dir(), f"{path}: no such folder")


def verdict(answer: Any, general: General) -> Result:
    """An unreliable answer says so first."""
    if general.json:
        return {"reliable": answer.reliable, "doubts": answer.doubts, "method": answer.method}
    warning = {} if answer.reliable else {"UNRELIABLE": "; ".join(answer.doubts)}
    return warning | {"method": answer.method, "reliable": answer.reliable}


def _cache_compilation() -> None:
    import jax

    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "anabranch"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _show(result: Result, as_json: bool) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from anabranch.training.folder import finite

    result = finite(result)
    if as_json:
        print(json.dumps(result))
        return
    if isinstance(result.get("samples"), list):
        for row in result["samples"]:
            print(*(cell for cell in row.values() if cell is not None), sep="\t")
        return
    if all(isinstance(rows, list) for rows in result.values()):
        for name, rows in result.items():
            table = Table(*rows[0], title=name, box=box.SIMPLE)
            for row in rows:
                table.add_row(*map(_cell, row.values()))
            Console(markup=False).print(table)
        return
    width = max(map(len, result))
    for name, value in result.items():
        if value is not None:
            print(f"{name:<{width}}  {_cell(value)}")


def _cell(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
