"""How well a graph predicts episodes, and what no such graph can explain."""

from typing import Any

import numpy as np
from jaxtyping import Bool

from anabranch.posterior.bits import Parents, as_matrix
from anabranch.schemas.gates import GATES, Gates
from anabranch.schemas.likelihood import Kind, plain_rule, quick_fit, target_for
from anabranch.schemas.log import Log, pooled
from anabranch.schemas.steps import OneAtATime

Flags = Bool[np.ndarray, " events"]
MOST_EPISODES = 2000


def is_open(parents: Parents, is_any: Flags, done: np.ndarray) -> Bool[np.ndarray, "*n events"]:
    """Which gates the events that are done have opened."""
    held = done @ as_matrix(parents).astype(np.float32)
    return held >= np.where(is_any, 1, np.bitwise_count(parents))


def predictions(parents: Parents, is_any: Flags, kind: Kind, seen: Log, new: Log) -> dict[str, Any]:
    """Log-densities are for each new episode, given those seen."""
    graphs = np.stack([parents, 0 * parents, plain_rule(seen)])
    both, nodes = pooled([seen, new]), np.resize(np.arange(len(parents)), graphs.size)
    if kind == "steps":
        after, before = (OneAtATime(log).log_likelihood(graphs) for log in (both, seen))
    else:
        known = Gates(seen)
        after, before = (
            np.logaddexp(*(g.by_gate(g.counts(nodes, graphs.ravel())) + GATES).T)
            .reshape(3, -1)
            .sum(1)
            for g in (Gates(both, like=known), known)
        )
    names = "log_density", "log_density_without_edges", "log_density_of_plain_rule"
    found = dict(zip(names, ((after - before) / len(new)).tolist(), strict=True))
    if new.detail == "presence":
        fit = is_open(parents, is_any, new.present)[new.present]
        return {"episodes": len(new), "fit": float(fit.mean())} | found
    ranks, usual = new.ranks(), np.ma.masked_invalid(seen.ranks()).mean(axis=0).filled(np.inf)
    fits, hits = [], []
    for rank in range(1, len(parents) + 1):
        done, coming = ranks < rank, ranks == rank
        ready = is_open(parents, is_any, done) & ~done
        fits.append(ready[coming])
        guess = np.where(ready, usual, 2 * len(parents) + ~ready * done).argmin(axis=1)
        hits.append(coming[np.arange(len(guess)), guess][coming.any(axis=1)])
    fit, accuracy = (float(np.concatenate(x).mean()) for x in (fits, hits))
    return {"episodes": len(new), "fit": fit, "next_event_accuracy": accuracy} | found


def held_out(log: Log, kind: Kind) -> dict[str, Any]:
    """A graph is fitted again without a fifth of the episodes, and judged on them."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~log.is_probe))[:MOST_EPISODES]
    seen, new = log.take(rows[len(rows) // 5 :]), log.take(rows[: len(rows) // 5])
    if not new.present.any():
        return {}
    target: Any = target_for(seen, kind)
    parents = quick_fit(target, seen)
    is_any = (target.score.any_chance(parents) > 0.5) & (kind != "steps")
    return predictions(parents, is_any, kind, seen, new)


def unexplained(log: Log, parents: Parents, is_any: Flags) -> list[str]:
    """Loops, exclusive choices, and events that often ignore their gate."""
    log = log.take(~log.is_probe)
    names, present, counts = log.events, log.present, log.present.sum(axis=0)
    loops = [
        repr(name)
        for name in np.compress(log.repeats > np.maximum(0.15 * counts, 1), names).tolist()
    ]
    found = [
        f"The log has loops, which a schema cannot hold: {', '.join(loops)} come again."
    ] * bool(loops)
    opened = is_open(parents, is_any, present).astype(np.float32)
    # Among episodes where both could happen: how often the row did, and how often both did.
    could, did = opened.T @ opened, (opened * present).T @ opened
    together, expected = present.T.astype(np.float32) @ present, did * did.T / could.clip(1)
    is_choice = (together <= 0.05 * expected) & (
        (expected >= 4) | ((did + did.T == could) & (expected > 1.2))
    )
    found += [
        f"{names[i]!r} and {names[j]!r} exclude each other, a choice that a schema cannot hold."
        for i, j in np.argwhere(np.triu(is_choice, 1))
    ]
    for j, name in enumerate(names):
        rows = present[:, j]
        ready = is_open(parents, is_any, log.times[rows] <= log.times[rows, j, None])[:, j]
        if (~ready).sum() > max(0.3 * counts[j], 2):
            found.append(
                f"{name!r} comes without its prerequisites {1 - ready.mean():.0%} of the time."
            )
    return found
