"""Local search: variants of an object, made by editing a list of actions that builds it.

The edits need no knowledge of the space. Changing an action is a point mutation; inserting or
deleting one shifts a word; and a run of copies is a jump along one axis of a grid.
"""

from collections.abc import Callable
from itertools import chain, repeat
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from anabranch.arrays import STOP, Array, States, namespace
from anabranch.graphs.base import Graph

Scripts = Int[Array, "time n"]  # for each lane, its actions and then STOP
# In a script: a random legal action, and the action just taken.
ANY, AGAIN = -2, -3


def _one_of(allowed: Bool[Array, "n k"], uniform: Float[Array, " n"]) -> Int[Array, " n"]:
    xp = namespace(allowed, uniform)
    allowed = xp.asarray(allowed)
    counts = xp.cumsum(allowed, axis=1)
    rank = (uniform * counts[:, -1]).astype(np.int32).clip(0, counts[:, -1] - 1)
    return xp.where(counts[:, -1] > 0, (counts <= rank[:, None]).sum(axis=1), STOP).astype(np.int32)


class Variants:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        fuse: Any = jax.jit if graph.compiled else lambda function: function
        self._take_apart, self._build = fuse(self._undo_all), fuse(self._follow)

    def __call__(self, objects: States, rng: np.random.Generator) -> States:
        """One variant of each."""
        roots, undone = self._take_apart(objects, self._uniforms(len(objects), rng))
        longest = max(len(undone), self.graph.depth)
        paths = (path[path != STOP][::-1].tolist() for path in np.asarray(undone).T)
        return self._built(roots, [_edited(path, longest, rng) for path in paths], rng)

    def at_random(self, count: int, rng: np.random.Generator) -> States:
        """Random walks of random lengths, from each root in turn."""
        roots = self.graph.roots[np.arange(count) % len(self.graph.roots)]
        return self._built(
            roots, [[ANY] * n for n in rng.integers(self.graph.depth + 1, size=count)], rng
        )

    def _uniforms(self, lanes: int, rng: np.random.Generator) -> Any:
        time = max(self.graph.max_steps, 1)
        if self.graph.compiled:
            return rng.random((time, lanes), np.float32)
        return (rng.random(lanes, np.float32) for _ in range(time))

    def _built(self, roots: States, scripts: list[list[int]], rng: np.random.Generator) -> States:
        time = max(self.graph.max_steps if self.graph.compiled else max(map(len, scripts)), 1)
        rows = np.full((time, len(roots)), STOP, np.int32)
        for lane, script in enumerate(scripts):
            rows[: len(script), lane] = script[:time]
        endless = rows if self.graph.compiled else chain(rows, repeat(np.full(len(roots), STOP)))
        return np.asarray(self._build(roots, endless, self._uniforms(len(roots), rng)))

    def _scan(self, move: Callable[..., Any], carry: Any, *rows: Array) -> tuple[Any, Scripts]:
        if self.graph.compiled:
            return jax.lax.scan(lambda carry, row: move(carry, *row), carry, rows)
        taken = []
        for row in zip(*rows, strict=False):
            carry, actions = move(carry, *row)
            taken.append(actions)
            if (actions == STOP).all():
                break
        return carry, np.array(taken)

    def _undo_all(self, objects: States, uniforms: Array) -> tuple[States, Scripts]:
        def undo(states: States, uniform: Array) -> tuple[States, Array]:
            return self.graph.undo(states, _one_of(self.graph.masks(states).incoming, uniform))

        return self._scan(undo, objects, uniforms)

    def _follow(self, roots: States, scripts: Scripts, uniforms: Array) -> States:
        """Where a script's action is not legal, a random one is taken."""

        def step(carry: tuple[States, Array], wanted: Array, uniform: Array) -> tuple[Any, Array]:
            (states, last), xp = carry, namespace(wanted)
            legal = self.graph.masks(states).legal
            wanted = xp.where(wanted == AGAIN, last, wanted)
            width = legal.shape[1]
            fits = (
                (wanted >= STOP)
                & (wanted < width - 1)
                & legal[np.arange(len(legal)), wanted % width]
            )
            actions = xp.where(fits, wanted, _one_of(legal[:, :STOP], uniform))
            return (self.graph.step(states, actions)[0], actions), actions

        return self._scan(step, (roots, np.full(len(roots), STOP, np.int32)), scripts, uniforms)[0][
            0
        ]


def _edited(script: list[int], longest: int, rng: np.random.Generator) -> list[int]:
    """One edit, and each further one with a chance of a third."""
    while True:
        kind, place, reach, more = rng.random(4).tolist()
        at, copies = int(place * len(script)), int(max(longest / 2, 1) ** reach)
        if not script or kind < 0.25:
            script[at:at] = [ANY] + [AGAIN] * (copies - 1)
        elif kind < 0.5:
            target = script[at]
            del script[at]
            for _ in range(min(copies - 1, script.count(target))):
                script.remove(target)
        else:
            script[at] = ANY
        if more > 1 / 3:
            return script
