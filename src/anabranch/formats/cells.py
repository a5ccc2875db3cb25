"""The rows of a CSV, Excel or Parquet file, or of a data frame, as text."""

import csv
import datetime
import io
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from anabranch.errors import InputError, TooLarge, require
from anabranch.formats.text import position, read_text

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_CELLS = 1 << 26
# Each with its line. Empty rows are left out.
Rows = list[tuple[int, list[str]]]


def _require_size(cells: int, name: object) -> None:
    if cells > MAX_CELLS:
        raise TooLarge(f"{name}: a table can have at most {MAX_CELLS:,} cells")


def _split(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        # A log repeats its words, and one copy of each keeps it small.
        if any(cells := [sys.intern(cell.strip()) for cell in row]):
            yield reader.line_num, cells


def text_rows(path: str | Path, encoding: str | None) -> Rows:
    """The separator is the one that splits most of the first rows alike; commas lose a tie."""
    text = read_text(path, encoding or "utf-8-sig")

    def even_rows(separator: str) -> int:
        widths = Counter(len(row) for _, row in islice(_split(text[: 1 << 20], separator), 200))
        return max((rows for width, rows in widths.items() if width > 1), default=0)

    try:
        separator = max("\t;|,", key=even_rows)
        _require_size(text.count(separator), path)
        return list(_split(text, separator))
    except csv.Error as error:
        raise InputError(f"{path}: not a CSV file ({error})") from error


def as_cell(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, datetime.timedelta):
        return str(value.total_seconds())
    text = str(value).strip()
    is_missing = value is None or (not isinstance(value, str) and text in ("nan", "NaT", "<NA>"))
    return "" if is_missing else sys.intern(text)


def _as_rows(rows: Iterable[Iterable[Any]]) -> Rows:
    numbered = enumerate(([*map(as_cell, row)] for row in rows), 1)
    return [(line, cells) for line, cells in numbered if any(cells)]


def workbook_rows(path: str | Path, sheet: str | None) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with (
            Path(path).open("rb") as file,
            CalamineWorkbook.from_filelike(file) as book,
        ):
            names = book.sheet_names
            if sheet is not None:
                names = [names[position(names, sheet, f"sheet of {path}")]]
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            filled = [s for s in sheets if s.width > 1 and s.height > 1]
            require(
                len(filled) < 2,
                f"{path}: choose a --sheet from {', '.join(s.name for s in filled)}",
            )
            _require_size(sum((s.total_height + 1) * (s.total_width + 1) for s in filled), path)
            return _as_rows(row for s in filled for row in s.to_python(skip_empty_area=False))
    except CalamineError as error:
        raise InputError(f"{path}: not a workbook ({error})") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def parquet_rows(path: str | Path) -> Rows:
    import polars as pl

    require(Path(path).is_file(), f"{path}: no such file")
    try:
        lazy = pl.scan_parquet(Path(path), glob=False)
        _require_size(lazy.select(pl.len()).collect().item() * len(lazy.collect_schema()), path)
        # pandas saves a row index under this name.
        return frame_rows(lazy.drop("__index_level_0__", strict=False).collect())
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path}: not a Parquet file ({error})") from error


def frame_rows(frame: Any) -> Rows:
    """A pandas or Polars frame, or a dictionary of columns."""
    require(
        isinstance(frame, Mapping) or hasattr(frame, "columns"),
        f"expected a file, a data frame or a dictionary of columns, not {type(frame).__name__}",
    )
    names = list(frame if isinstance(frame, Mapping) else frame.columns)
    twice = [str(name) for name, count in Counter(names).items() if count > 1]
    require(not twice, f"two columns are named {', '.join(twice)}")
    lengths = {len(frame[name]) for name in names}
    require(len(lengths) == 1, "the table needs columns, all of one length")
    _require_size(len(names) * max(lengths), "the data frame")
    return _as_rows(zip(*([name, *frame[name]] for name in names), strict=True))
