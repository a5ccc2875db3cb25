"""Loading what the user names as `file.py:name`."""

import difflib
import hashlib
import importlib.util
import inspect
import sys
from pathlib import Path
from typing import Any

import cloudpickle

from anabranch.errors import InputError, require


def names_code(text: object) -> bool:
    return isinstance(text, str) and text.rpartition(":")[0].endswith(".py")


def load_named(text: str) -> Any:
    """Runs the file, once, and returns the named value."""
    file, _, name = text.rpartition(":")
    path = Path(file).resolve()
    require(path.is_file(), f"{file}: no such file")
    version = hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:12]
    module_name = f"anabranch_user_{version}"
    if module_name not in sys.modules:
        spec = importlib.util.spec_from_file_location(module_name, path)
        assert spec is not None and spec.loader is not None
        module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
        # As when Python runs a script, the file can import its neighbours.
        sys.path.append(str(path.parent))
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            del sys.modules[module_name]
            raise InputError(f"{file}: {describe_failure(error)}") from error
        # A scoring process could not import the module by this name.
        cloudpickle.register_pickle_by_value(module)
    names = dir(sys.modules[module_name])
    close = "".join(f"; try {other!r}" for other in difflib.get_close_matches(name, names, 1))
    require(name in names, f"{file} defines no {name!r}{close}")
    return getattr(sys.modules[module_name], name)


def source_digest(function: Any) -> str | None:
    try:
        source = inspect.getsource(function if inspect.isroutine(function) else type(function))
    except (OSError, TypeError):
        return None
    return hashlib.sha256(" ".join(source.split()).encode()).hexdigest()[:16]


def describe_failure(error: BaseException) -> str:
    """An exception in the user's code, and where it was raised, on one line."""
    text, trace = f"{type(error).__name__}: {error}", error.__traceback__
    while trace is not None and trace.tb_next is not None:
        trace = trace.tb_next
    if trace is None or isinstance(error, SyntaxError):
        return text
    file = Path(trace.tb_frame.f_code.co_filename)
    is_ours = file.is_relative_to(Path(__file__).parents[1])
    return text if is_ours else f"{text} ({file.name}, line {trace.tb_lineno})"
