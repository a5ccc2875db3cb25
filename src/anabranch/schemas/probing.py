"""Phase 2: which event to withhold, and which to try without it."""

from typing import Literal

import numpy as np

from anabranch.errors import require
from anabranch.schemas.schema import Schema

Design = Literal["adaptive", "each", "pairs", "none"]
Probe = tuple[str, list[str]]


def probes(schema: Schema, design: Design = "adaptive") -> list[Probe]:
    """Each is an event to withhold, and the events to try in order.

    `pairs` is the paper's: one for each ordered pair. `each` leaves out each event and tries all
    the others. `adaptive` gives those of `each` that could change the schema, the least sure first.
    """
    require(
        design in ("adaptive", "each", "pairs", "none"), "probes is adaptive, each, pairs or none"
    )
    chances, names = schema.ancestor_probability, schema.events
    order = np.argsort(chances.sum(axis=0), kind="stable").tolist()
    if design == "pairs":
        return [
            (names[i], [names[k] for k in order if k != i and (k == j or chances[k, j] > 0.5)])
            for i in order
            for j in order
            if i != j
        ]
    each = [(names[i], [names[k] for k in order if k != i]) for i in range(len(names))]
    if design != "adaptive":
        return each if design == "each" else []
    done = schema.log.take(schema.log.is_probe)
    tested = (~done.present & ~done.tried).T.astype(float) @ done.tried
    # An order that no probe has tested may be a habit, however sure the log is of it.
    doubt = (chances * (1 - chances) + chances / (1 + tested) ** 2).sum(axis=1)
    return [each[i] for i in np.argsort(-doubt, kind="stable") if doubt[i] > 0.01]
