"""An agent's file: arrays, and one of them a JSON record. It is replaced whole."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from anabranch.arrays import Saved, nest, section
from anabranch.errors import InputError
from anabranch.schemas.events.changes import Change, Changes
from anabranch.schemas.events.conspec import ConSpec, Critical, Network
from anabranch.schemas.events.episodes import Episode, Named
from anabranch.training import folder as folders

AGENT_FILE, EPISODES_FILE = "agent.safetensors", "episodes.safetensors"
Stored = tuple[dict[str, Any], Saved]


def as_bytes(record: dict[str, Any], arrays: Saved) -> bytes:
    text = folders.as_json({"format": folders.FORMAT} | record, None)
    return folders.as_tensors(arrays | {"record": np.frombuffer(text, np.uint8)})


def read(path: Path) -> Stored:
    if (arrays := folders.read_arrays(path)) is None:
        raise InputError(f"{path.parent}: not a run of `schema solve` (no {path.name})")
    try:
        return folders.require_format(
            json.loads(arrays.pop("record").tobytes()), path.parent
        ), arrays
    except (KeyError, json.JSONDecodeError) as error:
        raise InputError(f"{path}: damaged ({error})") from error


def store_detector(detector: Any) -> Stored:
    record, arrays = {"kind": type(detector).__name__, "names": detector.names}, {}
    if isinstance(detector, Changes):
        record |= {"changes": detector.changes, "actions": detector.actions}
    if isinstance(detector, ConSpec):
        record["radii"], arrays = (
            [state.radius for state in detector.states],
            nest("scale", detector.scales),
        )
        for i, state in enumerate(detector.states):
            arrays |= nest(str(i), state.net._asdict() | {"centre": state.centre})
    return record, arrays


def fetch_detector(record: dict[str, Any], arrays: Saved) -> Any:
    if record["kind"] == "Changes":
        rows = ([tuple(x) if isinstance(x, list) else x for x in row] for row in record["changes"])
        return Changes([Change._make(row) for row in rows], record["actions"])
    if record["kind"] == "Named":
        return Named(record["names"])
    parts = [section(str(i), arrays) for i in range(len(record["radii"]))]
    centres = [part.pop("centre") for part in parts]
    states = map(Critical, [Network(**part) for part in parts], centres, record["radii"])
    return ConSpec(section("scale", arrays), list(states))


def store_episodes(episodes: Sequence[Episode]) -> Stored:
    arrays = {
        name: np.concatenate([getattr(e, name) for e in episodes])
        for name in ("actions", "rewards")
    }
    seen = {
        name: np.concatenate([e.observations[name] for e in episodes])
        for name in episodes[0].observations
    }
    rows = [[len(e), e.success, e.named, sorted(e.tried)] for e in episodes]
    return {"parts": list(seen), "episodes": rows}, arrays | nest("seen", seen)


def fetch_episodes(record: dict[str, Any], arrays: Saved) -> list[Episode]:
    episodes, start, seen = [], 0, section("seen", arrays)
    for i, (length, success, named, tried) in enumerate(record["episodes"]):
        steps, start = slice(start, start + length), start + length
        own = {name: seen[name][steps.start + i : steps.stop + i + 1] for name in record["parts"]}
        moves = arrays["actions"][steps], arrays["rewards"][steps]
        episodes.append(Episode(own, *moves, success, named, frozenset(tried)))
    return episodes
