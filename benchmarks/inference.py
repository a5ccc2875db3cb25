"""`infer --method gflownet` beside its rivals: python benchmarks/inference.py [SECONDS] [MODEL...]

Prints a row for each model. A cell is the error in log Z / the mean error of a marginal.
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
from scipy.special import entr, logsumexp, softmax
from wide_models import WIDE

import anabranch as ab
from anabranch.inference.annealing import Annealing
from anabranch.inference.elimination import log_rewards
from anabranch.inference.particles import sweep, touching, weighted_counts
from anabranch.inference.policy import zero_weights
from anabranch.inference.sampled import best_guide, run
from anabranch.inference.tally import Tally, estimate


def cases():
    for name, build in WIDE.items():
        yield name, lambda build=build: (*build(0), {})
    for path in sorted(Path(os.environ["ANABRANCH_DATA"]).glob("*/*.exact.json")):
        exact, stem = json.loads(path.read_text()), str(path).removesuffix(".exact.json")
        if path.parent.name == "uai":
            case = (
                f"{stem}.uai",
                exact["ln_Z"],
                exact["marginals"],
                {"evidence": f"{stem}.uai.evid"},
            )
            yield Path(stem).name, lambda case=case: case
        elif path.parent.name == "bif":
            for key, e in exact.items():
                case = f"{stem}.bif", e["ln_Z"], e["marginals"], {"given": e["evidence"]}
                yield f"{Path(stem).name}:{key}", lambda case=case: case


def untrained(sizes, factors, seconds, rng):
    deadline, tally = time.monotonic() + seconds, Tally(sum(sizes))
    guide = best_guide(sizes, factors, rng)
    while time.monotonic() < deadline:
        tally.add(*weighted_counts(np.array(sizes), *run(guide, zero_weights(), rng)))
    return finished(tally, sizes)


def annealed(sizes, factors, seconds, rng):
    """About 1,000 chains; each goes on at full strength for a fifth of its time, for marginals."""
    deadline, tally = time.monotonic() + seconds, Tally(sum(sizes))
    annealing, tables = Annealing(sizes, factors), touching(sizes, factors)
    start = time.monotonic()
    annealing.run(64, 50, rng)
    sweeps = int(0.8 * seconds / 16 / (time.monotonic() - start) * 50) + 4
    while time.monotonic() < deadline:
        values, log_weights = annealing.run(64, sweeps, rng)
        shares = 0
        for _ in range(sweeps // 4):
            sweep(tables, values, 1.0, rng)
            log_total, counts = weighted_counts(np.array(sizes), values, log_weights)
            shares += counts / (sweeps // 4)
        tally.add(log_total - np.log(64), shares)
    return finished(tally, sizes)


def finished(tally, sizes):
    found = estimate(tally)
    return found and (found.log_z, np.split(found.chances, np.cumsum(sizes)[:-1]))


def propagated(sizes, factors, seconds, rng):
    """Damped loopy belief propagation, and the Bethe estimate of log Z."""
    deadline, starts = time.monotonic() + seconds, np.cumsum([0, *sizes])
    log_z = log_rewards([f for f in factors if not f.scope], np.zeros((0, 1)))[0]
    alike = {}
    for scope, table in factors:
        if scope:
            alike.setdefault(table.shape, []).append((scope, np.maximum(table, -1e4)))
    groups = []
    for shape, members in alike.items():
        scopes, tables = map(np.array, zip(*members, strict=True))
        places = [starts[scopes[:, [a]]] + np.arange(n) for a, n in enumerate(shape)]
        groups.append((tables, places, [np.zeros(p.shape) for p in places]))
    change = np.inf
    while change > 1e-8 and time.monotonic() < deadline:
        beliefs, degrees, bethe, change = np.zeros(starts[-1]), np.zeros(starts[-1]), log_z, 0
        for _, places, messages in groups:
            for place, message in zip(places, messages, strict=True):
                np.add.at(beliefs, place, message)
                np.add.at(degrees, place, 1)
        for tables, places, messages in groups:
            axes = range(1, tables.ndim)
            others = [tuple(b for b in axes if b != a) for a in axes]
            inward = [beliefs[p] - m for p, m in zip(places, messages, strict=True)]
            joint = tables + sum(map(np.expand_dims, inward, others))
            chances = softmax(joint, axis=tuple(axes))
            bethe += (chances * tables + entr(chances)).sum()
            for message, came, rest in zip(messages, inward, others, strict=True):
                new = logsumexp(joint, axis=rest) - came
                step = np.maximum(new - new.max(axis=1, keepdims=True), -1e3) - message
                change = max(change, np.abs(step).max())
                message += step / 2
    marginals = [softmax(belief) for belief in np.split(beliefs, starts[1:-1])]
    return bethe - (degrees - 1) @ entr(np.concatenate(marginals)), marginals


def errors(log_z, marginals, true_log_z, truth):
    """Of log Z, and the mean and the greatest over variables of the worst value."""
    if isinstance(truth, dict):
        gaps = [max(abs(marginals[v][k] - p) for k, p in row.items()) for v, row in truth.items()]
    else:
        pairs = zip(marginals.values(), truth, strict=True)
        gaps = [np.abs(np.subtract(list(found.values()), row)).max() for found, row in pairs]
    return abs(log_z - true_log_z), np.mean(gaps), np.max(gaps)


if __name__ == "__main__":
    seconds, rng = float(sys.argv[1]) if sys.argv[1:] else 60.0, np.random.default_rng(0)
    ab.infer(WIDE["potts"](0, n=12)[0], method="gflownet", steps=8)  # Numba compiles once.
    print("| Model | Seconds | Reliable | Worst marginal | Trained | Untrained | AIS | LBP |")
    for name, build in cases():
        if sys.argv[2:] and name not in sys.argv[2:]:
            continue
        model, *truth, options = build()
        start = time.monotonic()
        answer = ab.infer(model, method="gflownet", seconds=seconds, **options)
        spent, own = time.monotonic() - start, errors(answer.log_z, answer.marginals, *truth)
        cells = [name, f"{spent:.0f}", str(answer.reliable), f"{own[2]:.4f}"]
        cells.append("{:.4f} / {:.4f}".format(*own))
        for rival in (untrained, annealed, propagated):
            # Rivals get the same model, after its zeros have been propagated.
            found = rival(answer._sizes, answer._factors, spent, rng)
            gaps = found and errors(found[0], answer._by_name(found[1]), *truth)
            cells.append("{:.4f} / {:.4f}".format(*gaps) if gaps else "no assignment")
        print("|", " | ".join(cells), "|", flush=True)
