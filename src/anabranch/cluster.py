"""Joining a Ray cluster that the user names. Nothing here starts one."""

import logging
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

import cloudpickle

from anabranch.errors import InputError, require

# How often work is sent again after the process or node that had it died.
RETRIES = 5
_joined: list[str] = []


def join(address: str) -> Any:
    """Gives the `ray` module. If your own code has joined a cluster, name it as `auto`."""
    require(find_spec("ray"), "a cluster needs: pip install 'anabranch[cluster]'")
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        require(
            address in ("auto", *_joined),
            f"this process is already in a Ray cluster, so it cannot join {address}; name auto",
        )
        return sys.modules["ray"]
    if address != "auto":
        # Ray would take "local" as an order to start one, and waits minutes for a dead address.
        try:
            place = urlsplit("//" + address.removeprefix("ray://"))
            require(place.hostname and place.port, f"{address!r}: an address is HOST:PORT or auto")
            socket.create_connection((place.hostname, place.port or 0), 10).close()
        except (OSError, ValueError) as error:
            raise InputError(f"no cluster answers at {address} ({error})") from error
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        _joined[:] = [address]
    except (ConnectionError, RuntimeError) as error:
        raise InputError(f"the cluster at {address} was not joined ({error})") from error
    return ray


def _call(function: bytes, arguments: bytes) -> Any:
    return cloudpickle.loads(function)(*cloudpickle.loads(arguments))


def as_completed(
    address: str, function: Callable[..., Any], inputs: Sequence[tuple[Any, ...]], most: int
) -> Iterator[tuple[int, Callable[[], Any]]]:
    """Each input's position and a function that gives its result, with `most` calls at a time."""
    ray = join(address)
    # Ray's own copy of cloudpickle does not know that users' files go by value.
    pickled, call = ray.put(cloudpickle.dumps(function)), ray.remote(max_retries=RETRIES)(_call)
    waiting, running = list(enumerate(inputs))[::-1], dict[Any, int]()
    while waiting or running:
        while waiting and len(running) < most:
            i, arguments = waiting.pop()
            running[call.remote(pickled, cloudpickle.dumps(arguments))] = i
        (done,), _ = ray.wait(list(running))
        yield running.pop(done), partial(ray.get, done)
