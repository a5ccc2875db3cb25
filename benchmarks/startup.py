"""Start-up time, and the memory of a large search: python benchmarks/startup.py [memory]"""

import os
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np

FIRST_STEP = """
import os, anabranch.cli as cli, anabranch.training.loop as loop
loop.Loop.note = lambda *_: os._exit(0)
cli.main()
"""


def seconds(*arguments, **options):
    start = time.monotonic()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL, **options)
    return time.monotonic() - start


def memory():
    import anabranch as ab

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024

    search = ab.Search(ab.envs.Hypergrid(4, 32), workers=1024)
    search.run(1024)
    before, start = peak(), time.monotonic()
    search.exhaust()
    held = sum(array.nbytes for array in search.dag) >> 20
    print(f"{search.nodes:,} nodes in {time.monotonic() - start:.0f} s: arrays of {held} MB,")
    print(f"a peak of {peak()} MB, of which {before} MB before the search grew")


if __name__ == "__main__":
    print(f"--help: {np.median([seconds('-m', 'anabranch', '--help') for _ in range(9)]):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        env = {k: v for k, v in os.environ.items() if "JAX" not in k} | {"XDG_CACHE_HOME": folder}
        for task in ("hypergrid", "ising"):
            runs = [seconds("-c", FIRST_STEP, "train", task, cwd=folder, env=env) for _ in range(3)]
            print(f"{task}, to the first step of three runs:", np.round(runs, 1), "s")
    if sys.argv[1:]:
        memory()
