"""Contrastive retrospection (Sun et al., 2023): prototypes of the steps that successes share.

The encoder reads transitions, so that what stays in view after an event does not match it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from anabranch.arrays import Array, namespace
from anabranch.schemas.events.episodes import Episode, Fired, Parts

WIDTH, PATCH, MOST_SIDE = 32, 4, 32
DIVERSITY, REPEATS, REWARD_SCALE, THRESHOLD = 0.2, 0.05, 0.2, 0.6
Patches = Float[Array, "steps patches inputs"]
Matches = Float[Array, "steps prototypes"]


class Network(NamedTuple):
    patch: Float[Array, "inputs width"]
    projections: Float[Array, "prototypes width+1 projected"]
    prototypes: Float[Array, "prototypes projected"]


def patches(observations: Parts, scales: dict[str, np.ndarray]) -> Patches:
    """Each step's change: an image in small squares, and anything else as one more square."""
    pieces = []
    for name, scale in scales.items():
        part = observations[name].astype(np.float32) / scale
        if part.ndim > 2:
            part = part.reshape(*part.shape[:3], -1)
            part = np.moveaxis(part, 1, 3) if part.shape[1] <= 4 < part.shape[3] else part
            shrink = -(-max(part.shape[1:3]) // MOST_SIDE)
            part = _squares(part, shrink).mean(axis=(3, 4)) if shrink > 1 else part
            part = _squares(part, PATCH)
        count = part.shape[1] * part.shape[2] if part.ndim > 2 else 1
        pieces.append(np.diff(part, axis=0).reshape(len(part) - 1, count, -1))
    ends = np.cumsum([piece.shape[2] for piece in pieces])
    # Each part has its own columns, and so its own weights.
    widths = [
        ((0, 0), (0, 0), (end - p.shape[2], ends[-1] - end))
        for p, end in zip(pieces, ends, strict=True)
    ]
    return pieces[0] if len(pieces) == 1 else np.hstack([*map(np.pad, pieces, widths)])


def _squares(images: np.ndarray, side: int) -> np.ndarray:
    count, height, width, channels = images.shape
    if height % side or width % side:
        images = np.pad(images, ((0, 0), (0, -height % side), (0, -width % side), (0, 0)))
    return images.reshape(count, -(-height // side), side, -1, side, channels).swapaxes(2, 3)


def embed(net: Network, changes: Patches) -> Float[Array, "steps width"]:
    """The strongest answer of each unit anywhere, so that an event's place does not matter."""
    units = changes.reshape(-1, changes.shape[-1]) @ net.patch
    return namespace(units).maximum(units.reshape(len(changes), -1, WIDTH).max(axis=1), 0)


def matches(net: Network, embedded: Float[Array, "steps width"]) -> Matches:
    """Each prototype's cosine with its own projection of each step."""
    projected = (embedded @ net.projections[:, 1:] + net.projections[:, :1]).swapaxes(0, 1)
    squares = (projected**2).sum(axis=2) * (net.prototypes**2).sum(axis=1)
    return (projected * net.prototypes).sum(axis=2) * (squares + 1e-8) ** -0.5


def loss(
    cosines: Float[Array, "2*buffer time prototypes"], live: Bool[Array, "2*buffer time"]
) -> Array:
    """Best matches go to 1 in successes, which come first, and 0 in failures; peaks differ."""
    cosines = jnp.where(live[..., None], cosines, -1)
    won, lost = jnp.split(cosines.max(axis=1), 2)
    profiles = jax.nn.softmax(10 * cosines[: len(won)], axis=1)
    profiles /= jnp.linalg.norm(profiles, axis=1, keepdims=True)
    overlap = jnp.einsum("btp,btq->pq", profiles, profiles) / len(won)
    others = overlap.sum(axis=1) - jnp.diag(overlap)
    # An event happens once, so the other steps of a success should not match.
    high = jax.nn.relu(cosines[: len(won)] - 0.3)
    repeats = (high.sum(axis=1) - high.max(axis=1)).mean(axis=0)
    return (
        REPEATS * repeats
        + (1 - won).mean(axis=0)
        + jnp.abs(lost).mean(axis=0)
        + DIVERSITY * others / (len(overlap) - 1)
    ).sum()


def onsets(fired: Fired) -> Fired:
    return fired & np.diff(fired, axis=0, prepend=False)


class Critical(NamedTuple):
    """A cluster of the embeddings at which a network's frozen prototypes peak."""

    net: Network
    centre: Float[np.ndarray, " width"]
    radius: float

    def attention(self, changes: Patches) -> Float[np.ndarray, " steps"]:
        """The best prototype's match, within the cluster."""
        embedded = embed(self.net, changes)
        is_near = np.linalg.norm(embedded - self.centre, axis=1) <= self.radius
        return is_near * matches(self.net, embedded).max(axis=1)

    def fired(self, changes: Patches) -> Bool[np.ndarray, " steps"]:
        return self.attention(changes) > THRESHOLD


class ConSpec:
    def __init__(self, scales: dict[str, np.ndarray], states: Sequence[Critical] = ()) -> None:
        self.scales, self.states = scales, list(states)

    @property
    def names(self) -> list[str]:
        return [f"critical state {i + 1}" for i in range(len(self.states))]

    def __call__(self, episode: Episode) -> Fired:
        changes = patches(episode.observations, self.scales)
        fired = [state.fired(changes) for state in self.states]
        return onsets(np.array(fired, bool).reshape(-1, len(episode)).T)

    def step(self, transition: Episode) -> list[str]:
        return np.compress(self(transition)[0], self.names).tolist()

    def attention(self, episode: Episode) -> Float[np.ndarray, "steps events"]:
        changes = patches(episode.observations, self.scales)
        return np.transpose([state.attention(changes) for state in self.states])

    def intrinsic_reward(self, episode: Episode) -> Float[np.ndarray, " steps"]:
        """Paid once for each critical state, where its match peaks."""
        cosines, rewards = self.attention(episode), np.zeros(len(episode))
        peaks = cosines.max(axis=0)
        np.add.at(rewards, cosines.argmax(axis=0), REWARD_SCALE * peaks * (peaks > THRESHOLD))
        return rewards
