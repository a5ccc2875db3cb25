"""Calling a plain Python reward, here or elsewhere, so that no result is lost."""

import math
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import as_completed
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from anabranch import cluster
from anabranch.envs.rewards import PythonReward
from anabranch.errors import BrokenReward
from anabranch.formats.code import describe_failure
from anabranch.formats.text import as_json, as_text

Arguments = tuple[Any, ...]
LARGEST = float(np.finfo(np.float32).max)


class Workers(NamedTuple):
    """Processes on this machine or, with an address, the most calls at once on a Ray cluster."""

    number: int = 0
    address: str | None = None

    @property
    def are_used(self) -> bool:
        return bool(self.number) or self.address is not None


def arguments_text(arguments: Arguments) -> str:
    return as_text(arguments[0]) if len(arguments) == 1 else as_json(arguments)


def as_log_reward(value: Any, arguments: Arguments) -> float:
    try:
        is_plain = type(value) is float
        number = value if is_plain else np.asarray(value).astype(float, casting="same_kind").item()
    except (TypeError, ValueError):
        number = math.nan
    if not number <= LARGEST:
        raise BrokenReward(
            f"the log-reward of {arguments_text(arguments)} is {value}; it must be one number, "
            "finite or, for a reward of zero, -inf"
        )
    return number


def call_each(
    reward: PythonReward, arguments: list[Arguments], workers: Workers
) -> Iterator[tuple[list[int], list[float]]]:
    """Yields positions and log-rewards as they come; raises after all that can be kept."""
    if workers.address is not None and not workers.number:
        cores = cluster.join(workers.address).cluster_resources().get("CPU", 1)
        workers = workers._replace(number=math.ceil(cores))
    size = max(math.ceil(len(arguments) / max(workers.number, 1)), 1) if reward.batched else 1
    groups = [
        range(len(arguments))[start : start + size] for start in range(0, len(arguments), size)
    ]
    inputs = [
        tuple(map(list, zip(*(arguments[i] for i in rows), strict=True)))
        if reward.batched
        else arguments[rows[0]]
        for rows in groups
    ]
    failure = None
    for group, result in _pending(reward.function, inputs, workers):
        rows, kept = groups[group], {}
        try:
            results = _collect(result, len(rows) if reward.batched else None, arguments[rows[0]])
        except BrokenReward as error:
            failure, results = failure or error, []
        for row, value in zip(rows, results, strict=False):
            try:
                kept[row] = as_log_reward(value, arguments[row])
            except BrokenReward as error:
                failure = failure or error
        yield list(kept), list(kept.values())
        # Workers have calls under way, which are worth waiting for.
        if failure and not workers.number:
            break
    if failure:
        raise failure


def _pending(
    function: Callable[..., Any], inputs: list[Arguments], workers: Workers
) -> Iterator[tuple[int, Callable[[], Any]]]:
    if workers.address is not None:
        return cluster.as_completed(workers.address, function, inputs, workers.number)
    if not workers.number:
        return enumerate(partial(function, *arguments) for arguments in inputs)
    import loky

    # Spawned, since a fork hangs once JAX has run. They leave Ctrl-C to this process.
    pool = loky.get_reusable_executor(
        workers.number,
        timeout=60,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),
    )
    futures = {pool.submit(function, *arguments): i for i, arguments in enumerate(inputs)}
    return ((futures[future], future.result) for future in as_completed(futures))


def _collect(result: Callable[[], Any], batch: int | None, first: Arguments) -> list[Any]:
    try:
        values = [result()] if batch is None else list(result())
        if len(values) != (batch or 1):
            raise ValueError(f"expected {batch} numbers and got {len(values)}")
    except Exception as error:
        where = "" if batch is None else "the batch that starts with "
        raise BrokenReward(
            f"the reward failed on {where}{arguments_text(first)}: {describe_failure(error)}"
        ) from error
    return values
