"""Making a small budget of reward calls last, by replaying what is known in the meantime."""

import numpy as np

from anabranch.graphs.scorer import Scorer
from anabranch.sampling.trajectories import Trajectories

# The budget opens evenly over this many steps, after the first few calls.
STEPS, FIRST_CALLS = 512, 32


def allow(scorer: Scorer, step: int) -> None:
    assert scorer.budget is not None
    scorer.allowance = min(scorer.budget, FIRST_CALLS + scorer.budget * step // STEPS)


def hold_back(scorer: Scorer, step: int, batch: Trajectories) -> Trajectories:
    """Repeats replayed trajectories in place of those that cannot be paid for yet."""
    allow(scorer, step)
    lanes = len(batch.length)
    if step >= STEPS or scorer.affordable(lanes) == lanes:
        return batch
    batch = Trajectories(*map(np.asarray, batch))
    is_new = ~scorer.was_read(batch.ends, scorer.used)
    kept = ~is_new | (np.cumsum(is_new) <= scorer.affordable(lanes))
    rows = np.resize(np.flatnonzero(kept), lanes)
    return Trajectories(*(field[rows] for field in batch))
