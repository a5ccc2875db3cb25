"""A lab's measurements over rounds, and what to measure next."""

import copy
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from anabranch.arrays import States
from anabranch.design import proposals
from anabranch.design.results import read_results
from anabranch.design.surrogate import GaussianProcess, Surrogate, Values, motif_counts
from anabranch.envs import Conditional, Mutants, Sequences
from anabranch.errors import require
from anabranch.formats.files import append_lines, read_lines
from anabranch.formats.tables import write_table
from anabranch.formats.text import as_text, from_text
from anabranch.graphs.build import as_graph
from anabranch.graphs.check import require_objects
from anabranch.sampling.variants import Variants

Results = str | Path | Mapping[Any, float | None] | Iterable[tuple[Any, float | None]]
MAX_PROPOSED = 10_000
# An object whose wells have all failed is proposed again until it has had this many rounds.
MAX_ATTEMPTS = 2


class Proposal(NamedTuple):
    objects: list[Any]
    predicted: Values  # NaN before there is any measurement
    uncertainty: Values

    def to_csv(self, path: str | Path) -> None:
        """The empty column `value` is for the results."""
        rows = [
            [as_text(obj), *("" if math.isnan(x) else f"{x:.5g}" for x in numbers), ""]
            for obj, *numbers in zip(*self, strict=True)
        ]
        write_table(path, ["object", "predicted", "uncertainty", "value"], rows)


def _remembering(env: Any) -> Any:
    """A plain Python environment that can read back any object that it has shown, as text too."""
    shown, other = dict[str, Any](), copy.copy(env)

    def readable(state: Any) -> Any:
        obj = env.readable(state) if hasattr(env, "readable") else state
        shown[as_text(obj)] = state
        return obj

    def encode(obj: Any) -> Any:
        if as_text(obj) in shown:
            return shown[as_text(obj)]
        return env.encode(obj) if hasattr(env, "readable") else from_text(obj, env.start())

    # The environment's class may be frozen.
    vars(other).update(readable=readable, encode=encode)
    return other


class Campaign:
    """Proposes objects of `env` whose measured value should be high, or low with `minimize`.

    The environment's own reward is never called. With a `journal`, every call is on disk at once.
    """

    def __init__(
        self,
        env: Any,
        *,
        surrogate: Surrogate | None = None,
        minimize: bool = False,
        journal: Path | None = None,
    ) -> None:
        require(not isinstance(env, Conditional), "a campaign has no conditions")
        self.graph, self.journal = (
            as_graph(env if hasattr(env, "legal") else _remembering(env)),
            journal,
        )
        self.sign = -1 if minimize else 1
        self.events: list[dict[str, Any]] = read_lines(journal) if journal else []
        describers = [self._features, *[motif_counts] * isinstance(env, Sequences | Mutants)]
        self.surrogate = surrogate or GaussianProcess(*describers)

    @property
    def measurements(self) -> dict[str, list[float]]:
        """Each measured object's replicates."""
        found = defaultdict(list)
        for event in self.events:
            for text, value in event.get("told", []):
                if value is not None:
                    found[text].append(value)
        return dict(found)

    @property
    def rounds(self) -> int:
        return sum("proposed" in event for event in self.events)

    @property
    def pending(self) -> set[str]:
        """Proposed, and not yet reported on."""
        waiting: set[str] = set()
        for event in self.events:
            waiting |= set(event.get("proposed", []))
            waiting -= {text for text, _ in event.get("told", [])}
        return waiting

    def tell(
        self,
        results: Results,
        *,
        column: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> dict[str, Any]:
        """Takes a table's file, or objects with their values. None or NaN is a failed well."""
        if isinstance(results, str | Path):
            results = read_results(results, column, encoding, sheet)
        pairs = list(results.items() if isinstance(results, Mapping) else results)
        self._revisit()
        states = require_objects(self.graph, [obj for obj, _ in pairs])
        values = [None if v is None or not math.isfinite(v) else float(v) for _, v in pairs]
        told = [[as_text(o), v] for o, v in zip(self.graph.readable(states), values, strict=True)]
        require(told, "there are no results to tell")
        require(
            values.count(None) == len(values)
            or all(
                sorted(told, key=str) != sorted(e.get("told", []), key=str) for e in self.events
            ),
            "these results were told before; again, they would count as replicates",
        )
        self._record({"told": told}, states)
        measured = self.measurements
        best = max(measured, key=lambda text: self.sign * np.mean(measured[text]), default=None)
        return {
            "results": len(values) - values.count(None),
            "failed": values.count(None),
            "measured": len(measured),
            "pending": len(self.pending),
            "best": best,
            "best_value": None if best is None else float(np.mean(measured[best])),
        }

    def propose(self, n: int, *, seed: int = 0) -> Proposal:
        """`n` distinct objects, none measured or pending. They are pending from now on."""
        require(1 <= n <= MAX_PROPOSED, f"a round takes 1 to {MAX_PROPOSED:,} proposals")
        seed = int(np.random.SeedSequence([seed, len(self.events)]).generate_state(1)[0] >> 1)
        self._revisit()
        states, merit = self._candidates(n, seed)
        objects = self.graph.readable(states)
        attempts = Counter(text for e in self.events for text in {t for t, _ in e.get("told", [])})
        taken = {*self.measurements, *self.pending}
        taken |= {text for text, count in attempts.items() if count >= MAX_ATTEMPTS}
        free = {as_text(obj): i for i, obj in enumerate(objects)}
        rows = sorted((i for text, i in free.items() if text not in taken), key=lambda i: -merit[i])
        require(len(rows) >= n, f"only {len(rows)} unmeasured objects were found; ask for fewer")
        rows = rows[: 20 * n]
        features = proposals.features_of(self.graph, states[rows])
        picked = states[rows][proposals.varied(features, merit[rows], n)]
        chosen = self.graph.readable(picked)
        mean = deviation = np.full(n, np.nan)
        if self.measurements:
            mean, deviation = map(np.asarray, self.surrogate.predict(chosen))
        self._record({"proposed": list(map(as_text, chosen))}, picked)
        return Proposal(chosen, self.sign * mean, deviation)

    def _candidates(self, n: int, seed: int) -> tuple[States, Values]:
        if not (measured := self.measurements):
            states = Variants(self.graph).at_random(20 * n + 256, np.random.default_rng(seed))
            return states, np.zeros(len(states))
        texts = sorted(measured, key=lambda text: -self.sign * np.mean(measured[text]))
        objects = self.graph.readable(states := self.graph.encode(texts))
        values = self.sign * np.array([np.mean(measured[text]) for text in texts])
        self.surrogate.fit(objects, values, np.array([len(measured[text]) for text in texts]))
        return proposals.candidates(self.graph, self.surrogate, states, values.std() or 1, n, seed)

    def _features(self, objects: Sequence[Any]) -> np.ndarray:
        return proposals.features_of(self.graph, self.graph.encode(objects))

    def _revisit(self) -> None:
        """Walks to each recorded Python state, so that its text leads back to it."""
        for event in self.events:
            if "paths" in event:
                self.graph.readable(self.graph.fetch(np.array(event["paths"], int)))

    def _record(self, event: dict[str, Any], states: States) -> None:
        if not self.graph.compiled:
            event["paths"] = self.graph.store(states).tolist()
        if self.journal:
            append_lines(self.journal, [event])
        self.events.append(event)
