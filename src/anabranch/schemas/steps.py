"""The likelihood of one step at a time: each step is a choice among those that are ready."""

import numpy as np
from jaxtyping import Int

from anabranch.posterior.bits import Graphs, Parents, as_masks, close, kernel, lowest, size
from anabranch.posterior.target import Scores
from anabranch.schemas.log import Log

# How much likelier it is to go on with what the last step made ready.
MOMENTUM = 3.0
# A log is clean or has slips. For each: the rate of skipped or misplaced steps, the log-prior,
# and the cost of each step that serves a second later step, which few do. Slips let more graphs
# fit, so they come with a firmer prior.
MODES = np.array([[1e-6, 0.0, 2.0], [0.1, -10.0, 5.0]])


class OneAtATime:
    """A sequence is explained by the few steps that are out of place, and choices for the rest.

    Steps that an episode skips are not waited for.
    """

    def __init__(self, log: Log) -> None:
        ranks, self._counts = np.unique(log.ranks(), axis=0, return_counts=True)
        self._orders, self._present = ranks.argsort(axis=1), as_masks((ranks < np.inf).T)
        # The order says nothing of steps that seldom share an episode, so they get no edge.
        together = log.present.T.astype(np.float32) @ log.present
        self._strangers = as_masks(together < 0.4 * together.diagonal())

    def __call__(self, graphs: Graphs) -> Scores:
        strange = np.bitwise_count(graphs & self._strangers).sum(axis=1)
        return self._scores(graphs, MODES) - 100.0 * strange

    def log_likelihood(self, graphs: Graphs) -> Scores:
        return self._scores(graphs, MODES * [1, 1, 0])

    def _scores(self, graphs: Graphs, modes: np.ndarray) -> Scores:
        return _scores(graphs, self._orders, self._present, self._counts, modes)


@kernel
def _in_place(
    order: Int[np.ndarray, " events"], present: int, ancestors: Parents, clashes: Parents
) -> int:
    """Takes out the step with the most clashes of order, until none is left."""
    left, involved = present, 0
    clashes[:] = 0
    for i in range(size(present)):
        step = order[i]
        left ^= 1 << step
        late = ancestors[step] & left
        clashes[step] |= late
        while late:
            clashes[lowest(late)] |= 1 << step
            involved, late = involved | late | 1 << step, late & (late - 1)
    while involved:
        worst, most = 0, 0
        # Going by place in the episode settles a tie without regard to the events' names.
        for i in range(len(order)):
            count = size(clashes[order[i]] & involved) * (involved >> order[i] & 1)
            worst, most = (order[i], count) if count > most else (worst, most)
        if not most:
            break
        present, involved = present ^ 1 << worst, involved ^ 1 << worst
    return present


@kernel
def _scores(
    graphs: Graphs,
    orders: Int[np.ndarray, "variants events"],
    present: Int[np.ndarray, " variants"],
    counts: Int[np.ndarray, " variants"],
    modes: np.ndarray,
) -> Scores:
    scores, events = np.zeros(len(graphs)), graphs.shape[1]
    ancestors, later, spare = np.empty((3, events), np.int64)
    for g, parents in enumerate(graphs):
        close(parents, False, ancestors)
        later[:], served, forks, slipped, steps = 0, 0, 0, 0, 0
        for node in range(events):
            forks += size(parents[node] & served)
            served, rest = served | parents[node], ancestors[node]
            while rest:
                later[lowest(rest)] |= 1 << node
                rest &= rest - 1
        for v in range(len(orders)):
            order, length = orders[v], size(present[v])
            kept, blocked, chance = _in_place(order, present[v], ancestors, spare), 0, 1.0
            # Backwards, the steps that wait for one still to come only grow.
            left, ready_next, following = 0, 0, -1
            for i in range(length - 1, -1, -1):
                step = order[i]
                if kept >> step & 1:
                    freed = ready_next & later[step]
                    if following >= 0:
                        own = MOMENTUM if freed >> following & 1 else 1.0
                        chance *= own / (size(ready_next) + (MOMENTUM - 1) * size(freed))
                    left, blocked = left | 1 << step, blocked | later[step]
                    ready_next, following = left & ~blocked, step
            out = length - size(kept)
            chance /= max(size(ready_next), 1) * float(length) ** out
            scores[g] += counts[v] * np.log(chance)
            slipped, steps = slipped + counts[v] * (events - size(kept)), steps + counts[v] * events
        total = -np.inf
        for k in range(len(modes)):
            rate, log_prior, fork = modes[k]
            own = slipped * np.log(rate) + (steps - slipped) * np.log1p(-rate)
            total = np.logaddexp(total, log_prior - fork * forks + own)
        scores[g] += total
    return scores
