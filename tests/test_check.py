import jax.numpy as jnp
import numpy as np
import pytest
from support import Counted, Subsets, SubsetsWithParents

import anabranch as ab


class Square:
    max_steps = 6

    def start(self):
        return np.zeros(2, int)

    def legal(self, point):
        return point < 3

    def can_stop(self, point):
        return True

    def step(self, point, axis):
        return point.at[axis].add(1), axis

    def incoming(self, point):
        return point > 0

    def undo(self, point, axis):
        return point.at[axis].add(-1), axis

    def log_reward(self, point):
        return 0.0


def broken(base, **methods):
    return type("Broken", (base,), methods)()


FAULTS = {
    "undo must invert step": broken(Square, undo=lambda _, p, a: (p.at[a].set(0), a)),
    "masks must agree": broken(Square, incoming=lambda _, p: (p > 0) & (p < 3)),
    "dead end": broken(Square, can_stop=lambda _, p: p.sum() < 6),
    "no path over max_steps": broken(Square, max_steps=5),
    "start has no parents": broken(Square, incoming=lambda _, p: p >= 0),
    "start must reach every parent": broken(
        Square,
        legal=lambda _, p: (p < 3) & ((p.sum() > 0) | (jnp.arange(2) == 0)),
        incoming=lambda _, p: (p > 0) & ((p[0] > 0) | (p[1] > 1)),
    ),
    r"log-reward of \[2, 1\] is nan": broken(
        Square, log_reward=lambda _, p: jnp.where((p[0] == 2) & (p[1] == 1), jnp.nan, 0)
    ),
    "one number": broken(Square, log_reward=lambda _, p: p * 1.0),
    "energy must be finite": broken(Square, energy=lambda _, p: 1 / p.sum()),
    "integer or boolean": broken(Square, start=lambda _: np.zeros(2)),
    r"step returns \(child, slot\)": broken(Square, step=lambda _, p, a: p.at[a].add(1)),
    "cannot be traced": broken(Square, can_stop=lambda _, p: bool(p.sum() > 1)),
    "not a tree": broken(Subsets, is_tree=True),
    "not hashable": broken(Subsets, start=lambda _: set()),
    "no cycle": broken(Subsets, actions=lambda *_: "a", step=lambda _, s, a: s ^ {a}),
    "lacks": broken(Subsets, parents=lambda _, s: [(s - {a}, a) for a in sorted(s)[:1]]),
    "not legal there": broken(
        Subsets, parents=lambda _, s: [(s - {a}, a) for a in s] + [(s, "z")] * bool(s)
    ),
    "ZeroDivisionError": broken(Subsets, step=lambda *_: 1 / 0),
    "is not an environment": object(),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_broken_rule_is_named(message):
    with pytest.raises(ab.InputError, match=message):
        ab.check(FAULTS[message])


def test_sound_environments_pass():
    assert ab.check(Square()) == 0
    assert ab.check(Subsets()) == ab.check(SubsetsWithParents()) == 8


def test_training_checks_first():
    with pytest.raises(ab.InputError, match="undo must invert step"):
        ab.train(FAULTS["undo must invert step"], steps=1)


def test_the_checker_counts_its_calls():
    score = Counted()
    assert ab.check(ab.envs.Sequences("ACGT", 12, score)) == len(set(score.calls)) == 8


def test_a_large_python_graph_needs_parents_or_the_users_word(monkeypatch):
    monkeypatch.setattr("anabranch.graphs.interned.MAX_LISTED", 500)
    with pytest.raises(ab.InputError, match=r"parents.*is_tree"):
        ab.train(Subsets("abcdefghijkl"), steps=1)
