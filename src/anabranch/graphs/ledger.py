"""Every reward that was paid for, written down as it arrives."""

import json
import math
from pathlib import Path

from anabranch.errors import InputError


class Ledger:
    """Log-rewards by the text of their arguments, in the order in which they were paid for."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.positions: dict[str, int] = {}
        self.values: list[float] = []
        if path is not None and path.exists():
            # After the last newline there is nothing, or a line that a crash cut short.
            for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], 1):
                try:
                    text, value = json.loads(line)
                    self._remember(text, -math.inf if value is None else float(value))
                except (ValueError, TypeError) as error:
                    raise InputError(f"{path}, line {number}: not [object, log-reward]") from error

    def _remember(self, text: str, value: float) -> None:
        self.positions.setdefault(text, len(self.values))
        self.values.append(value)

    def add(self, texts: list[str], values: list[float]) -> None:
        for text, value in zip(texts, values, strict=True):
            self._remember(text, value)
        if self.path is not None:
            stored = [None if value == -math.inf else value for value in values]
            append_lines(self.path, [json.dumps(pair) for pair in zip(texts, stored, strict=True)])


def append_lines(path: Path, lines: list[str]) -> None:
    """Appends in one write, after dropping any line that a crash or a full disk cut short."""
    with path.open("a+b") as file:
        if file.tell():
            file.seek(-1, 2)
            if file.read(1) != b"\n":
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
        file.write("".join(line + "\n" for line in lines).encode())
