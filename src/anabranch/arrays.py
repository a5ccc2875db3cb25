"""Names and helpers for arrays that live on the host or on the device."""

import ctypes
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAlias

import jax
import numpy as np
from jaxtyping import Int

from anabranch.errors import require

# NumPy on the host, JAX under compilation: much of the code serves both.
Array: TypeAlias = Any
States: TypeAlias = Int[Array, "n state"]
# Arrays by name, as a checkpoint holds them.
Saved: TypeAlias = dict[str, np.ndarray]

# As an action, the last column of the forward logits. As an incoming slot, "none".
STOP = -1


def power_of_two(count: int) -> int:
    """The least power of two that is at least `count`."""
    return 1 << max(int(count) - 1, 0).bit_length()


def pad_rows(rows: Array, size: int) -> np.ndarray:
    """Repeats the last row, so that padding is as legal as the data."""
    return np.asarray(rows)[np.minimum(np.arange(size), len(rows) - 1)]


def chunks(size: int, *arrays: Array) -> Iterator[tuple[int, list[np.ndarray]]]:
    """Cuts arrays into pieces of one shape, which compile once; yields (real rows, pieces)."""
    for start in range(0, len(arrays[0]), size):
        pieces = [array[start : start + size] for array in arrays]
        yield len(pieces[0]), [pad_rows(piece, size) for piece in pieces]


def in_chunks(function: Any, size: int, *arrays: Array) -> Any:
    """Applies a batched function to any number of rows."""
    parts = [head(function(*pieces), count) for count, pieces in chunks(size, *arrays)]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)


def head(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[:count], tree)


def namespace(*arrays: Array) -> Any:
    """NumPy unless an array is being traced: eager JAX compiles every small operation."""
    return jax.numpy if any(isinstance(a, jax.core.Tracer) for a in arrays) else np


def fit_actions(columns: Array, width: int, fill: Any) -> Array:
    """Pads or cuts the last axis to `width`, keeping the stop column last."""
    missing = width - columns.shape[-1]
    if missing == 0:
        return columns
    xp = namespace(columns)
    padding = xp.full((*columns.shape[:-1], max(missing, 0)), fill, columns.dtype)
    moves = columns[..., :-1][..., : width - 1]
    return xp.concatenate([moves, padding, columns[..., -1:]], -1)


@cache
def _multipliers(width: int) -> Int[np.ndarray, " width"]:
    return np.random.PCG64(0).random_raw(width).astype(np.uint32) | 1


def hashed(states: States, count: int) -> Int[Array, " n"]:
    """A bucket for each state, of `count`, which is a power of two."""
    mixed = (states.astype(np.uint32) * _multipliers(states.shape[1])).sum(axis=1, dtype=np.uint32)
    mixed = (mixed ^ mixed >> 15) * np.uint32(0x85EBCA6B)
    return (mixed >> 33 - count.bit_length()).astype(np.int32)


def random_choice(rng: np.random.Generator, allowed: Array) -> np.ndarray:
    """For each row of a mask, one true column, or STOP if there is none."""
    allowed = np.asarray(allowed)
    picks = np.argmax(allowed * (1 + rng.random(allowed.shape)), axis=1)
    return np.where(allowed.any(axis=1), picks, STOP).astype(np.int32)


def flatten(tree: Any, prefix: str) -> Saved:
    leaves = jax.tree.leaves_with_path(tree)
    return {prefix + jax.tree_util.keystr(path): np.array(leaf) for path, leaf in leaves}


def unflatten(template: Any, prefix: str, saved: Saved) -> Any:
    """The inverse of `flatten`, for arrays of the template's shapes."""

    def fetch(path: Any, like: Array) -> Array:
        array = saved.get(prefix + jax.tree_util.keystr(path))
        require(
            array is not None and array.shape == like.shape,
            "the run was made with another environment, policy or objective",
        )
        return array

    return jax.device_put(jax.tree.map_with_path(fetch, template))


def nest(prefix: str, saved: Saved) -> Saved:
    return {f"{prefix}/{name}": array for name, array in saved.items()}


def section(prefix: str, saved: Saved) -> Saved:
    """The inverse of `nest`."""
    start = f"{prefix}/"
    return {k.removeprefix(start): v for k, v in saved.items() if k.startswith(start)}


def numpy_rng(key: Array) -> np.random.Generator:
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def release_memory() -> None:
    """Compiling frees some 300 MB that glibc would keep, and later work would add to."""
    if sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
