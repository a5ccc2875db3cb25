"""The likelihood of events that run side by side, each some time after its gate opens.

An AND gate opens with the last parent, an OR gate with the first. An event seldom happens behind
a shut gate. Its delay after the opening follows a gamma law, with outliers. All of this depends
on the data through a few counts, so every parameter is summed out.
"""

import numpy as np
from jaxtyping import Float
from scipy.special import betaln, gammainc

from anabranch.posterior.bits import kernel, lowest, size
from anabranch.posterior.target import Indices
from anabranch.schemas.log import Log

GATES = np.log([0.8, 0.2])  # AND, OR
# Delays fall in bins of a quarter octave, read off the bits of a float. 1 is a typical time.
PER_OCTAVE, LEAST, OCTAVES = 4, -11, 16
BINS = PER_OCTAVE * OCTAVES
FIRST_BIN = (127 + LEAST) * PER_OCTAVE
EDGES = ((FIRST_BIN + np.arange(BINS + 1, dtype=np.int32)) << 21).view(np.float32).astype(float)
EDGES[0] = 0
# After the bins: episodes by whether the parents and the event happened; those in which it came
# too early; and the log-density of the times that no parent explains.
OPEN_PRESENT, OPEN_ABSENT, SHUT_PRESENT, SHUT_ABSENT, EARLY, UNEXPLAINED = range(BINS, BINS + 6)
Counts = Float[np.ndarray, "n 2 bins+6"]
OUTLIERS = 0.03
# In nats, so that one untied episode does not order many tied ones.
TIE = 0.1
# How often an event happens without its parents, relative to with them. At 1, parents that seem
# absent were only missed by the log; without times, that could not be told from no edge.
LEAKS = np.array([1e-6, 0.003, 0.02, 0.1, 0.4, 1])
LEAK_CHANCES = np.array([0.5, 0.1, 0.05, 0.05, 0.1, 0.2])


def _laws() -> Float[np.ndarray, "bins laws"]:
    """Log-densities in each bin, for a grid of shapes and means."""
    columns = []
    for shape, step in ((0.5, 0.5), (1, 0.33), (2, 0.33), (5, 0.25), (15, 0.2), (80, 0.125)):
        means = 2 ** np.arange(LEAST + 3, LEAST + OCTAVES - 2, step)
        columns.append(np.diff(gammainc(shape, shape * EDGES[:, None] / means), axis=0))
    broad = np.diff(EDGES / (EDGES + 0.5))[:, None]
    return np.log(
        ((1 - OUTLIERS) * np.hstack(columns) + OUTLIERS * broad) / np.diff(EDGES)[:, None]
    )


LAWS = _laws()


def _rare(hits: np.ndarray, misses: np.ndarray) -> np.ndarray:
    """A rate that is either about zero or anything."""
    either = [betaln(a + hits, b + misses) - betaln(a, b) for a, b in ((0.02, 20), (0.5, 3))]
    return np.logaddexp(*either) - np.log(2)


def _log_mean_exp(logs: np.ndarray) -> np.ndarray:
    top = logs.max(axis=-1)
    return top + np.log(np.exp((logs - top[..., None]).astype(np.float32)).mean(axis=-1))


class Gates:
    """With a log of presence only, the times drop out. In a probe, only what was tried counts."""

    def __init__(self, log: Log, like: "Gates | None" = None) -> None:
        """`like` lends its scale of time, so that the two scores can be compared."""
        self.is_timed = log.detail != "presence"
        times = log.ranks() if log.detail == "order" else log.times
        times = times if self.is_timed else np.where(log.present, 1.0, np.inf)
        self.unit: float = (
            like.unit if like else float(np.median(times[log.present & (times > 0)].tolist() or 1))
        )
        counted = np.where(log.is_probe[:, None], log.tried, True)
        rows = np.hstack([times / self.unit, counted])
        self._weights: np.ndarray = np.ones(len(rows))
        if log.detail != "times":
            rows, self._weights = np.unique(rows, axis=0, return_counts=True)
        times, counted = np.split(rows, 2, axis=1)
        self._times = np.ascontiguousarray(times.T)
        self._weights = np.ascontiguousarray(counted.T * self._weights, np.float32)
        self._alone = np.zeros(self._times.shape, np.float32)
        self.cost = 5000.0 + 12 * len(rows)
        if self.is_timed:
            nodes = np.arange(len(log.events))
            fits = self.counts(nodes, 0 * nodes)[:, 0, :BINS] @ LAWS
            self.laws: np.ndarray = like.laws if like else LAWS.T[fits.argmax(axis=1)]
            bins = (np.searchsorted(EDGES, self._times, "right") - 1).clip(0, BINS - 1)
            self._alone[:] = np.take_along_axis(self.laws, bins, axis=1)

    def counts(self, nodes: Indices, parents: Indices) -> Counts:
        return _count(self._times, self._weights, self._alone, self.is_timed, nodes, parents)

    def by_gate(self, counts: Counts) -> Float[np.ndarray, "n 2"]:
        """The log-likelihood under each kind of gate."""
        opened, waited, leaked, held, early, unexplained = np.moveaxis(counts[..., BINS:], -1, 0)
        total = betaln(0.7 + opened, 0.7 + waited) - betaln(0.7, 0.7)
        kinds = slice(None if self.is_timed else 3)
        rates = ((opened + 0.7) / (opened + waited + 1.4))[..., None] * LEAKS[kinds]
        logs = leaked[..., None] * np.log(rates) + held[..., None] * np.log1p(-rates)
        total += _log_mean_exp(logs + np.log(LEAK_CHANCES[kinds] / LEAK_CHANCES[kinds].mean()))
        if self.is_timed:
            delays = counts[..., :BINS]
            total += _rare(early, delays.sum(axis=-1)) + _log_mean_exp(delays @ LAWS)
            total += unexplained - (opened + leaked) * np.log(self.unit)
        return total


@kernel
def _count(
    times: Float[np.ndarray, "events episodes"],
    weights: Float[np.ndarray, "events episodes"],
    alone: Float[np.ndarray, "events episodes"],
    is_timed: bool,
    nodes: Indices,
    parents: Indices,
) -> Counts:
    counts, episodes = np.zeros((len(nodes), 2, BINS + 6)), times.shape[1]
    opening, seen, delay = np.empty(episodes), np.empty(episodes, np.int64), np.empty(1, np.float32)
    bits = delay.view(np.int32)
    for s, node in enumerate(nodes):
        own, is_single = times[node], size(parents[s]) < 2
        for gate in range(1 if is_single else 2):
            opening[:], seen[:], rest = np.inf if gate else 0, 0, parents[s]
            while rest:
                other, rest = times[lowest(rest)], rest & (rest - 1)
                for e in range(episodes):
                    # A parent that the log missed does not delay the gate.
                    last = max(opening[e], other[e] if other[e] < np.inf else 0)
                    opening[e] = min(opening[e], other[e]) if gate else last
                    seen[e] += other[e] < np.inf
            total, needed = counts[s, gate], 1 if gate else size(parents[s])
            for e in range(episodes):
                weight = weights[node, e]
                total[OPEN_PRESENT + 2 * (seen[e] < needed) + (own[e] == np.inf)] += weight
                if is_timed and own[e] < np.inf:
                    delay[0], has_gate = own[e] - opening[e], seen[e] > 0
                    # A tie with a parent is no evidence of an order.
                    if not parents[s] or (has_gate and delay[0] > 0):
                        total[min(max((bits[0] >> 21) - FIRST_BIN, 0), BINS - 1)] += weight
                    else:
                        total[EARLY] += weight * (has_gate and delay[0] < 0)
                        total[UNEXPLAINED] += weight * alone[node, e]
                        total[UNEXPLAINED] -= weight * TIE * (has_gate and delay[0] == 0)
        if is_single:
            counts[s, 1] = counts[s, 0]
    return counts
