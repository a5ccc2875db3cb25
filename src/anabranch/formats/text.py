"""Reading text files, and writing objects as text."""

import dataclasses
import enum
import json
import re
import tomllib
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np

from anabranch.errors import InputError

MAX_FILE_BYTES = 1 << 30


def read_text(path: str | Path, encoding: str = "utf-8-sig") -> str:
    try:
        if Path(path).stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: files over 1 GiB are not read")
        return Path(path).read_text(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{path}: not {encoding.removesuffix('-sig')} text ({error}); "
            "save it as UTF-8 or, for a table, name its --encoding"
        ) from error


def read_toml(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error


def plain(value: Any) -> Any:
    """Lists, text and numbers that are the same for equal values in every process."""
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, Set):
        return sorted((plain(item) for item in value), key=json.dumps)
    if isinstance(value, Mapping):
        return plain({(key, as_json(item)) for key, item in value.items()})
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    if dataclasses.is_dataclass(value):
        fields = [field.name for field in dataclasses.fields(value) if field.compare]
        return [type(value).__name__, *(plain(getattr(value, name)) for name in fields)]
    if type(value).__repr__ is object.__repr__:
        # The default repr is an address, which another object may reuse.
        return [type(value).__name__, plain(value.__getstate__())]
    return repr(value)


def as_json(value: Any) -> str:
    return json.dumps(plain(value), ensure_ascii=False)


def as_text(value: Any) -> str:
    """How an object reads in a CSV file, a report or a message."""
    return value if isinstance(value, str) else as_json(value)


def from_text(obj: Any, like: Any) -> Any:
    """Undoes `as_text`, given an example of the type. Anything but text is left as it is."""
    if not isinstance(obj, str) or isinstance(like, str):
        return obj

    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    try:
        value, kind = frozen(json.loads(obj)), type(like)
        if dataclasses.is_dataclass(like):
            return kind(*value[1:])
        return (
            kind(*value)
            if hasattr(like, "_fields")
            else kind(value)
            if kind is frozenset
            else value
        )
    except (ValueError, TypeError) as error:
        raise InputError(f"{obj!r} does not read like {as_text(like)}") from error


def fill(template: str, fields: Mapping[str, str]) -> str:
    """Unlike `str.format`, it leaves other braces alone, and reaches into no object."""

    def value(match: re.Match[str]) -> str:
        if match[1] not in fields:
            raise InputError(f"{match[0]} in {template[:60]!r} is not one of {', '.join(fields)}")
        return fields[match[1]]

    return re.sub(r"\{(\w+)\}", value, template)


def position(names: Sequence[str], name: Any, what: str) -> int:
    """In any letter case, where that is not ambiguous."""
    if (text := str(name)) in names:
        return names.index(text)
    found = [i for i, known in enumerate(names) if known.lower() == text.strip().lower()]
    if len(found) != 1:
        raise InputError(f"{text!r} is not a known {what}; try {', '.join(names[:12])}")
    return found[0]
