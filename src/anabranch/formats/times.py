"""A column of times as seconds."""

import datetime
import re

import numpy as np
from jaxtyping import Float

from anabranch.errors import InputError
from anabranch.formats.tables import MISSING, Table, as_number

_CLOCK = re.compile(r"\d+(:\d\d){1,2}([.,]\d+)?")
_DAYS = ["%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y"]
_DAYS += ["%d/%b/%Y", "%d/%b/%y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
_DAYS += [""]
_HOURS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def is_clock(text: str) -> bool:
    return bool(_CLOCK.fullmatch(re.sub(r"(?i) ?[ap]m$", "", text)))


def _stamp(moment: datetime.datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH).total_seconds()


def _standard(text: str) -> float:
    if _CLOCK.fullmatch(text):
        parts = text.replace(",", ".").split(":")
        # Two parts are hours and minutes, unless they have a fraction, as a stopwatch's do.
        parts += ["0"] * (len(parts) == 2 and "." not in parts[1])
        return sum(float(part) * 60**i for i, part in enumerate(parts[::-1]))
    return _stamp(datetime.datetime.fromisoformat(text.removesuffix(" UTC")))


def _plain(text: str) -> str:
    """One spelling for the marks between a date's parts."""
    return re.sub(r"^(\d+)[.-](\w+)[.-]", r"\1/\2/", text).replace(",", "")


def _parsed(texts: list[str], patterns: list[str]) -> dict[str, float]:
    """As many as fit, up to the first that does not. The last pattern that fitted goes first."""
    found = {}
    for text in texts:
        for i, pattern in enumerate(patterns):
            try:
                is_given = len(patterns) == 1
                found[text] = _stamp(
                    datetime.datetime.strptime(text if is_given else _plain(text), pattern)
                )
            except ValueError:
                continue
            patterns.insert(0, patterns.pop(i))
            break
        else:
            break
    return found


def seconds(table: Table, column: int, pattern: str | None) -> tuple[Float[np.ndarray, " n"], bool]:
    """NaN where missing; and whether the column held dates or clock times."""
    cells = table.texts(column)
    texts = [text for text in dict.fromkeys(cells) if text.lower() not in MISSING]
    if pattern is None and all(as_number(text) is not None for text in texts[:1]):
        return np.array(table.numbers(column)), False
    readings = [_parsed(texts, [pattern]) if pattern else {}]
    if pattern is None:
        try:
            for text in texts:
                readings[0][text] = _standard(text)
        except ValueError:
            tails = [hour + zone for hour in _HOURS for zone in ("", "%z", " %z")]
            readings += [_parsed(texts, [(day + tail).strip() for tail in tails]) for day in _DAYS]
    readings.sort(key=len, reverse=True)
    best, fix = readings[0], "give --time-format, such as '%d/%m/%Y %H:%M'"

    def fail(text: str, cause: str) -> InputError:
        place = f"{table.path}, line {table.lines[cells.index(text)]}"
        return InputError(f"{place}, column {table.header[column]!r}: {text!r} {cause}; {fix}")

    if len(best) < len(texts):
        raise fail(texts[len(best)], "is not a time like the others")
    for other in readings[1:]:
        if len(other) == len(texts) and other != best:
            raise fail(next(t for t in texts if other[t] != best[t]), "has day and month unclear")
    return np.array([best.get(cell, np.nan) for cell in cells]), True
