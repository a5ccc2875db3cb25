"""Many prompts and their continuations as trees of tokens, so that what they share runs once."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

Tokens = tuple[int, ...]
# New tokens in one pass. Attention is quadratic in them, and memory linear.
PACK_TOKENS = 384


class Query(NamedTuple):
    prompt: Tokens
    continuations: tuple[Tokens, ...]


class Pack:
    """One pass. It gives each query's flow, followed by the scores of its continuations."""

    def __init__(self) -> None:
        self.tokens, self.parents, self.depths = list[int](), list[int](), list[int]()
        self._nodes: dict[tuple[int, int], int] = {}
        # For each output: the node whose flow it is, or -1.
        self.flows: list[int] = []
        # For each scored token: the node before it, the token, and the output that it adds to.
        self.terms: list[tuple[int, int, int]] = []

    def add(self, query: Query) -> None:
        end = -1
        for token in query.prompt:
            end = self._child(end, token)
        self.flows.append(end)
        for continuation in query.continuations:
            node = end
            for i, token in enumerate(continuation):
                node = self._child(node, continuation[i - 1]) if i else node
                self.terms.append((node, token, len(self.flows)))
            self.flows.append(-1)

    def sees(self) -> Bool[np.ndarray, "nodes nodes"]:
        """Each node attends to its ancestors and itself."""
        seen = np.eye(len(self.tokens), dtype=bool)
        for node, parent in enumerate(self.parents):
            if parent >= 0:
                seen[node] |= seen[parent]
        return seen

    def _child(self, parent: int, token: int) -> int:
        if (parent, token) not in self._nodes:
            self._nodes[parent, token] = len(self.tokens)
            self.tokens.append(token)
            self.parents.append(parent)
            self.depths.append(self.depths[parent] + 1 if parent >= 0 else 0)
        return self._nodes[parent, token]


def trees(queries: Sequence[Query]) -> Iterator[Pack]:
    """Sort the queries first. A pack grows with its first prompt, which the others mostly share."""
    pack, room = Pack(), 0
    for query in queries:
        if len(pack.tokens) > room:
            yield pack
            pack = Pack()
        room = room if pack.tokens else max(PACK_TOKENS, 3 * len(query.prompt))
        pack.add(query)
    yield pack


def chains(queries: Sequence[Query]) -> Iterator[Pack]:
    """A pass for each continuation, with the same outputs in all: for models that take no mask."""
    for query in queries:
        for i, continuation in enumerate(query.continuations or [None]):
            (pack := Pack()).add(Query(query.prompt, (continuation,) if continuation else ()))
            if i:
                pack.flows, pack.terms = [-1], [(*term[:2], 0) for term in pack.terms]
            yield pack
