"""Ways to choose the next event."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from anabranch.schemas.acting.actor import STOP, Plan


def seek(counts: Mapping[str, int], rng: np.random.Generator) -> Plan:
    """Pursues the events that have been seen least, with spells of wandering between."""

    def plan(achieved: set[str], failed: Counter[str]) -> str | None:
        left = [name for name in counts if name not in achieved]
        if not left or rng.random() < 0.15:
            return None
        weights = np.array(
            [1 / (1 + counts[name]) ** 2 / 100 ** min(failed[name], 8) for name in left]
        )
        return left[rng.choice(len(left), p=weights / weights.sum())]

    return plan


def probe(goals: Sequence[str]) -> Plan:
    """Pursues each goal in turn, twice at most, and then stops."""

    def plan(achieved: set[str], failed: Counter[str]) -> str:
        return next((name for name in goals if name not in achieved and failed[name] < 2), STOP)

    return plan
