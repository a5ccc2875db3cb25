"""Writes that survive a crash or a full disk: whole files, and JSON lines that grow at the end."""

import json
import os
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from anabranch.errors import InputError

# Told of each write. A run on a cluster sends its files home with it.
after_write: ContextVar[Callable[[Path], None]] = ContextVar("after_write", default=lambda _: None)


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from error
    after_write.get()(path)


def read_lines(path: Path) -> list[Any]:
    records = []
    # After the last newline there is nothing, or a line that was cut short.
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    for number, line in enumerate(lines, 1):
        try:
            records.append(json.loads(line))
        except ValueError as error:
            raise InputError(f"{path}, line {number}: damaged ({error})") from error
    return records


def append_lines(path: Path, records: list[Any]) -> None:
    """Appends in one write, after dropping a line that a crash or a full disk cut short."""
    with path.open("a+b") as file:
        if file.tell():
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
        file.write("".join(json.dumps(record) + "\n" for record in records).encode())
    after_write.get()(path)
