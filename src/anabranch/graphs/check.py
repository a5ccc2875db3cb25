"""The rules that an environment must keep for its sampler to be unbiased."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from anabranch.arrays import STOP, States, chunks, random_choice
from anabranch.errors import TooLarge
from anabranch.graphs.base import Graph, Indices
from anabranch.graphs.listing import CHUNK, PROBES, fail_where, list_states
from anabranch.graphs.scorer import Scorer

THOROUGH_ROUNDS = 8
THOROUGH_STATES = 50_000
COSTLY_CALLS = 8


def check_quickly(graph: Graph, seed: int = 0) -> States:
    """Walks to the far end and back. Calls no reward; returns the objects that it passed."""
    rng = np.random.default_rng(seed)
    roots = states = graph.roots[np.arange(PROBES) % len(graph.roots)]
    has_parents = np.asarray(graph.masks(roots).incoming).any(axis=1)
    fail_where(graph, roots, has_parents, "the start has no parents, but `incoming` marks some at")
    trail, objects = [], []
    for depth in range(graph.max_steps + 1):
        legal, incoming = map(np.asarray, graph.masks(states))
        fail_where(graph, states, ~legal.any(axis=1), "dead end: no action and no stop at")
        _undo(graph, states, random_choice(rng, incoming))
        trail.append(states)
        objects.append(states[legal[:, STOP]])
        actions = random_choice(rng, legal[:, :STOP])
        if (actions == STOP).all():
            break
        if depth == graph.max_steps:
            rule = f"no cycle, and no path over max_steps ({depth}), is allowed: one goes on from"
            fail_where(graph, states, actions != STOP, rule)
        states = _step(graph, states, actions)
    middles = np.array(trail)[rng.integers(len(trail), size=PROBES), np.arange(PROBES)]
    for starts in (states, middles):
        _walk_back(graph, starts, roots, rng)
    return np.concatenate(objects)


def check_thoroughly(graph: Graph, scorer: Scorer, seed: int) -> None:
    """More walks, every edge of a small graph, and some rewards."""
    objects = np.concatenate([check_quickly(graph, seed + i) for i in range(THOROUGH_ROUNDS)])
    with contextlib.suppress(TooLarge):
        listing = list_states(graph, THOROUGH_STATES)
        for _, (states,) in chunks(min(CHUNK, len(listing.states)), listing.states):
            legal = np.asarray(graph.masks(states).legal)
            fail_where(graph, states, ~legal.any(axis=1), "dead end: no action and no stop at")
            sources, actions = np.nonzero(legal[:, :STOP])
            for _, edges in chunks(len(states), states[sources], actions.astype(np.int32)):
                _step(graph, *edges)
        objects = listing.states[listing.can_stop]
    objects = np.random.default_rng(seed).permutation(np.unique(objects, axis=0))
    scorer.inspect(objects if scorer.is_cheap else objects[:COSTLY_CALLS])
    for _, (states,) in chunks(PROBES, np.concatenate([graph.roots, objects[:CHUNK]])):
        view = graph.view(states)
        for name, values in (("features", view.features), ("energy", view.energy)):
            if values is not None:
                finite = np.isfinite(values).reshape(PROBES, -1).all(axis=1)
                fail_where(graph, states, ~finite, f"{name} must be finite, and is not at")


def _marked(mask: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return (mask & (np.arange(mask.shape[1]) == columns[:, None])).any(axis=1)


def _step(graph: Graph, states: States, actions: Indices) -> States:
    children, slots = map(np.asarray, graph.step(states, actions))
    unmarked = (actions != STOP) & ~_marked(np.asarray(graph.masks(children).incoming), slots)
    rule = "the masks must agree: `incoming` lacks the slot that `step` gave for"
    fail_where(graph, children, unmarked, rule)
    parents, undone = map(np.asarray, graph.undo(children, slots))
    differs = (parents != states).any(axis=1) | (undone != actions)
    fail_where(graph, states, differs, "undo must invert step, and does not for a step from")
    return children


def _undo(graph: Graph, states: States, slots: Indices) -> States:
    parents, actions = map(np.asarray, graph.undo(states, slots))
    moves = np.asarray(graph.masks(parents).legal)[:, :STOP]
    rule = "the masks must agree: `undo` gives an action that is not legal, back from"
    fail_where(graph, states, (slots != STOP) & ~_marked(moves, actions), rule)
    children, redone = map(np.asarray, graph.step(parents, actions))
    differs = (children != states).any(axis=1) | (redone != slots)
    fail_where(graph, states, differs, "undo must invert step, and does not for a parent of")
    return parents


def _walk_back(graph: Graph, states: States, roots: States, rng: np.random.Generator) -> None:
    for _ in range(graph.max_steps):
        slots = random_choice(rng, graph.masks(states).incoming)
        if (slots == STOP).all():
            break
        states = _undo(graph, states, slots)
    rule = "the start must reach every parent, but a walk back ends at"
    fail_where(graph, states, (states != roots).any(axis=1), rule)


def require_objects(graph: Graph, objects: Sequence[Any]) -> States:
    """The states of a user's objects, each of which the sampler must be able to give."""
    states = graph.encode(objects)
    rng = np.random.default_rng(0)
    for _, (ends,) in chunks(PROBES if len(states) <= 1024 else CHUNK, states):
        sound, here = np.array(graph.masks(ends).legal)[:, STOP], ends
        for _ in range(graph.max_steps):
            slots = random_choice(rng, graph.masks(here).incoming)
            if (slots == STOP).all():
                break
            parents, actions = map(np.asarray, graph.undo(here, slots))
            moves = np.asarray(graph.masks(parents).legal)[:, :STOP]
            redone = np.asarray(graph.step(parents, actions)[0])
            sound &= (slots == STOP) | (_marked(moves, actions) & (redone == here).all(axis=1))
            here = parents
        fail_where(graph, ends, ~sound | (here != graph.roots[0]).any(axis=1), "the space lacks")
    return states
