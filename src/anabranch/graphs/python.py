"""A plain Python environment as a graph. A row holds the number of an interned state."""

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anabranch.arrays import STOP, States, power_of_two
from anabranch.envs.rewards import JaxReward, Reward, as_reward
from anabranch.errors import BrokenEnvironment, require
from anabranch.formats.text import as_text, fill
from anabranch.graphs.base import Choice, Choices, Graph, Indices, Masks, Shapes, View
from anabranch.graphs.hashing import CODES, Hasher, tokens
from anabranch.graphs.interned import MAX_STEPS, Interner, Node

SURVEY_WALKS = 32
SPARE_STATES = 100_000
_NO_ENERGY = np.zeros(())


class PythonGraph(Graph):
    compiled = False
    min_steps = 0
    max_steps = MAX_STEPS
    depth = 1
    _has_menu = False  # whether the start only picks among several roots

    # The template of a language model's prompt. With one, states are viewed in words.
    prompt: str | None = None

    def __init__(self, env: Any, counts_paths: bool = False) -> None:
        self.env, self.interner = env, Interner(env, counts_paths)
        self.reward: Reward = as_reward(env.log_reward)
        require(
            not isinstance(self.reward, JaxReward), "a Python environment needs a Python reward"
        )
        self.has_energy = hasattr(env, "energy")
        self.roots = self._rows([self.interner.root])
        self._crowd = len(self.interner.by_number) + SPARE_STATES

        seen = self._survey()
        inner = seen - {self.interner.root} if self._has_menu else seen
        self._actions = power_of_two(max(len(node.actions) for node in inner))
        self._slots = power_of_two(max(len(node.incoming) for node in seen))
        self._state_hasher = _hasher(token for node in seen for token in tokens(node.state))
        self._action_hasher = _hasher(action for node in seen for action in node.actions)
        self._feature_shape: tuple[int, ...] | None = None
        self._feature_shape = self._encoded(self.interner.root)[0].shape
        width = self._action_hasher.width
        self.shapes = Shapes(self._feature_shape, width + 1, width)

    def _survey(self) -> set[Node]:
        """The states on a few long walks, which set the sizes of the network."""
        rng, seen = random.Random(0), {self.interner.root}
        for _ in range(SURVEY_WALKS):
            node, path = self.interner.root, {self.interner.root}
            while node.actions:
                node, _ = self.interner.child(node, rng.randrange(len(node.actions)))
                if node in path:
                    raise BrokenEnvironment(f"no cycle is allowed: {node.state!r} leads to itself")
                if len(path) > MAX_STEPS:
                    raise BrokenEnvironment(f"every path must end within {MAX_STEPS:,} steps")
                path.add(node)
            seen, self.depth = seen | path, max(self.depth, len(path) - 1)
        return seen

    def _nodes(self, states: States) -> list[Node]:
        return [self.interner.by_number[number] for number in np.asarray(states)[:, 0].tolist()]

    def _rows(self, nodes: Sequence[Node]) -> States:
        return np.array([node.number for node in nodes], np.int32).reshape(-1, 1)

    def _encoded(self, node: Node) -> tuple[np.ndarray, ...]:
        if node.encoded is None:
            codes = self._action_hasher.code_rows
            node.encoded = (
                self._numbers("features", node, self._feature_shape)
                if hasattr(self.env, "features")
                else self._state_hasher.features(node.state),
                codes(node.actions),
                codes(tuple([action for _, action in node.incoming])),
                self._numbers("energy", node, ()) if self.has_energy else _NO_ENERGY,
            )
        return node.encoded

    def _numbers(self, method: str, node: Node, shape: tuple[int, ...] | None) -> np.ndarray:
        values = self.interner.call(method, node.state, then=lambda v: np.array(v, np.float32))
        if shape not in (None, values.shape) or not np.isfinite(values).all():
            raise BrokenEnvironment(
                f"{method}({node.state!r}) must be finite, with one shape for all states: {shape}"
            )
        return values

    def masks(self, states: States) -> Masks:
        return self._masks(self._nodes(states))

    def _masks(self, nodes: list[Node]) -> Masks:
        actions, slots = [len(n.actions) for n in nodes], [len(n.incoming) for n in nodes]
        legal = _first(actions, max(self._actions, power_of_two(max(actions))) + 1)
        legal[:, STOP] = [node.can_stop for node in nodes]
        return Masks(legal, _first(slots, max(self._slots, power_of_two(max(slots)))))

    def view(self, states: States) -> View:
        masks = self._masks(nodes := self._nodes(states))
        encoded = [node.encoded or self._encoded(node) for node in nodes]
        features, actions, slots, energy = zip(*encoded, strict=True)
        energies = np.array(energy) if self.has_energy else None
        if self.prompt is not None:
            return View(Choices([*map(self._choice, nodes)], masks.legal.shape[1]), masks, energies)
        return View(
            np.array(features),
            masks,
            energies,
            action_codes=_spread(actions, masks.legal[:, :STOP]),
            slot_codes=_spread(slots, masks.incoming),
        )

    def _choice(self, node: Node) -> Choice:
        def text(method: str, value: Any) -> str:
            has_words = hasattr(self.env, method)
            return self.interner.call(method, value, then=str) if has_words else as_text(value)

        prompt = fill(self.prompt or "", {"state": text("state_text", node.state)})
        return Choice(prompt, tuple(text("action_text", a) for a in node.actions), node.can_stop)

    def _move(
        self, move: Callable[[Node, int], tuple[Node, int]], states: States, indices: Indices
    ) -> tuple[States, Indices]:
        pairs = zip(self._nodes(states), np.asarray(indices).tolist(), strict=True)
        moved = [(node, STOP) if index == STOP else move(node, index) for node, index in pairs]
        return self._rows([node for node, _ in moved]), np.array([i for _, i in moved], np.int32)

    def step(self, states: States, actions: Indices) -> tuple[States, Indices]:
        return self._move(self.interner.child, states, actions)

    def undo(self, states: States, slots: Indices) -> tuple[States, Indices]:
        return self._move(self.interner.parent, states, slots)

    def readable(self, states: States) -> list[Any]:
        (objects,) = self.reward_arguments(states)
        if hasattr(self.env, "readable"):
            return [self.interner.call("readable", state) for state in objects]
        return objects

    def encode(self, objects: Sequence[Any]) -> States:
        return self._rows([self.interner.find(obj) for obj in objects])

    def reward_arguments(self, states: States) -> tuple[Any, ...]:
        return ([node.state for node in self._nodes(states)],)

    def store(self, states: States) -> np.ndarray:
        paths = [self.interner.path(node) for node in self._nodes(states)]
        stored = np.full((len(paths), max(map(len, paths), default=0)), STOP, np.int32)
        for row, path in zip(stored, paths, strict=True):
            row[: len(path)] = path
        return stored

    def fetch(self, stored: np.ndarray) -> States:
        return self._rows([self.interner.follow(row[row != STOP].tolist()) for row in stored])

    def is_crowded(self) -> bool:
        return len(self.interner.by_number) > self._crowd

    def mark(self) -> int:
        return self.interner.count

    def pin(self, states: States) -> None:
        self.interner.pinned.update(states[:, 0].tolist())

    def retain(self, states: States, since: int = 0) -> None:
        self.interner.retain(states[:, 0].tolist(), since)
        self._crowd = len(self.interner.by_number) + SPARE_STATES


def _hasher(seen: Any) -> Hasher:
    """Room for twice the distinct tokens seen, so that they stay linearly independent."""
    return Hasher(min(max(power_of_two(2 * len(set(seen))), 32), 2048))


def _first(counts: list[int], width: int) -> np.ndarray:
    return np.arange(width) < np.array(counts)[:, None]


def _spread(codes: Sequence[np.ndarray], mask: np.ndarray) -> np.ndarray:
    spread = np.zeros((*mask.shape, CODES), np.int16)
    spread[mask] = np.concatenate(codes)
    return spread
