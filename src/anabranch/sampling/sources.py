"""What a source of training trajectories provides, and the plainest one."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import PRNGKeyArray

from anabranch.arrays import Saved
from anabranch.graphs.scorer import Scorer
from anabranch.sampling.memory import Memory
from anabranch.sampling.trajectories import Trajectories
from anabranch.sampling.walks import Walker

FOREVER = 1 << 62


class Context(NamedTuple):
    """Where training stands, as a source sees it on the host."""

    step: int
    seed: list[int]  # of this source in this run
    walker: Walker
    scorer: Scorer
    memory: Memory

    @property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng([*self.seed, self.step])


class Source(Protocol):
    """Only `propose` is needed. How paths are drawn changes how fast training is, not its goal."""

    def propose(self, walker: Walker, key: PRNGKeyArray, count: int, plan: Any) -> Trajectories:
        """`count` trajectories. It is compiled if the environment and the policy are JAX."""

    def plan(self, context: Context, count: int) -> tuple[Any, int]:
        """On the host: arrays for `propose`, and for how many steps they hold.

        It may be asked again within those steps, and must then give the same arrays.
        """
        return None, FOREVER

    def save(self) -> Saved:
        """What a resumed run needs. A name that ends in "states" holds states."""
        return {}

    def restore(self, saved: Saved) -> None:
        return


@dataclass
class OnPolicy(Source):
    """The forward policy, perhaps tempered or mixed with uniform actions."""

    epsilon: float = 0.0
    temperature: float = 1.0

    def propose(self, walker: Walker, key: PRNGKeyArray, count: int, plan: Any) -> Trajectories:
        return walker.forward(key, count, epsilon=self.epsilon, temperature=self.temperature)


@dataclass
class Thompson(Source):
    """Thompson sampling, with a Gaussian over the weights whose spread falls as 1/sqrt(step).

    Each draw is followed for whole trajectories, so it explores with a purpose.
    """

    spread: float = 0.5  # at first, relative to each array's own size
    period: int = 8

    def propose(self, walker: Walker, key: PRNGKeyArray, count: int, plan: Any) -> Trajectories:
        pairs = zip(walker.params.weights, plan, strict=True)
        weights = [w + noise * (w * w).mean() ** 0.5 for w, noise in pairs]
        batch = walker._replace(params=walker.params._replace(weights=weights)).forward(key, count)
        return batch._replace(on_policy=np.zeros(count, bool))

    def plan(self, context: Context, count: int) -> tuple[Any, int]:
        drawn_at = context.step - context.step % self.period
        rng, spread = (
            context._replace(step=drawn_at).rng,
            self.spread * (1 + drawn_at / 100) ** -0.5,
        )
        shapes = (weight.shape for weight in context.walker.params.weights)
        noise = [spread * rng.standard_normal(shape, np.float32) for shape in shapes]
        return noise, drawn_at + self.period - context.step
