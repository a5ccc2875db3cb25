"""From a log to the target that is sampled."""

from dataclasses import replace
from typing import Literal

import numpy as np
from jaxtyping import Float

from anabranch.errors import require
from anabranch.posterior.bits import Parents, reduction
from anabranch.posterior.chains import climb
from anabranch.posterior.target import Indices, Prior, Scores, Target
from anabranch.schemas.gates import EARLY, GATES, OPEN_PRESENT, SHUT_PRESENT, Gates
from anabranch.schemas.log import Log
from anabranch.schemas.steps import MODES, OneAtATime

Kind = Literal["auto", "gates", "steps"]
EDGE_PRIORS = {"gates": 0.2, "steps": 0.5, "presence": 0.005}
# The prior odds of each parent that a log follows only from habit.
HABIT = 0.05
# An event that often comes without a parent does not need it, however well it fits the delays.
# This is the greatest share of such cases, with times (more for each parent) and without.
MOST_LEAKED, MOST_LEAKED_UNTIMED = 0.23, 0.05
# Gates bend to any pace, so they must win by these nats: in all, and for each recorded event.
MARGINS = 30, 0.08
LEAST_GROUP, CHUNK = 20, 2048


class Requirements:
    """The score of the parents that an event needs.

    Probes follow those alone. Where there are probes, the rest of the log may follow habits too.
    """

    def __init__(self, log: Log) -> None:
        plain, self._habits = log.take(~log.is_probe), None
        numbers, sizes = np.unique(plain.groups, return_counts=True)
        groups = np.where(np.isin(plain.groups, numbers[sizes >= LEAST_GROUP]), plain.groups, -1)
        self._groups = [Gates(plain.take(groups == g)) for g in np.unique(groups)] or [Gates(plain)]
        self._probes = Gates(log.take(log.is_probe).as_presence()) if log.is_probe.any() else None
        self.cost = sum(group.cost for group in self._groups)
        if self._probes:
            self._habits, self.cost = self._followed(plain), 3 * self.cost

    def _followed(self, log: Log) -> Parents:
        """The parents that best explain the log alone, by greedy changes."""
        nodes, held = np.arange(len(log.events)), np.zeros(len(log.events), np.int64)
        moves = np.vstack([0 * nodes, (1 << nodes[:, None]) * (1 - np.eye(len(nodes), dtype=int))])
        for _ in range(6):
            sets = held ^ moves
            scores = self._in_log(np.resize(nodes, sets.size), sets.ravel())[:, 0]
            scores = scores.reshape(sets.shape) + np.bitwise_count(sets) * np.log(HABIT)
            held = sets[scores.argmax(axis=0), nodes]
        return held

    def _in_log(self, nodes: Indices, parents: Indices) -> Float[np.ndarray, "n 2"]:
        counts = [group.counts(nodes, parents) for group in self._groups]
        total = np.sum([g.by_gate(c) for g, c in zip(self._groups, counts, strict=True)], axis=0)
        kinds = OPEN_PRESENT, SHUT_PRESENT, EARLY
        opened, leaked, early = (sum(c[..., kind] for c in counts) for kind in kinds)
        is_timed = self._groups[0].is_timed
        most = (
            MOST_LEAKED + 0.07 * np.bitwise_count(parents)[:, None]
            if is_timed
            else MOST_LEAKED_UNTIMED
        )
        return total - 20 * np.maximum(leaked + early - most * (opened + leaked), 0)

    def _explanations(self, nodes: Indices, parents: Indices) -> Float[np.ndarray, "ways n 2"]:
        """By the needed parents alone and, given probes, with habits; each under both gates."""
        ways = self._in_log(nodes, parents)[None] + GATES
        if self._probes is None or self._habits is None:
            return ways
        extra = (self._habits[nodes] & ~parents)[:, None]
        habitual = self._in_log(nodes, parents | extra[:, 0])[:, :1] + GATES
        habitual = np.where(extra, habitual + np.bitwise_count(extra) * np.log(HABIT), -np.inf)
        return np.stack([ways[0], habitual]) + self._probes.by_gate(
            self._probes.counts(nodes, parents)
        )

    def __call__(self, nodes: Indices, parents: Indices) -> Scores:
        parts = [slice(i, i + CHUNK) for i in range(0, len(nodes), CHUNK)]
        ways = (self._explanations(nodes[part], parents[part]) for part in parts)
        return np.concatenate([np.logaddexp.reduce(logs, axis=(0, 2)) for logs in ways])

    def any_chance(self, parents: Parents) -> Float[np.ndarray, " events"]:
        """For each event, the chance that any one of these parents is enough."""
        logs = np.logaddexp.reduce(self._explanations(np.arange(len(parents)), parents), axis=0)
        return np.exp(logs[:, 1] - np.logaddexp(*logs.T)) * (np.bitwise_count(parents) > 1)

    def habits(self, parents: Parents) -> Parents:
        """The parents that the log follows, although probes found no need for them."""
        if self._habits is None:
            return 0 * parents
        alone, habitual = self._explanations(np.arange(len(parents)), parents).max(axis=2)
        return np.where(habitual > alone, self._habits & ~parents, 0)


def plain_rule(log: Log) -> Parents:
    """An edge where one event is first in nine episodes of ten; or is there if the other is."""
    if log.detail != "presence":
        return reduction(log.usually_earlier(0.9))
    return reduction((~log.present).T.astype(np.float32) @ log.present == 0)


def target_for(log: Log, kind: Kind, **prior: object) -> Target:
    options: dict = {"edge_prior": EDGE_PRIORS["presence" if log.detail == "presence" else kind]}
    whole = OneAtATime(log) if kind == "steps" else None
    return Target(log.events, Requirements(log), Prior.of(**options | prior), True, whole)


def quick_fit(target: Target, log: Log) -> Parents:
    starts = np.stack([0 * target.required, plain_rule(log)] * 2)
    graphs = climb(target, starts, np.random.default_rng(0), hottest=0.3)
    return graphs[target.log_scores(graphs).argmax()]


def choose_kind(log: Log, kind: Kind) -> Kind:
    """With times, the likelihood whose best graph explains them better."""
    require(kind in ("auto", "gates", "steps"), "the likelihood is auto, gates or steps")
    is_sequence = log.detail != "presence" and not log.is_probe.any()
    require(is_sequence or kind != "steps", "the likelihood steps needs an order, and no probes")
    if kind != "auto":
        return kind
    # Which events are absent is news that only gates read.
    if not is_sequence or log.present.mean() <= 0.8:
        return "gates"
    if log.detail == "order":
        return "steps"
    log = log.take(slice(None, None, len(log) // 200 + 1))
    log = replace(log, groups=0 * log.groups)
    gates, steps = target_for(log, "gates"), target_for(log, "steps")
    ordered = np.sort(log.times, axis=1)
    places = np.where(log.present, log.ranks() - 1, 0).astype(int)
    previous = np.take_along_axis(np.pad(ordered, ((0, 0), (1, 0))), places, axis=1)
    # One actor's times are an order, and each step's own duration.
    durations = target_for(replace(log, times=log.times - previous), "gates")
    by_gates, by_steps = (t.log_scores(quick_fit(t, log)[None])[0] for t in (gates, steps))
    by_steps += durations.log_scores(durations.required[None])[0]
    # Both of those paid for each absent event.
    by_steps -= np.log(MODES[1, 0]) * (~log.present).sum()
    return "gates" if by_gates - by_steps > MARGINS[0] + MARGINS[1] * log.present.sum() else "steps"
