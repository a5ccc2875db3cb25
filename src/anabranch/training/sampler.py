"""A trained sampler."""

from collections.abc import Iterable, Sequence
from itertools import count
from numbers import Integral
from typing import Any

import numpy as np
from jaxtyping import Float

from anabranch.errors import require
from anabranch.evaluation.evaluator import Evaluator, Measures, Snapshot
from anabranch.evaluation.recall import Recall
from anabranch.formats.text import as_text
from anabranch.graphs.conditioned import ConditionedGraph
from anabranch.search.search import Mode, Rule
from anabranch.training.explorer import Search
from anabranch.training.samples import Samples

MAX_SAMPLE_ENTRIES = 1 << 29
CHEAP_SAMPLES, COSTLY_SAMPLES = 8192, 1000
PAPER_SAMPLES = 200_000


class Sampler:
    """Methods take `condition=` if the environment is conditional."""

    def __init__(self, evaluator: Evaluator, snapshot: Snapshot, seed: int) -> None:
        self.evaluator, self.snapshot, self.params = evaluator, snapshot, snapshot.params
        if snapshot.recall:
            evaluator.graph.pin(snapshot.recall.states)
        # What `train --json` prints, and one dictionary for each line of metrics.
        self.result: dict[str, Any] = {}
        self.history: list[dict[str, Any]] = []
        self._seed, self._seeds = seed, count(seed + 1)
        self._conditioned: dict[str, tuple[Evaluator, Snapshot]] = {}

    def __repr__(self) -> str:
        names = "steps", "reward_calls", "stopped_by", "log_z", "tv"
        known = ", ".join(f"{k}={self.result[k]}" for k in names if self.result.get(k) is not None)
        return f"<Sampler {known}>"

    @property
    def reward_calls(self) -> int:
        return self.evaluator.scorer.calls

    @property
    def log_z(self) -> float:
        """As the model learned it; `evaluate` gives a better estimate."""
        return self.evaluator.learned_log_z(self.params)

    @property
    def policy(self) -> Any:
        """The Equinox or PyTorch module, with the trained weights."""
        return self.evaluator.model.network.module(self.params.weights)

    def policy_alone(self) -> "Sampler":
        """The same network, without recalling the rewards that training saw."""
        return Sampler(self.evaluator, Snapshot(self.params), self._seed)

    def sample(self, n: int, *, seed: int | None = None, condition: Any = None) -> Samples:
        """Without a seed, each call goes on to new samples."""
        evaluator, snapshot = self.given(condition)
        most = MAX_SAMPLE_ENTRIES // evaluator.graph.roots.shape[1]
        require(
            isinstance(n, Integral) and 0 <= n <= most,
            f"the number of samples must be a whole number from 0 to {most:,}",
        )
        seed = next(self._seeds) if seed is None else seed
        return Samples(evaluator.draw(snapshot, n, seed), evaluator.scorer)

    def log_prob(self, objects: Sequence[Any], *, condition: Any = None) -> Float[np.ndarray, " n"]:
        """Exact while the objects' ancestors can be listed, else estimated from 64 paths each.

        For a recalled object, that means the ancestors of all recalled objects; past the limit,
        their joint chance is estimated, to about 10% or better.
        It is -inf for what the space can spell but never gives, such as a word that is too short.
        """
        require(
            isinstance(objects, Iterable | Samples) and not isinstance(objects, str),
            "log_prob takes a list of objects",
        )
        evaluator, snapshot = self.given(condition)
        return evaluator.log_prob(snapshot, evaluator.graph.encode(list(objects)))

    def distribution(self, *, condition: Any = None) -> tuple[Samples, Float[np.ndarray, " n"]]:
        """Every object, and its exact probability under the sampler. It calls no reward."""
        evaluator, snapshot = self.given(condition)
        objects, _, chances = evaluator.distribution(snapshot)
        return Samples(objects, evaluator.scorer), chances

    def evaluate(
        self,
        samples: int | None = None,
        *,
        seed: int = 0,
        condition: Any = None,
        true_samples: Sequence[Any] | None = None,
    ) -> Measures:
        """Every measure that applies. With no condition, the means over all that were trained.

        It scores `samples` fresh objects: by default 8,192 under a cheap reward, 1,000 under a
        costly one, and none if the run has a budget of calls.
        """
        whole = condition is None and true_samples is None
        evaluator, snapshot = (self.evaluator, self.snapshot) if whole else self.given(condition)
        scorer = evaluator.scorer
        if samples is None:
            samples = CHEAP_SAMPLES if scorer.is_cheap else 0 if scorer.budget else COSTLY_SAMPLES
        require(samples >= 0, "the number of samples cannot be negative")
        measures = evaluator.summary(snapshot, samples, seed, thorough=True)
        if true_samples is None:
            drawn = evaluator.true_samples(1024, seed)
        else:
            drawn = evaluator.graph.encode(list(true_samples))
        if drawn is not None:
            measures["eubo"] = evaluator.upper_bound(snapshot.params, drawn, seed)
        if evaluator.target is not None and evaluator.model.compiled:
            measures["l1_sampled"] = evaluator.sampled_l1(snapshot, PAPER_SAMPLES, seed)
        return measures | {"reward_calls": self.reward_calls}

    def search(
        self, mode: Mode | None = None, *, workers: int = 16, seed: int = 0, rule: Rule = "flow"
    ) -> Search:
        """A new search whose estimates come from this model."""
        return Search.of(
            self.evaluator.model,
            self.params,
            self.evaluator.scorer.unlimited(),
            mode,
            workers,
            seed,
            rule,
        )

    def given(self, condition: Any) -> tuple[Evaluator, Snapshot]:
        """The same sampler on a graph that has just this condition."""
        graph = self.evaluator.graph
        if not isinstance(graph, ConditionedGraph):
            require(condition is None, "this sampler has no conditions")
            return self.evaluator, self.snapshot
        require(condition is not None, f"name a condition, such as {as_text(graph.conditions[0])}")
        if (name := as_text(condition)) not in self._conditioned:
            gaps = np.abs(graph.env.features(graph.conditions) - graph.env.features([condition]))
            nearest, single = (
                gaps.sum(axis=1).argmin(),
                ConditionedGraph(graph.inner, graph.env, [condition]),
            )
            own: Any = {
                f: np.asarray(getattr(self.params, f))[[nearest]] for f in ("log_z", "flow_offset")
            }
            recall, known = None, self.snapshot.recall
            if known and not gaps[nearest].any():
                rows = known.condition == nearest
                states = known.states[rows]
                states[:, 0] = 0
                recall = Recall(single, states, known.log_shares[rows] + known.log_totals[nearest])
            snapshot = Snapshot(self.params._replace(**own), recall)
            self._conditioned[name] = self.evaluator.on(single), snapshot
        return self._conditioned[name]
