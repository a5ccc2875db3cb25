"""The states of a plain Python environment, each with a number and what is known of it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from anabranch.errors import BrokenEnvironment, InputError, require
from anabranch.formats.code import describe_failure
from anabranch.formats.text import as_json, as_text, from_text

MAX_LISTED = 200_000
MAX_STEPS = 10_000

Edge = tuple[Any, Hashable]  # the parent's state, and the action


@dataclass(slots=True, eq=False)
class Node:
    number: int
    state: Any
    actions: tuple[Hashable, ...]
    can_stop: bool
    incoming: list[Edge]
    path: tuple[int, ...] | None = None  # positions in `actions`, by way of each first parent
    children: dict[int, tuple["Node", int]] = field(default_factory=dict)  # with the slot
    encoded: tuple[np.ndarray, ...] | None = None


class Interner:
    """Only this class calls the environment's methods, and never with an illegal action."""

    def __init__(self, env: Any, counts_paths: bool = False) -> None:
        """With `counts_paths`, all edges into a state share one slot, so that P_B is 1."""
        for name in ("start", "actions", "step", "log_reward"):
            require(hasattr(env, name), f"a Python environment needs `{name}`")
        self.env, self.counts_paths = env, counts_paths
        self.has_parents = hasattr(env, "parents")
        self.is_tree = bool(getattr(env, "is_tree", False)) and not self.has_parents
        self.by_state: dict[Any, Node] = {}
        self.by_number: dict[int, Node] = {}
        self.pinned: set[int] = set()
        self.count = 0
        self._text = lru_cache(1 << 16)(as_json)
        self._ordered = lru_cache(1 << 12)(self._in_order)
        self.root = self.node(self.call("start"))
        self.root.path = ()
        self.is_listed = not (self.has_parents or self.is_tree or counts_paths)
        if self.is_listed:
            self._list_parents()

    def call(self, method: str, *arguments: Any, then: Any = lambda result: result) -> Any:
        try:
            return then(getattr(self.env, method)(*arguments))
        except Exception as error:
            shown = ", ".join(map(repr, arguments))
            raise BrokenEnvironment(f"{method}({shown}): {describe_failure(error)}") from error

    def node(self, state: Any) -> Node:
        try:
            node = self.by_state.get(state)
        except TypeError:
            raise BrokenEnvironment(
                f"the state {state!r} is not hashable; use tuples, strings, frozensets and "
                "dataclasses with frozen=True"
            ) from None
        if node is None:
            actions = self.call("actions", state, then=lambda found: self._ordered(tuple(found)))
            stops = self.call("can_stop", state) if hasattr(self.env, "can_stop") else not actions
            if not (actions or stops):
                raise BrokenEnvironment(f"dead end: {state!r} has no action and cannot stop")
            incoming = self.call("parents", state, then=self._edges) if self.has_parents else []
            node = Node(self.count, state, actions, bool(stops), incoming)
            self.count += 1
            self.by_state[state] = self.by_number[node.number] = node
        return node

    def _in_order(self, actions: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
        """Sorted, so that a stored path does not depend on the order of a set."""
        by_text = {self._text(action): action for action in actions}
        if len(by_text) < len(set(actions)):
            raise ValueError("two different actions read the same")
        return tuple(by_text[text] for text in sorted(by_text))

    def _edges(self, pairs: Any) -> list[Edge]:
        pairs = list(pairs)
        edges = {action: (parent, action) for parent, action in pairs}
        if len(edges) < len(pairs):
            return sorted({(parent, action) for parent, action in pairs}, key=as_json)
        return [edges[action] for action in self._ordered(tuple(edges))]

    def child(self, node: Node, position: int) -> tuple[Node, int]:
        """The child, and the slot by which the edge enters it."""
        if position not in node.children:
            edge = node.state, node.actions[position]
            child = self.node(self.call("step", *edge))
            if self.counts_paths and child.incoming:
                edge = child.incoming[0]
            if edge not in child.incoming:
                self._add_incoming(child, edge)
            node.children[position] = child, child.incoming.index(edge)
        return node.children[position]

    def _add_incoming(self, child: Node, edge: Edge) -> None:
        if self.has_parents:
            raise BrokenEnvironment(
                f"undo must invert step: parents({child.state!r}) lacks {edge!r}, which leads there"
            )
        if self.is_tree and (child.incoming or child is self.root):
            raise BrokenEnvironment(
                f"not a tree: two paths meet at {child.state!r}; replace is_tree with `parents`"
            )
        child.incoming.append(edge)

    def parent(self, node: Node, slot: int) -> tuple[Node, int]:
        """The parent, and the position of the edge's action."""
        state, action = node.incoming[slot]
        parent = self.node(state)
        if action not in parent.actions:
            raise BrokenEnvironment(
                f"parents({node.state!r}) holds {(state, action)!r}, but that action is not legal "
                "there: either that state is not in the space, or `parents` and `actions` disagree"
            )
        return parent, parent.actions.index(action)

    def _list_parents(self) -> None:
        done = 0
        while done < len(self.by_number):
            if len(self.by_number) > MAX_LISTED:
                raise InputError(
                    f"the environment has over {MAX_LISTED:,} states, too many to find where paths "
                    "meet. Add parents(state), giving every (parent, action) that leads there; or, "
                    "if only one path leads to each state, set is_tree = True"
                )
            node = self.by_number[done]
            for position in range(len(node.actions)):
                self.child(node, position)
            done += 1

    def path(self, node: Node) -> tuple[int, ...]:
        if node.path is None:
            tail: list[int] = []
            ancestor = node
            while ancestor.path is None:
                if not ancestor.incoming or len(tail) > MAX_STEPS:
                    raise BrokenEnvironment(f"the start cannot reach {ancestor.state!r}")
                ancestor, position = self.parent(ancestor, 0)
                tail.append(position)
            node.path = (*ancestor.path, *reversed(tail))
        return node.path

    def follow(self, path: Sequence[int]) -> Node:
        node = self.root
        for position in path:
            require(position < len(node.actions), "the run was made with another environment")
            node, _ = self.child(node, position)
        return node

    def find(self, obj: Any) -> Node:
        require(
            hasattr(self.env, "encode") or not hasattr(self.env, "readable"),
            "give the environment an `encode` method, the inverse of its `readable`",
        )
        state = (
            self.call("encode", obj)
            if hasattr(self.env, "encode")
            else from_text(obj, self.root.state)
        )
        if not self.has_parents and state not in self.by_state:
            advice = "; add `parents`, so that it can be walked back" if self.is_tree else ""
            raise InputError(f"no known path leads to {as_text(obj)}{advice}")
        return self.node(state)

    def retain(self, numbers: Sequence[int], since: int) -> None:
        kept = {n: node for n, node in self.by_number.items() if n < max(since, 1)}
        for number in [*numbers, *self.pinned]:
            node = self.by_number[number]
            while node.number not in kept:
                kept[node.number] = node
                # In a tree, only the ancestors know the way back.
                if self.is_tree:
                    node, _ = self.parent(node, 0)
        for node in kept.values():
            node.children, node.encoded = {}, None
        self.by_number, self.by_state = kept, {node.state: node for node in kept.values()}
