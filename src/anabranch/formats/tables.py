"""CSV files as people save them."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from anabranch.errors import InputError, require
from anabranch.formats.text import read_text

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "-"])
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# Not in capitals, where it could be a peptide.
_SUMMARY = re.compile(r"([Gg]rand )?([Tt]otal|TOTAL|[Ss]um|[Mm]ean|[Aa]verage):?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Table(NamedTuple):
    path: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]  # of each row, in the file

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
            value = math.nan if cell.lower() in MISSING else _number(cell)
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
            _number(row[column]) is not None and row[column].lower() not in ("nan", "inf")
            for row in self.rows
        )


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def _rows(text: str, separator: str) -> Iterable[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _separator(text: str) -> str:
    """The one that splits most of the first rows alike; decimal commas lose a tie."""

    def even_rows(separator: str) -> int:
        widths = Counter(len(row) for _, row in islice(_rows(text, separator), 200))
        return max((rows for width, rows in widths.items() if width > 1), default=0)

    return max("\t;|,", key=even_rows)


def read_table(path: str | Path, encoding: str | None = None) -> Table:
    """A table of two or more columns, under any title rows and above any totals."""
    text = read_text(path, encoding or "utf-8-sig")
    try:
        rows = list(_rows(text, _separator(text)))
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV file ({error})") from error
    width = Counter(_filled(row) for _, row in rows if _filled(row) > 1).most_common(1)
    require(width, f"{path}: expected a table of two or more columns")
    # The header is the first row about as full as the data; a saved index leaves one cell empty.
    first = next(i for i, (_, row) in enumerate(rows) if _filled(row) >= max(width[0][0] - 1, 2))
    # A fuller row of words under it, over a row with numbers, means that this was still a title.
    if first + 2 < len(rows) and _filled(rows[first][1]) < _filled(rows[first + 1][1]):
        first += _is_header(rows[first + 1][1], rows[first + 2][1])
    (header_line, header), body = rows[first], rows[first + 1 :]
    named = [i for i, title in enumerate(header) if title]
    require(
        _number(header[named[-1]]) is None,
        f"{path}, line {header_line}: expected a header row of column names",
    )
    while body and _SUMMARY.fullmatch(next(filter(None, body[-1][1]))):
        body.pop()
    require(body, f"{path}: the table has no rows")
    for line, row in body:
        if any(row[named[-1] + 1 :]):
            raise InputError(f"{path}, line {line}: more cells than the header has columns")
    cells = [[row[i] if i < len(row) else "" for i in named] for _, row in body]
    return Table(str(path), [header[i] for i in named], cells, [line for line, _ in body])


def _is_header(row: list[str], below: list[str]) -> bool:
    words = all(c.lower() not in MISSING and _number(c) is None for c in row if c)
    return words and _filled(row) >= _filled(below) and any(_number(c) is not None for c in below)


def write_table(path: str | Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which `texts` drops."""
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(
            [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row]
            for row in [header, *rows]
        )
