"""XES and JSON-lines logs as tables, with a row for each event."""

import gzip
import json
import sys
import zlib
from pathlib import Path
from typing import Any
from xml.parsers import expat

from anabranch.errors import InputError, TooLarge, require
from anabranch.formats.cells import MAX_CELLS, as_cell
from anabranch.formats.tables import Table, read_table
from anabranch.formats.text import MAX_FILE_BYTES, read_text

MAX_DEPTH = 64


def read_event_table(source: Any, encoding: str | None, sheet: str | None) -> Table:
    name = str(source).lower() if isinstance(source, str | Path) else ""
    if name.endswith((".xes", ".xes.gz")):
        return _as_table(source, _xes_records(source))
    if name.endswith((".jsonl", ".ndjson")):
        return _as_table(source, _json_records(source, encoding))
    return read_table(source, encoding, sheet)


def _as_table(path: str | Path, records: list[tuple[int, dict[str, str]]]) -> Table:
    require(records, f"{path}: the log has no events")
    header = list(dict.fromkeys(key for _, record in records for key in record))
    if len(header) * len(records) > MAX_CELLS:
        raise TooLarge(f"{path}: a table can have at most {MAX_CELLS:,} cells")
    lines, rows = [line for line, _ in records], []
    # Each record is freed as its row is made.
    records.reverse()
    while records:
        record = records.pop()[1]
        rows.append([record.get(key, "") for key in header])
    return Table(str(path), header, rows, lines)


def _json_records(path: str | Path, encoding: str | None) -> list[tuple[int, dict[str, str]]]:
    records = []
    for line, text in enumerate(read_text(path, encoding or "utf-8-sig").split("\n"), 1):
        if text.strip():
            try:
                record = json.loads(text)
            except (ValueError, RecursionError) as error:
                raise InputError(f"{path}, line {line}: not JSON ({error})") from error
            require(isinstance(record, dict), f"{path}, line {line}: expected an object")
            records.append((line, {sys.intern(k): as_cell(v) for k, v in record.items()}))
    return records


def _xes_records(path: str | Path) -> list[tuple[int, dict[str, str]]]:
    """A trace's place in the file is its episode, since names are optional and may repeat."""
    parser, records, inside, traces = expat.ParserCreate(), [], list[str](), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal traces
        inside.append(tag.rpartition(":")[2])
        require(len(inside) <= MAX_DEPTH, f"{path}: nested over {MAX_DEPTH} deep")
        traces += inside[1:] == ["trace"]
        if inside[1:] == ["trace", "event"]:
            records.append((parser.CurrentLineNumber, {"episode": sys.intern(str(traces))}))
        elif inside[1:-1] == ["trace", "event"] and "value" in attributes:
            key, value = attributes.get("key", ""), attributes["value"].strip()
            records[-1][1].setdefault(sys.intern(key), sys.intern(value))

    def refuse(*_: Any) -> None:
        raise InputError(f"{path}: an XES file may not have a DOCTYPE")

    parser.StartElementHandler, parser.StartDoctypeDeclHandler = start, refuse
    parser.EndElementHandler = lambda _: inside.pop()
    try:
        with (gzip.open if str(path).lower().endswith(".gz") else open)(path, "rb") as file:
            while block := file.read(1 << 20):
                require(file.tell() <= MAX_FILE_BYTES, f"{path}: files over 1 GiB are not read")
                parser.Parse(block)
        parser.Parse(b"", True)
    except (expat.ExpatError, OSError, EOFError, zlib.error, LookupError) as error:
        raise InputError(f"{path}: not a readable XES file ({error})") from error
    return records
