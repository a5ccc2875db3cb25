"""A sampler's use of the rewards that it has already seen.

A network fits rewards only roughly, but those in the memory are known exactly. So when the policy
draws a known object, one is drawn again from all known objects, in proportion to reward. The known
objects keep their total chance, and the KL divergence from the target can only fall.
"""

import numpy as np
from jaxtyping import Float, Int
from scipy.special import logsumexp

from anabranch.arrays import States
from anabranch.graphs.base import Graph
from anabranch.graphs.index import StateIndex


class Recall:
    def __init__(self, graph: Graph, states: States, log_rewards: Float[np.ndarray, " n"]) -> None:
        """`log_rewards` are tempered. A condition with no reward above zero recalls nothing."""
        condition = graph.condition(states)
        totals = [
            logsumexp(log_rewards[condition == c].astype(float)) for c in range(len(graph.roots))
        ]
        self.log_totals = np.array(totals)
        total = self.log_totals[condition]
        useful = total > -np.inf
        self.graph, self.condition = graph, condition[useful]
        self.log_shares = log_rewards[useful] - total[useful]
        # The chance that the policy draws a known object, once someone has needed it.
        self.log_mass: float | None = None
        self._index = StateIndex(states.shape[1])
        self._index.add(states[useful])

    @property
    def states(self) -> States:
        return self._index.states

    def find(self, states: States) -> Int[np.ndarray, " n"]:
        """The row of each state, or -1."""
        return self._index.find(states)

    def draw(
        self, condition: int, count: int, rng: np.random.Generator
    ) -> Int[np.ndarray, " count"]:
        chances = np.exp(self.log_shares) * (self.condition == condition)
        return rng.choice(len(chances), count, p=chances / chances.sum())

    def redraw(self, drawn: States, seed: int) -> States:
        rng, rows, drawn = np.random.default_rng(seed), self.find(drawn), drawn.copy()
        for condition in np.unique(self.condition[rows[rows >= 0]]):
            again = (rows >= 0) & (self.condition[rows] == condition)
            drawn[again] = self.states[self.draw(condition, again.sum(), rng)]
        return drawn

    def correct(self, objects: States, chances: Float[np.ndarray, " n"]) -> Float[np.ndarray, " n"]:
        """From the policy's distribution over all objects to the sampler's."""
        rows, chances = self.find(objects), chances.copy()
        known = rows >= 0
        condition = self.condition[rows[known]]
        mass = np.bincount(condition, chances[known])
        chances[known] = mass[condition] * np.exp(self.log_shares[rows[known]])
        return chances
