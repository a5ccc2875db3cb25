"""Tables as people save them."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from anabranch.errors import InputError, require
from anabranch.formats import cells as reading

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"])
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# Not in capitals, where it could be a peptide.
_SUMMARY = re.compile(r"([Gg]rand )?([Tt]otals?|TOTALS?|[Ss]um|[Mm]ean|[Aa]verage):?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Table(NamedTuple):
    path: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]  # of each row, in the file
    notes: tuple[str, ...] = ()  # of what was left out

    def column(self, name: str) -> int:
        """The position of a column, in any letter case."""
        found = [i for i, title in enumerate(self.header) if title.lower() == name.lower()]
        require(
            len(found) == 1,
            f"{self.path}: {len(found)} columns are named {name!r}; "
            f"the columns are {', '.join(self.header)}",
        )
        return found[0]

    def texts(self, column: int) -> list[str]:
        cells = (row[column] for row in self.rows)
        return [cell.removeprefix("'") if _FORMULA.match(cell) else cell for cell in cells]

    def filled(self, column: int) -> list[str]:
        if "" in (cells := self.texts(column)):
            line = self.lines[cells.index("")]
            raise InputError(f"{self.path}, line {line}: {self.header[column]!r} is empty")
        return cells

    def numbers(self, column: int, words_are_missing: bool = False) -> list[float]:
        """A column with a decimal point or a decimal comma; a missing cell is NaN."""
        cells = [row[column] for row in self.rows]
        if words_are_missing:
            cells = [cell if re.match(r"[^#]*\d", cell) else "" for cell in cells]
        commas = [cell for cell in cells if "," in cell]
        unclear = bool(commas) and (
            any("." in cell for cell in cells) or all(map(_MAYBE_THOUSANDS.fullmatch, commas))
        )
        values = []
        for cell, line in zip(cells, self.lines, strict=True):
            value = math.nan if cell.lower() in MISSING else as_number(cell)
            if value is None or (unclear and "," in cell):
                cause = "has an ambiguous comma; write it" if "," in cell else "is not a number"
                raise InputError(
                    f"{self.path}, line {line}, column {self.header[column]!r}: {cell!r} {cause}"
                    + (" like 1234.5" if "," in cell else "")
                )
            values.append(value)
        return values

    def has_numbers(self, column: int) -> bool:
        return any(
            as_number(row[column]) is not None and row[column].lower() not in ("nan", "inf")
            for row in self.rows
        )


def as_number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def read_table(source: Any, encoding: str | None = None, sheet: str | None = None) -> Table:
    """A file or a data frame of two or more columns."""
    is_file = isinstance(source, str | Path)
    suffix = Path(source).suffix.lower() if is_file else ""
    path = str(source) if is_file else "the data frame"
    if suffix in reading.WORKBOOKS:
        return _found_in(reading.workbook_rows(source, sheet), path)
    require(sheet is None, f"{path}: only a workbook has sheets")
    if is_file and suffix != ".parquet":
        return _found_in(reading.text_rows(source, encoding), path)
    rows = reading.parquet_rows(source) if is_file else reading.frame_rows(source)
    require(len(rows) > 1, f"{path}: the table has no rows")
    return Table(path, rows[0][1], [row for _, row in rows[1:]], [i - 1 for i, _ in rows[1:]])


def _found_in(rows: reading.Rows, path: str) -> Table:
    """The table under any title rows and above any totals."""
    width = Counter(_filled(row) for _, row in rows[:1000] if _filled(row) > 1).most_common(1)
    require(width, f"{path}: expected a table of two or more columns")
    # The header is the first row about as full as the data; a saved index leaves one cell empty.
    first = next(i for i, (_, row) in enumerate(rows) if _filled(row) >= max(width[0][0] - 1, 2))
    # A fuller row of words under it, over a row with numbers, means that this was still a title.
    if first + 2 < len(rows) and _filled(rows[first][1]) < _filled(rows[first + 1][1]):
        first += _is_header(rows[first + 1][1], rows[first + 2][1])
    (header_line, header), body = rows[first], rows[first + 1 :]
    named = [i for i, title in enumerate(header) if title]
    require(
        as_number(header[named[-1]]) is None,
        f"{path}, line {header_line}: expected a header row of column names",
    )
    notes = [
        f"Column {i + 1} is left out: it has no name."
        for i in range(1, named[-1])
        if not header[i] and any(row[i : i + 1] not in ([], [""]) for _, row in body)
    ]
    # A summary's word is not one that the rows above it use.
    while body and _SUMMARY.fullmatch(word := next(filter(None, body[-1][1]))):
        if any(word in row for _, row in body[:-1]):
            break
        notes.append(f"Line {body.pop()[0]} is left out: it looks like a summary.")
    require(body, f"{path}: the table has no rows")
    for line, row in body:
        if any(row[named[-1] + 1 :]):
            raise InputError(f"{path}, line {line}: more cells than the header has columns")
        row[:] = [row[i] if i < len(row) else "" for i in named]
    lines, cells = map(list, zip(*body, strict=True))
    return Table(path, [header[i] for i in named], cells, lines, tuple(notes))


def _is_header(row: list[str], below: list[str]) -> bool:
    words = all(c.lower() not in MISSING and as_number(c) is None for c in row if c)
    return words and _filled(row) >= _filled(below) and any(as_number(c) is not None for c in below)


def write_table(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which `texts` drops."""
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
            for row in chain([header], rows)
        )
