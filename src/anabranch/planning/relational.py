"""A small policy for any problem of one domain: objects pass messages along the facts."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from anabranch.arrays import Array
from anabranch.formats.pddl import Atom, Domain
from anabranch.planning.graph import Place
from anabranch.planning.task import Task
from anabranch.policies.layers import normalise
from anabranch.policies.network import Heads, Network, Weights

WIDTH, ROUNDS = 32, 4
# An atom holds, is a goal that is met, or is one that is not.
ROLES = 3
# Steps left, as flags for "more than this".
CLOCK = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16])


class Scene(NamedTuple):
    unary: Float[Array, "n objects channels"]
    binary: Float[Array, "n objects channels objects"]
    real: Bool[Array, "n objects"]
    actions: Int[Array, "n width-1 1+arity"]  # the schema, then the objects or -1


class _Layout:
    """A channel for each predicate of up to one argument, and each pair of arguments of others."""

    def __init__(self, domain: Domain) -> None:
        named = sorted(domain.arities.items())
        self.unary = [name for name, arity in named if arity < 2]
        self.binary = [(name, *p) for name, arity in named for p in combinations(range(arity), 2)]
        self.schemas, self.types = sorted(s.name for s in domain.schemas), domain.types
        self.arity = max([1, *(len(schema.types) for schema in domain.schemas)])
        self.sizes = ROLES * len(self.unary) + len(self.types), ROLES * max(len(self.binary), 1)


class Staging:
    """Describes states as scenes, all with room for the same number of objects."""

    def __init__(self, domain: Domain, objects: int) -> None:
        self._layout, self._objects = _Layout(domain), objects
        self._facts, self._actions = lru_cache(1 << 14)(self._arrays), lru_cache(None)(self._rows)

    def __call__(self, places: Sequence[Place], width: int) -> Scene:
        pairs = [self._facts(env.task, state.facts) for env, state, _ in places]
        unary, binary = (np.array(part, np.float32) for part in zip(*pairs, strict=True))
        # A bound on the steps changes little, and a new problem has another.
        left = [(env.horizon - state.steps) * (not env.at_most) for env, state, _ in places]
        clock = np.repeat(np.array(left)[:, None, None] > CLOCK, self._objects, axis=1)
        counts = np.array([len(env.task.problem.objects) for env, *_ in places])
        actions = np.full((len(places), width - 1, 1 + self._layout.arity), -1, np.int32)
        for row, (env, _, names) in zip(actions, places, strict=True):
            if names:
                row[: len(names)] = [*map(self._actions(env.task).__getitem__, names)]
        real = np.arange(self._objects) < counts.clip(1)[:, None]
        return Scene(np.concatenate([unary, clock], axis=2), binary, real, actions)

    def _rows(self, task: Task) -> dict[str, list[int]]:
        layout, places = self._layout, {name: i for i, name in enumerate(task.problem.objects)}
        rows = {
            name: [layout.schemas.index(action.words[0]), *(places[w] for w in action.words[1:])]
            for name, action in task.actions.items()
        }
        return {name: row + [-1] * (1 + layout.arity - len(row)) for name, row in rows.items()}

    def _arrays(self, task: Task, facts: int) -> tuple[np.ndarray, np.ndarray]:
        layout, count, own = self._layout, self._objects, task.problem
        unary = np.zeros((count, layout.sizes[0]), np.int8)
        binary = np.zeros((count, layout.sizes[1], count), np.int8)
        places = {name: i for i, name in enumerate(own.objects)}
        for name, types in own.objects.items():
            unary[places[name], ROLES * len(layout.unary) :] = [t in types for t in layout.types]
        unmet = task.unmet(facts)
        roles: list[list[Atom]] = [
            [*task.static, *task.listed(facts)],
            task.listed((task.wanted | task.unwanted) & ~unmet),
            task.listed(unmet),
        ]
        for role, atom in ((i, a) for i, atoms in enumerate(roles) for a in atoms if a[0] != "="):
            ends, value = [places[w] for w in atom[1:]], -1 if role and atom in own.unwanted else 1
            if len(ends) < 2:
                unary[ends or slice(None), ROLES * layout.unary.index(atom[0]) + role] = value
            for i, j in combinations(range(len(ends)), 2):
                binary[ends[i], ROLES * layout.binary.index((atom[0], i, j)) + role, ends[j]] = (
                    value
                )
        return unary, binary


class Relational(Network):
    compiled = lists_actions = True

    def __init__(self, domain: Domain, seed: int) -> None:
        layout, rng = _Layout(domain), np.random.default_rng(seed)
        (unary, binary), arity = layout.sizes, layout.arity
        shapes = [
            (unary + len(CLOCK) + 1, WIDTH),
            ((2 * binary + 3) * WIDTH, 2 * WIDTH),
            (2 * WIDTH, WIDTH),
            ((arity + 1) * WIDTH + arity**2 * binary + len(layout.schemas), 2 * WIDTH),
            (2 * WIDTH, 2 * WIDTH),
            (2 * WIDTH, 1),
            (2 * WIDTH, WIDTH),
            (WIDTH, 1),
        ]
        self.weights = [np.float32(rng.normal(0, s[0] ** -0.5, s) * (s[1] > 1)) for s in shapes]

    def apply(self, bound: Weights, features: Scene) -> Heads:
        first, gather, update, *action_layers, pooled, flow = bound
        unary, binary, real, actions = features
        n, objects = real.shape
        links = jnp.concatenate([binary, binary.swapaxes(1, 3)], axis=2)
        links = (links / jnp.abs(links).sum(axis=3, keepdims=True).clip(1)).reshape(n, -1, objects)
        start = unary @ first[:-1] + first[-1]

        def overall(x: Array) -> Array:
            return jnp.where(real[..., None], x, -9).max(axis=1, keepdims=True)

        def one_round(x: Array, _: None) -> tuple[Array, None]:
            heard = (links @ x).reshape(n, objects, -1)
            every = jnp.concatenate([x, start, jnp.broadcast_to(overall(x), x.shape), heard], 2)
            return normalise(x + jax.nn.silu(every @ gather) @ update), None

        x = jax.lax.scan(one_round, normalise(start), length=ROUNDS)[0]
        width = actions.shape[1]
        ends = jax.nn.one_hot(actions[..., 1:], objects)
        own, rows = actions[..., 1:], jnp.arange(n)[:, None, None, None]
        between = binary[rows, own[..., None], :, own[:, :, None]]
        between *= (jnp.minimum(own[..., None], own[:, :, None]) >= 0)[..., None]
        parts = [
            (ends.reshape(n, -1, objects) @ x).reshape(n, width, -1),
            jnp.broadcast_to(overall(x), (n, width, WIDTH)),
            4 * between.reshape(n, width, -1),
        ]
        schemas = len(action_layers[0]) - sum(part.shape[2] for part in parts)
        scores = jnp.concatenate([*parts, 4 * jax.nn.one_hot(actions[..., 0], schemas)], axis=2)
        for layer in action_layers[:-1]:
            scores = jax.nn.silu(scores @ layer)
        logits = jnp.pad((scores @ action_layers[-1])[..., 0], ((0, 0), (0, 1)))
        mean = (x * real[..., None]).sum(axis=1) / real.sum(axis=1, keepdims=True)
        summary = jnp.concatenate([overall(x)[:, 0], mean], axis=1)
        return Heads(logits, None, (jax.nn.silu(summary @ pooled) @ flow)[:, 0])

    def module(self, weights: Weights) -> Weights:
        return weights
