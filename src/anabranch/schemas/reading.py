"""Event logs as analysts export them."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from anabranch.errors import InputError, require
from anabranch.formats.event_files import read_event_table
from anabranch.formats.tables import Table
from anabranch.formats.text import position
from anabranch.formats.times import is_clock, seconds
from anabranch.posterior.target import require_few
from anabranch.schemas.log import Log, pooled, spelling

# In order of preference, without case, spaces or marks.
USUAL_NAMES = {
    "episode": "episode episodeid caseconceptname caseid case traceid trace sessionid session run",
    "event": "event conceptname activity activityname eventname eventtype "
    "task action subgoal name step",
    "time": "time timetimestamp completetimestamp completetime endtimestamp endtime end "
    "timestamp datetime date starttimestamp starttime start t step order position",
    "lifecycle": "lifecycletransition lifecycle transition status state eventtype type",
    "date": "date day",
    "withheld": "withheld",
    "tried": "tried",
}
TRUTHS = {"true": "1", "yes": "1", "false": "0", "no": "0", "": "0"}


@dataclass(frozen=True, kw_only=True)
class Columns:
    """How to read a log. Columns with usual names need not be named."""

    episode: str | None = None
    event: str | None = None
    time: str | None = None
    time_format: str | None = None
    sheet: str | None = None
    encoding: str | None = None

    def find(self, table: Table) -> dict[str, int]:
        titles = [re.sub(r"\(.*\)|[\W_]", "", title.lower()) for title in table.header]
        found = {r: table.column(getattr(self, r)) for r in USUAL_NAMES if getattr(self, r, None)}
        for role, names in USUAL_NAMES.items():
            usual = (titles.index(name) for name in names.split() if name in titles)
            if (free := [i for i in usual if i not in found.values()]) and role not in found:
                found[role] = free[0]
        return found


def as_log(source: Any, columns: Columns) -> Log:
    """From a file, a data frame, a list of files, or a list of episodes."""
    if isinstance(source, Log):
        return source
    if not isinstance(source, list | tuple):
        return read_log(source, columns)
    require(source, "there are no episodes")
    if all(isinstance(x, str | Path | Log) or hasattr(x, "columns") for x in source):
        log = pooled([as_log(x, columns) for x in source])
        note = "Each file has its own episodes, even where their names recur."
        return replace(log, notes=log.notes + [note] * (len(source) > 1))
    return Log.from_episodes(source)


def read_log(source: Any, columns: Columns) -> Log:
    table = read_event_table(source, columns.encoding, columns.sheet)
    found = columns.find(table)
    if "event" not in found:
        return _from_counts(table, found)
    require(
        "episode" in found,
        f"{table.path}: name the column of episodes with --episode; "
        f"the columns are {', '.join(table.header)}",
    )
    roles = [role for role in ("episode", "event", "time") if role in found]
    guesses = [
        f"{r}s from {table.header[found[r]]!r}" for r in roles if table.header[found[r]] != r
    ]
    notes = [*table.notes, *[f"Read {', '.join(guesses)}."] * bool(guesses)]
    table = _completions(table, found, notes)
    episode = _numbered(table.filled(found["episode"]))[1]
    events, event = _event_names(table.filled(found["event"]))
    require_few(len(events), f"kinds of event in {table.path}")
    time, is_date = np.arange(len(event), dtype=float), True
    if "time" in found:
        time, is_date = seconds(table, found["time"], columns.time_format)
        if "date" in found and is_clock(table.rows[0][found["time"]]):
            time += seconds(table, found["date"], None)[0]
        if not np.isfinite(time).all():
            line = table.lines[np.isfinite(time).argmin()]
            raise InputError(f"{table.path}, line {line}: the time is missing")
    else:
        notes.append("No column of times was found, so the rows count as being in order.")
    firsts = np.full((episode.max() + 1, len(events)), np.inf)
    np.minimum.at(firsts, (episode, event), time)
    if again := len(time) - np.isfinite(firsts).sum():
        notes.append(f"{again:,} rows repeat an event; it counts from its first time.")
    log = Log.of(events, _from_the_start(firsts, is_date))
    ranks = log.ranks()
    is_order = "time" not in found or any(np.array_equal(firsts + k, ranks) for k in (0, 1))
    log = replace(
        log,
        detail="order" if is_order else "times",
        repeats=_returns(episode, event, time, len(events)),
        notes=notes,
    )
    return _with_probes(log, table, found, episode)


def _numbered(cells: list[str]) -> tuple[list[str], np.ndarray]:
    numbers = {cell: i for i, cell in enumerate(dict.fromkeys(cells))}
    return list(numbers), np.array([numbers[cell] for cell in cells])


def _event_names(cells: list[str]) -> tuple[list[str], np.ndarray]:
    counts = Counter(cells)
    keys = {name: spelling(name) for name in counts}
    usual = {keys[name]: name for name, _ in counts.most_common()[::-1]}
    names = sorted(usual.values())
    numbers = {name: i for i, name in enumerate(names)}
    return names, np.array([numbers[usual[keys[cell]]] for cell in cells])


def _completions(table: Table, found: dict[str, int], notes: list[str]) -> Table:
    """An event that is ever logged as complete has happened only then."""
    if "lifecycle" not in found:
        return table
    stages = [stage.lower() for stage in table.texts(found["lifecycle"])]
    pairs = list(zip(table.texts(found["event"]), stages, strict=True))
    completed = {event for event, stage in pairs if stage.startswith("complete")}
    kept = [
        i
        for i, (event, stage) in enumerate(pairs)
        if event not in completed or not stage or stage.startswith("complete")
    ]
    if len(kept) < len(pairs):
        notes.append("An event counts when it is complete, not when it starts.")
    return table._replace(rows=[table.rows[i] for i in kept], lines=[table.lines[i] for i in kept])


def _from_the_start(firsts: np.ndarray, is_date: bool) -> np.ndarray:
    """On a shared clock an episode's start is unknown, so it is put one typical gap earlier."""
    starts = firsts.min(axis=1, keepdims=True)
    spans = (firsts - starts)[np.isfinite(firsts) & (firsts > starts)]
    if not is_date and starts.min() >= 0 and np.median(starts) <= 3 * spans.max(initial=0):
        return firsts
    seconds = np.where(firsts > starts, firsts - starts, np.inf).min(axis=1)
    return firsts - starts + (np.median(seconds[seconds < np.inf]) if len(spans) else 1)


def _returns(episode: np.ndarray, event: np.ndarray, time: np.ndarray, events: int) -> np.ndarray:
    pairs = (episode * events + event)[np.lexsort((time, episode))]
    kinds, runs = np.unique(pairs[np.diff(pairs, prepend=-1) != 0], return_counts=True)
    return np.bincount(kinds[runs > 1] % events, minlength=events).astype(float)


def _with_probes(log: Log, table: Table, found: dict[str, int], episode: np.ndarray) -> Log:
    """An episode that names a `withheld` event tried all the others, or just the one `tried`."""
    if "withheld" not in found:
        return log
    tried, held = log.tried.copy(), table.texts(found["withheld"])
    goals = table.texts(found["tried"]) if "tried" in found else [""] * len(held)
    for row, withheld, goal in set(zip(episode.tolist(), held, goals, strict=True)):
        if withheld:
            places = [
                position(log.events, x, f"event of {table.path}") for x in (withheld, goal) if x
            ]
            tried[row, places[1] if goal else slice(None)] = True
            tried[row, places[0]] = False
    return replace(log, tried=tried)


def _from_counts(table: Table, found: dict[str, int]) -> Log:
    """A row for each episode, and a column of counts for each event."""
    kept = [
        i
        for i, name in enumerate(table.header)
        if i != found.get("episode") and name.lower() not in ("id", "index")
    ]
    rows = [[TRUTHS.get(cell.lower(), cell) for cell in row] for row in table.rows]
    try:
        counts = np.array([table._replace(rows=rows).numbers(i) for i in kept]).T
        require(
            ((counts >= 0) & (counts % 1 == 0)).all(), f"{table.path}: not all cells are counts"
        )
    except InputError as error:
        raise InputError(
            f"{error}. If each row is an event, name the columns with --episode, --event and "
            f"--time; they are {', '.join(table.header)}"
        ) from error
    names = [table.header[i] for i in kept]
    require(len(set(names)) == len(names), f"{table.path}: two columns have the same name")
    log = Log.of(names, np.where(counts > 0, 1, np.inf), "presence")
    # Long episodes hold more of everything, which is no prerequisite. Repeats show the length.
    groups = np.log2(1 + (counts - 1).clip(0).sum(axis=1)).astype(int)
    notes = [*table.notes, "Each row counts as an episode, and each cell as a count, not a time."]
    return replace(log, groups=groups, notes=notes)
