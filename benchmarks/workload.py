"""The work that every library is timed on. It needs only NumPy."""

import json
import resource
import sys
import time

import numpy as np

WIDTH, DEPTH, RATE, LOG_Z_RATE, LAMBDA = 256, 2, 1e-3, 0.1, 0.9
GRIDS = {"grid20": 20, "grid32": 32}  # sparse, in 4 dimensions
DIMS = 4
LETTERS, LENGTH = 4, 8
ISING_SIZE, COUPLING = 9, 0.2
NODES = 10

_rng = np.random.default_rng(0)
LETTER_SCORES = _rng.normal(size=(LENGTH, LETTERS)).astype("float32")
EDGE_SCORES = _rng.normal(size=(NODES, NODES)).astype("float32")


def measure(advance):
    """Runs the job named on the command line. `advance(n)` trains, and gives the mean length."""
    job = json.loads(sys.argv[1])
    step = advance(**job["work"])
    step(job["warm_up"])
    start = time.perf_counter()
    length = step(job["steps"])
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({"ms": 1e3 * seconds / job["steps"], "length": length, "peak_mb": peak}))
