import gc
import json
import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from anabranch.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


if hasattr(os, "sched_setaffinity") and (worker := os.environ.get("PYTEST_XDIST_WORKER")):
    # A core each, or the thread pools of JAX and PyTorch spin against each other.
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(worker[2:]) % len(cores)]})
# Compiling takes most of the time, and the tests' programs are small.
# XLA aborts on a flag that it does not know.
if jax.__version__.startswith("0.10."):
    flags = "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false"
    os.environ.setdefault("XLA_FLAGS", flags)
gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def shared_compilation(tmp_path_factory):
    shared = tmp_path_factory.getbasetemp()
    shared = shared.parent if "PYTEST_XDIST_WORKER" in os.environ else shared
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR") or str(shared / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture
def data():
    if "ANABRANCH_DATA" not in os.environ:
        pytest.skip("ANABRANCH_DATA is not set")
    return Path(os.environ["ANABRANCH_DATA"]).resolve()


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command in a scratch folder. Gives its JSON or, with `fails`, its message."""
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        capsys.readouterr()
        if fails:
            with pytest.raises(SystemExit) as exit:
                main([*line.split(), "--json"])
            assert exit.value.code == 2
            printed = capsys.readouterr()
            assert printed.out == ""
            return printed.err
        main([*line.split(), "--json"])
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run
