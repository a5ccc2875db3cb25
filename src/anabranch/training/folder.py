"""The run folder. Opening one executes nothing in it; a kill at any moment leaves it usable."""

import json
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from filelock import FileLock, Timeout

from anabranch.arrays import Saved
from anabranch.errors import InputError, require
from anabranch.formats.files import append_lines, read_lines, write_atomically
from anabranch.formats.text import read_text
from anabranch.graphs.ledger import Ledger
from anabranch.training.data import Stored

FORMAT = 1


def finite(value: Any) -> Any:
    """The same data as strict JSON: None in place of NaN and infinities."""
    if isinstance(value, dict):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_json(record: dict[str, Any], indent: int | None = 2) -> bytes:
    return (json.dumps(finite(record), indent=indent) + "\n").encode()


def as_tensors(saved: Saved) -> bytes:
    return safetensors.numpy.save({name: np.asarray(a, order="C") for name, a in saved.items()})


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: damaged ({error})") from error
    require(isinstance(record, dict), f"{path}: damaged (not a JSON object)")
    return record


def require_format(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    require(
        record.get("format") == FORMAT,
        f"{folder} has format {record.get('format')}, and this version of Anabranch reads "
        f"format {FORMAT}; upgrade it",
    )
    return record


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Held while a folder is written. The system frees it if the process dies."""
    try:
        lock = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder}: another process is working in it") from None
    with lock:
        yield


def read_arrays(path: Path) -> Saved | None:
    try:
        return safetensors.numpy.load(path.read_bytes()) if path.exists() else None
    except safetensors.SafetensorError as error:
        raise InputError(f"{path}: damaged ({error})") from error


def create_folder(path: str | Path, files: dict[str, bytes]) -> None:
    """The folder appears whole or not at all, and only one of two racing processes gets it."""
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name}-") as scratch:
        (draft := Path(scratch) / "run").mkdir()
        for name, content in files.items():
            write_atomically(draft / name, content)
        RunFolder.require_free(path)
        if path.exists():
            path.rmdir()
        draft.rename(path)


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        require((self.path / "config.json").is_file(), f"{path}: not a run folder (no config.json)")
        self.config = require_format(read_record(self.path / "config.json"), self.path)

    @staticmethod
    def require_free(path: str | Path) -> None:
        path = Path(path)
        for parent in path.parents:
            require(parent.is_dir() or not parent.exists(), f"{parent} is not a folder")
        require(
            not path.exists() or (path.is_dir() and not any(path.iterdir())),
            f"{path} exists, and a run is never overwritten: resume it, or name another folder",
        )

    @classmethod
    def create(
        cls, path: str | Path, task: dict[str, Any], config: dict[str, Any], data: Saved
    ) -> Self:
        files = {
            "task.json": json.dumps(task).encode(),
            "config.json": as_json({"format": FORMAT} | config),
        }
        create_folder(path, files | ({"data.safetensors": as_tensors(data)} if data else {}))
        return cls(path)

    @property
    def task(self) -> dict[str, Any]:
        return read_record(self.path / "task.json")

    @property
    def result(self) -> dict[str, Any]:
        """Empty until training has finished once."""
        return (
            read_record(self.path / "result.json") if (self.path / "result.json").exists() else {}
        )

    def set_result(self, result: dict[str, Any]) -> None:
        write_atomically(self.path / "result.json", as_json(result))

    def set_files(self, files: dict[str, bytes]) -> None:
        for name, content in files.items():
            write_atomically(self.path / name, content)

    def set_options(self, options: dict[str, Any]) -> None:
        self.config = self.config | {"options": options}
        write_atomically(self.path / "config.json", as_json(self.config))

    def ledger(self) -> Ledger:
        return Ledger(self.path / "rewards.jsonl")

    def checkpoint(self) -> Saved | None:
        return read_arrays(self.path / "checkpoint.safetensors")

    def data(self) -> Stored | None:
        arrays = read_arrays(self.path / "data.safetensors")
        return None if arrays is None else Stored(arrays)

    def save(self, saved: Saved) -> None:
        write_atomically(self.path / "checkpoint.safetensors", as_tensors(saved))

    def metrics(self, last_step: float = math.inf) -> list[dict[str, Any]]:
        lines = read_lines(path := self.path / "metrics.jsonl")
        require(all(isinstance(x, dict) and "step" in x for x in lines), f"{path}: damaged")
        return [line for line in lines if line["step"] <= last_step]

    def log(self, line: dict[str, Any]) -> None:
        append_lines(self.path / "metrics.jsonl", [finite(line)])

    def set_metrics(self, lines: list[dict[str, Any]]) -> None:
        write_atomically(self.path / "metrics.jsonl", b"".join(as_json(m, None) for m in lines))
