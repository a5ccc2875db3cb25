"""Objects that a sampler or a search drew."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from anabranch.arrays import States
from anabranch.formats.tables import write_table
from anabranch.formats.text import as_text
from anabranch.graphs.scorer import Scorer


class Samples:
    def __init__(self, states: States, scorer: Scorer) -> None:
        self.states, self._scorer = states, scorer
        scorer.graph.pin(states)

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, index: Any) -> Any:
        return self.objects[index]

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self._scorer.graph.readable(self.states[:3])))
        return f"<{len(self)} samples: {shown}{', ...' * (len(self) > 3)}>"

    @cached_property
    def objects(self) -> list[Any]:
        return self._scorer.graph.readable(self.states)

    @cached_property
    def log_rewards(self) -> Float[np.ndarray, " n"]:
        """Without any temperature. Reading them calls a Python reward on the new objects."""
        return self._scorer.inspect(self.states, tempered=False)

    def rows(self, score: bool = True) -> list[dict[str, Any]]:
        log_rewards = self.log_rewards.tolist() if score else [None] * len(self)
        pairs = zip(self.objects, log_rewards, strict=True)
        return [{"object": as_text(obj), "log_reward": value} for obj, value in pairs]

    def to_csv(self, path: str | Path, score: bool = True) -> None:
        write_table(path, ["object", "log_reward"], [list(r.values()) for r in self.rows(score)])
