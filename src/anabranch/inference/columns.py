"""From a user's table to the numbers or the categories that a score needs."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Literal, NamedTuple
from unicodedata import normalize

import numpy as np
from jaxtyping import Bool

from anabranch.errors import InputError, require
from anabranch.formats.tables import MISSING, Table, as_number
from anabranch.formats.text import position
from anabranch.posterior.bits import MAX_NODES

Score = Literal["auto", "bge", "bdeu"]
# Among words, "none" and "-" are categories.
MISSING_WORDS = MISSING - {"none", "-"}
FEW_VALUES, MAX_CATEGORIES, BINS = 7, 256, 3
# Some may yet be left out.
MAX_COLUMNS = 2 * MAX_NODES
_ID = re.compile(r"(?i:(.*[\W_])?(id|index|row|no\.?|number)|unnamed: 0)|.*[a-z]I[Dd]")


_DIGITS = re.compile(r"[+-]?\d[\d.,]*")
_UNIT = re.compile(r"\s*[%$€£¥°]\w?\s*| +[a-zµ/]{1,5}")


class Column(NamedTuple):
    name: str
    values: np.ndarray  # numbers, or the numbers of categories; NaN where missing
    is_category: bool
    has_words: bool


class Data(NamedTuple):
    names: list[str]
    values: np.ndarray
    observed: Bool[np.ndarray, "rows variables"]  # not set by intervention
    score: Score
    notes: list[str]  # all that was left out or read in a special way


def prepare(
    table: Table,
    score: Score,
    exclude: Collection[str],
    categorical: Collection[str],
    interventions: str | None,
) -> Data:
    require(score in ("auto", "bge", "bdeu"), "the score is auto, bge or bdeu")
    skipped = {table.column(name) for name in [*exclude, *filter(None, [interventions])]}
    forced, notes, columns = set(map(table.column, categorical)), list(table.notes), list[Column]()
    require(
        len(table.header) - len(skipped) <= MAX_COLUMNS,
        f"{table.path}: {len(table.header):,} columns; a graph has at most {MAX_NODES} nodes",
    )
    for i, name in enumerate(table.header):
        if i not in skipped:
            require(table.header.count(name) == 1, f"{table.path}: two columns are named {name!r}")
            column = _read(table, i, i in forced)
            _keep_if_useful(column, columns, notes)
    require(len(columns) > 1, f"{table.path}: fewer than two columns are left. {' '.join(notes)}")
    complete = _complete_rows(table.path, columns, notes)
    whole, columns = [c._replace(values=c.values[complete]) for c in columns], []
    for column in whole:
        _keep_if_useful(column, columns, notes)
    require(len(columns) > 1, f"{table.path}: fewer than two columns are left. {' '.join(notes)}")
    names = [column.name for column in columns]
    if score == "auto":
        numeric = all(not c.is_category or len(np.unique(c.values)) == 2 for c in columns)
        score = "bge" if numeric and not all(c.is_category for c in columns) else "bdeu"
    convert = _as_numbers if score == "bge" else _as_categories
    values = np.stack([convert(column, notes) for column in columns], axis=1)
    return Data(names, values, _observed(table, interventions, names)[complete], score, notes)


def _read(table: Table, i: int, is_forced: bool) -> Column:
    cells = np.array([normalize("NFC", cell.casefold()) for cell in table.texts(i)], object)
    if len({_DIGITS.sub("", cell, count=1) for cell in set(cells) - MISSING} - {""}) == 1:
        # One unit, such as % or $, on every number.
        bare = [m[0] if (m := _DIGITS.search(cell)) else cell for cell in cells]
        if _UNIT.fullmatch(_DIGITS.sub("", next(c for c in cells if c not in MISSING), count=1)):
            table, i = Table(table.path, [table.header[i]], [[x] for x in bare], table.lines), 0
            cells = np.array(bare, object)
    counts = Counter(cells.tolist())
    words = [cell for cell in counts.keys() - MISSING if as_number(cell) is None]
    numbers = len(counts.keys() - MISSING) - len(words)
    # A few words among many numbers are a mistake, and `numbers` says where.
    is_common = sum(counts[word] for word in words if word[0] != "#") > 0.03 * len(cells)
    if is_forced or (
        words and (not numbers or (is_common and numbers <= max(FEW_VALUES, len(words))))
    ):
        kinds_of = {
            c: c if (x := as_number(c)) is None else repr(x) for c in counts.keys() - MISSING_WORDS
        }
        codes = {kind: k for k, kind in enumerate(sorted(set(kinds_of.values())))}
        found = [codes[kinds_of[cell]] if cell in kinds_of else np.nan for cell in cells]
        return Column(table.header[i], np.array(found), True, True)
    values = np.array(table.numbers(i))
    if np.isinf(values).any():
        line = table.lines[np.isinf(values).argmax()]
        raise InputError(f"{table.path}, line {line}, column {table.header[i]!r}: not finite")
    kinds = np.unique(values[~np.isnan(values)])
    is_few = len(kinds) <= min(FEW_VALUES, len(values) / 3) and (kinds % 1 == 0).all()
    return Column(table.header[i], values, bool(is_few) or len(kinds) == 2, False)


def _keep_if_useful(column: Column, kept: list[Column], notes: list[str]) -> None:
    values = column.values[~np.isnan(column.values)]
    kinds = np.unique(values)
    is_counter = (kinds % 1 == 0).all() and (
        _ID.fullmatch(column.name) or (len(kinds) > 9 and (np.diff(values) == 1).all())
    )
    twin = next((other.name for other in kept if _are_alike(column, other)), None)
    if len(kinds) < 2:
        notes.append(f"{column.name!r} is left out: it is {'constant' if len(kinds) else 'empty'}.")
    elif len(kinds) > max(0.9 * len(values), 3) and (column.has_words or is_counter):
        notes.append(f"{column.name!r} is left out: it looks like an ID.")
    elif twin is not None:
        notes.append(f"{column.name!r} is left out: it repeats {twin!r}.")
    else:
        kept.append(column)


def _are_alike(a: Column, b: Column) -> bool:
    """The same but for units. In a few rows of categories that may be chance."""

    def scaled(values: np.ndarray) -> np.ndarray:
        known = values[~np.isnan(values)]
        return (values - known.min()) / (np.ptp(known) or 1) if len(known) else values

    is_telling = len(a.values) >= (50 if a.is_category else 4)
    return is_telling and all(
        np.allclose(scaled(a.values[:n]), scaled(b.values[:n]), 0, 1e-9, equal_nan=True)
        for n in (32, None)
    )


def _complete_rows(path: str, columns: list[Column], notes: list[str]) -> np.ndarray:
    missing = np.isnan([column.values for column in columns])
    complete, counts = ~missing.any(axis=0), missing.sum(axis=1)
    worst = [i for i in np.argsort(-counts, kind="stable")[:8] if counts[i]]
    where = ", ".join(f"{columns[i].name!r} ({counts[i]})" for i in worst)
    require(
        complete.mean() >= 0.5,
        f"{path}: most rows have a missing cell, in {where}; --exclude such columns or fill them",
    )
    if worst:
        notes.append(f"{(~complete).sum()} rows are left out for missing cells in {where}.")
    return np.asarray(complete)


def _as_numbers(column: Column, notes: list[str]) -> np.ndarray:
    require(
        not column.has_words or len(np.unique(column.values)) == 2,
        f"the score bge needs numbers, and {column.name!r} holds categories",
    )
    if column.has_words:
        notes.append(f"{column.name!r} has two values, which count as 0 and 1.")
    return column.values


def _as_categories(column: Column, notes: list[str]) -> np.ndarray:
    values = column.values
    if not column.is_category:
        notes.append(f"{column.name!r} is cut into {BINS} bins, to be scored with categories.")
        cuts = np.quantile(values, np.arange(1, BINS) / BINS)
        values = np.searchsorted(cuts, values, "left" if cuts[0] < values.max() else "right")
    elif not column.has_words and len(np.unique(values)) > 2:
        notes.append(f"{column.name!r} has few values, which count as categories.")
    codes = np.unique(values, return_inverse=True)[1]
    if column.is_category and codes.max() > FEW_VALUES:
        notes.append(f"{column.name!r} counts as {codes.max() + 1} categories, in no order.")
    require(
        codes.max() < MAX_CATEGORIES,
        f"{column.name!r} has over {MAX_CATEGORIES} categories; --exclude it or merge them",
    )
    return codes


def _observed(table: Table, column: str | None, names: list[str]) -> np.ndarray:
    """A cell of the column names the variables that were set in its row."""
    observed = np.ones((len(table.rows), len(names)), bool)
    cells = np.array([] if column is None else table.texts(table.column(column)))
    for cell in np.unique(cells).tolist():
        words = [cell] if cell in table.header else re.split(r"\s*[,;+|]\s*", cell)
        for word in (word for word in words if word in table.header or word.lower() not in MISSING):
            name = table.header[position(table.header, word, f"variable, in column {column!r}")]
            if name in names:
                observed[cells == cell, names.index(name)] = False
    return observed
