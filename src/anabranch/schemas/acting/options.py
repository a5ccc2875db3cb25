"""Options: one small network with a head for each event, which imitates what led to the event."""

from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Float, Int

from anabranch.arrays import Array, Saved, namespace
from anabranch.schemas.events.episodes import Episode, Parts

TOKENS, WIDTH, HEADS, BATCH = 1024, 128, 64, 128
LEVELS, MOST_ENTRIES = 64, 1024
# Steps imitated before each event, once loops are erased; and examples kept for each event.
HORIZON, KEPT = 30, 8192
PATIENCE = 48
OPTIMIZER = optax.adamw(2e-3, weight_decay=0.05)


class Weights(NamedTuple):
    embedding: Float[Array, "tokens width"]
    goals: Float[Array, "heads width"]
    hidden: Float[Array, "width width"]
    heads: Float[Array, "heads width actions"]


def logits(weights: Weights, embedded: Float[Array, "*n width"], head: Any) -> Array:
    xp = namespace(embedded)
    x = xp.maximum(embedded + weights.goals[head], 0)
    x = x + xp.maximum(x @ weights.hidden, 0)
    return (x[..., None, :] @ weights.heads[head])[..., 0, :]


@jax.jit
def _update(weights: Weights, state: Any, tokens: Array, heads: Array, actions: Array) -> Any:
    def loss(weights: Weights) -> Array:
        found = logits(weights, tokens @ weights.embedding, heads)
        return optax.softmax_cross_entropy_with_integer_labels(found, actions).mean()

    changes, state = OPTIMIZER.update(jax.grad(loss)(weights), state, weights)
    return optax.apply_updates(weights, changes), state


def _levels(part: np.ndarray) -> Int[np.ndarray, "n entries"]:
    """Small whole numbers as they are; real numbers and bright pixels in coarse steps."""
    flat = part.reshape(len(part), -1)[:, :: part[0].size // MOST_ENTRIES + 1]
    if part.dtype.kind == "f":
        flat = np.where(flat % 1 == 0, flat, 32 + np.round(6 * np.arcsinh(2 * flat)))
    flat = flat.astype(np.int32)
    return np.where(flat < LEVELS, flat, LEVELS - 1 - flat // 32) % LEVELS


class Options:
    def __init__(self, actions: int, rng: np.random.Generator) -> None:
        self.rng, self._heads, self._token_of = (
            rng,
            dict[str, int](),
            np.zeros((0, LEVELS), np.int16),
        )
        sizes = (TOKENS, WIDTH), (HEADS, WIDTH), (WIDTH, WIDTH), (HEADS, WIDTH, actions)
        drawn = (
            rng.normal(0, scale, size)
            for scale, size in zip((0.03, 0.3, 0.1, 0), sizes, strict=True)
        )
        self.weights = self._trained = Weights(*map(np.float32, drawn))
        self._state, self._used = OPTIMIZER.init(self.weights), 0
        self.durations: dict[str, float] = {}
        # A row is the tokens of an observation, then the action.
        self._examples: dict[str, np.ndarray] = {}

    def tokens(self, observations: Parts) -> Int[np.ndarray, "n entries"]:
        """A token for each entry's value, numbered as they are first seen."""
        levels = np.hstack([_levels(part) for part in observations.values()])
        if not len(self._token_of):
            self._token_of = np.full((levels.shape[1], LEVELS), -1, np.int16)
        places, table = levels + LEVELS * np.arange(levels.shape[1]), self._token_of.ravel()
        if (found := table[places]).min() < 0:
            new = np.unique(places[found < 0])
            table[new], self._used = (
                (self._used + np.arange(len(new))) % TOKENS,
                self._used + len(new),
            )
        return table[places]

    def patience(self, event: str | None) -> int:
        """Steps for which to pursue it."""
        return int(np.clip(3 * self.durations.get(event or "", PATIENCE / 3), 16, 200))

    def time(self, durations: list[tuple[str, int]]) -> None:
        """The usual duration rises quickly and falls slowly, since time-outs hide the long ones."""
        for event, steps in durations:
            usual = self.durations.get(event, PATIENCE / 3)
            self.durations[event] = usual + (0.2 if steps > usual else 0.05) * (steps - usual)

    def knows(self, event: str) -> bool:
        return event in self._heads

    def chances(
        self, tokens: Int[np.ndarray, " entries"], event: str
    ) -> Float[np.ndarray, " actions"]:
        found = logits(self.weights, self.weights.embedding[tokens].sum(axis=0), self._heads[event])
        return np.exp(found - found.max())

    def study(self, episode: Episode, events: dict[int, list[str]]) -> None:
        """`events` holds the names that fire at each step."""
        rows = np.column_stack([self.tokens(episode.observations)[:-1], episode.actions]).astype(
            np.int16
        )
        path: dict[bytes, int] = {}
        for step in range(max(events, default=-1) + 1):
            here = rows[step, :-1].tobytes()
            while here in path:
                path.popitem()
            path[here] = step
            for name in events.get(step, ()):
                self._heads.setdefault(name, len(self._heads) % HEADS)
                old = self._examples.get(name, rows[:0])
                self._examples[name] = np.vstack([old, rows[[*path.values()][-HORIZON:]]])[-KEPT:]

    def stored(self) -> tuple[dict[str, Any], Saved]:
        record = {"heads": self._heads, "durations": self.durations, "tokens": self._used}
        return record, self.weights._asdict() | {"token_of": self._token_of}

    def restore(self, record: dict[str, Any], arrays: Saved) -> None:
        self._heads, self.durations, self._used = (
            record["heads"],
            record["durations"],
            record["tokens"],
        )
        self.weights = self._trained = Weights(*(arrays[name] for name in Weights._fields))
        self._token_of = arrays["token_of"].copy()

    def forget(self) -> None:
        self._examples.clear()

    def train(self, updates: int) -> None:
        names = list(self._examples)
        for _ in range(updates * bool(names)):
            counts = np.bincount(self.rng.integers(len(names), size=BATCH), minlength=len(names))
            # Later examples come from better play, so they are drawn more.
            picks = [
                self._examples[n][(len(self._examples[n]) * self.rng.random(c) ** 0.5).astype(int)]
                for n, c in zip(names, counts, strict=True)
            ]
            rows, heads = np.vstack(picks), np.repeat([self._heads[name] for name in names], counts)
            tokens = np.zeros((BATCH, TOKENS), np.float32)
            np.put_along_axis(tokens, rows[:, :-1], 1, axis=1)
            self._trained, self._state = _update(
                self._trained, self._state, tokens, heads, rows[:, -1]
            )
        self.weights = Weights(*map(np.asarray, self._trained))
