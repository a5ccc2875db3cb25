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
ACIDS, PEPTIDE = 20, 60  # of any length up to this
ISING_SIZE, COUPLING = 9, 0.2
NODES = 10

_rng = np.random.default_rng(0)
LETTER_SCORES = _rng.normal(size=(LENGTH, LETTERS)).astype("float32")
EDGE_SCORES = _rng.normal(size=(NODES, NODES)).astype("float32")


def peptide_score(is_letter, is_first_acid):
    """Favours about half the greatest length."""
    length = is_letter.sum(axis=-1)
    return is_first_acid.sum(axis=-1) * 0.5 - 3 * length - 0.05 * (length - 30) ** 2


def serve(build):
    """Trains for as many steps as each line of input says, and answers with the time."""
    advance = build(**json.loads(sys.argv[1]))
    for line in sys.stdin:
        start = time.perf_counter()
        length = advance(int(line))
        ms = 1e3 * (time.perf_counter() - start) / int(line)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps({"ms": ms, "length": length, "peak_mb": peak}), flush=True)
