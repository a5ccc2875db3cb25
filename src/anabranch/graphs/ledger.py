"""Every reward that was paid for, written down as it arrives."""

import math
from pathlib import Path

from anabranch.errors import InputError
from anabranch.formats.files import append_lines, read_lines


class Ledger:
    """Log-rewards by the text of their arguments, in the order in which they were paid for."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self.positions: dict[str, int] = {}
        self.values: list[float] = []
        # What the user brought. It cost no call.
        self.given: dict[str, float] = {}
        try:
            for text, value in read_lines(path) if path else []:
                self._remember(text, -math.inf if value is None else float(value))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path}: each line must be [object, log-reward] ({error})") from error

    def _remember(self, text: str, value: float) -> None:
        self.positions.setdefault(text, len(self.values))
        self.values.append(value)

    def add(self, texts: list[str], values: list[float]) -> None:
        for text, value in zip(texts, values, strict=True):
            self._remember(text, value)
        if self.path is not None and texts:
            stored = [None if value == -math.inf else value for value in values]
            append_lines(self.path, list(zip(texts, stored, strict=True)))
