"""Doing a sweep's runs in other processes: here, or on a cluster that shares no disk with us."""

import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any

import cloudpickle
import jax
import loky

from anabranch import api, cluster, tasks
from anabranch.errors import InputError
from anabranch.experiments.grid import TRAINING, Settings
from anabranch.formats.code import describe_failure, load_named, names_code
from anabranch.formats.files import after_write, write_atomically
from anabranch.training.folder import RunFolder, create_folder

# Each run's folder, and why it failed or None.
Outcomes = Iterator[tuple[Path, str | None]]
LEDGER = "rewards.jsonl"
# A score that took less than this many seconds may travel with the next one.
SEND_EVERY = 0.002


def _prepared(settings: Settings) -> tuple[Any, Settings]:
    """The environment and the options, with nothing left to read from a file."""
    options = {name: value for name, value in settings.items() if name in TRAINING}
    rest = {name: value for name, value in settings.items() if name not in TRAINING}
    task, data = rest.pop("task"), rest.pop("data", None)
    options |= {k: load_named(v) for k, v in options.items() if names_code(v)}
    options["data"] = tasks.read_data(data, task, rest) if isinstance(data, str | Path) else data
    if isinstance(task, str | Path):
        return tasks.build(task, **rest), options
    if rest:
        raise InputError(f"no option {', '.join(rest)}")
    return task, options


def _train(folder: Path, env: Any, options: Settings) -> None:
    if not (folder / "config.json").exists():
        api.train(env, out=folder, progress=False, **options)
        return
    again = api.given_again(options)
    if "seconds" in options:
        spent = sum(line["train_seconds"] for line in RunFolder(folder).metrics()[-1:])
        again |= {"seconds": max(options["seconds"] - spent, 0.1), "steps": options.get("steps")}
    api.resume(folder, env=env, progress=False, **again)


def _why(error: BaseException) -> str:
    return str(error) if isinstance(error, InputError) else describe_failure(error)


def _run_here(folder: Path, settings: Settings, parent: int) -> str | None:
    def check_parent(_: Path) -> None:
        """If the sweep was killed, the run must not keep its folder locked."""
        if os.getppid() != parent:
            os._exit(1)

    after_write.set(check_parent)
    try:
        _train(folder, *_prepared(settings))
    except (Exception, SystemExit) as error:
        return _why(error)
    return None


def here(runs: Mapping[Path, Settings], jobs: int) -> Outcomes:
    """Each job has its own process, so that a crash takes one run with it."""
    names = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"
    shared = {n.upper(): str(v) for n in names if (v := jax.config.values[n]) is not None}
    waiting, idle = list(runs)[::-1], list[Any]()
    running: dict[Future[str | None], tuple[Path, Any]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                folder = waiting.pop()
                pool = idle.pop() if idle else loky.ProcessPoolExecutor(1, env=shared)
                running[pool.submit(_run_here, folder, runs[folder], os.getpid())] = folder, pool
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                folder, pool = running.pop(future)
                if (error := future.exception()) is None:
                    idle.append(pool)
                    yield folder, future.result()
                else:
                    pool.shutdown()
                    has_died = isinstance(error, loky.BrokenProcessPool)
                    yield folder, "its process died" if has_died else _why(error)
    finally:
        for pool in idle:
            pool.shutdown()
        for _, pool in running.values():
            pool.shutdown(kill_workers=True)


def _run_away(job: bytes, files: dict[str, bytes], home: Any, attempt: int) -> str | None:
    """Every write goes home before the run goes on. Of the ledger, only what is new."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, sent_at = Path(scratch, "run"), 0.0
        if files:
            create_folder(folder, files)
        sent, is_known = files.get(LEDGER, b"").rfind(b"\n") + 1, bool(files)

        def send(path: Path) -> None:
            nonlocal sent, sent_at, is_known
            is_ledger = path.name == LEDGER
            if path.parent != folder or (is_ledger and time.monotonic() < sent_at + SEND_EVERY):
                return
            with (folder / LEDGER).open("a+b") as ledger:
                ledger.seek(sent)
                scores = ledger.read()
            whole = (
                ({} if is_ledger else {path.name: path.read_bytes()})
                if is_known
                else _files(folder)
            )
            home.put((attempt, whole, sent, scores))
            sent, sent_at, is_known = sent + len(scores), time.monotonic(), True

        token = after_write.set(send)
        try:
            _train(folder, *cloudpickle.loads(job))
        except (Exception, SystemExit) as error:
            return _why(error)
        finally:
            after_write.reset(token)
    return None


def _files(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.glob("*.*")}


def _receive(folder: Path, whole: dict[str, bytes], offset: int, scores: bytes) -> None:
    if not folder.exists():
        create_folder(folder, whole)
    with (folder / LEDGER).open("ab") as ledger:
        ledger.truncate(offset)
        ledger.write(scores)
    for name, content in whole.items():
        write_atomically(folder / name, content)


def on_cluster(runs: Mapping[Path, Settings], jobs: int | None, address: str) -> Outcomes:
    """A run whose worker dies goes on elsewhere, from the files that it sent home."""
    ray = cluster.join(address)
    from ray.util.queue import Queue
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    beside_us = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    home = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": beside_us})
    resources = ray.cluster_resources()
    remote = ray.remote(max_retries=0, num_gpus=int("GPU" in resources))(_run_away)
    most = jobs or max(int(resources.get("GPU") or resources.get("CPU", 1)), 1)
    waiting, attempts, running = list(runs)[::-1], list[Path](), dict[Any, int]()
    try:
        while waiting or running:
            while waiting and len(running) < most:
                attempts.append(folder := waiting.pop())
                try:
                    job = cloudpickle.dumps(_prepared(runs[folder]))
                except Exception as error:
                    yield folder, _why(error)
                    continue
                number = len(attempts) - 1
                running[remote.remote(job, _files(folder), home, number)] = number
            done = ray.wait(list(running), timeout=0.1)[0] if running else []
            for number, *message in home.get_nowait_batch(home.qsize()):
                if number in running.values():
                    _receive(attempts[number], *message)
            for call in done:
                folder = attempts[running.pop(call)]
                try:
                    yield folder, ray.get(call)
                except ray.exceptions.RayTaskError as error:
                    yield folder, _why(error.cause)
                except ray.exceptions.RayError as error:
                    if attempts.count(folder) <= cluster.RETRIES:
                        waiting.append(folder)
                    else:
                        yield folder, f"its worker died ({type(error).__name__})"
    finally:
        for call in running:
            ray.cancel(call, force=True)
        home.shutdown()
