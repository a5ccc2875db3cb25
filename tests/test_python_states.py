from dataclasses import dataclass

import numpy as np
import pytest
from support import SMALL, Counted, SubsetsWithParents

import anabranch as ab


@dataclass(frozen=True)
class Add:
    by: int


@dataclass(frozen=True)
class Multiply:
    by: int


class OneChoice:
    is_tree = True

    def __init__(self, *choices):
        self.choices = choices

    def start(self):
        return ()

    def actions(self, state):
        return [] if state else range(len(self.choices))

    def step(self, state, i):
        return self.choices[i]

    def log_reward(self, state):
        return self.choices.index(state)


class Line:
    def start(self):
        return (0,)

    def actions(self, state):
        return ["on"] * (state[0] < 40)

    def step(self, state, action):
        return (state[0] + 1,)

    def parents(self, state):
        return [((state[0] - 1,), "on")] * (state[0] > 0)

    def can_stop(self, state):
        return True

    def log_reward(self, state):
        return 0.0


def test_different_states_never_share_a_reward():
    search = ab.Search(OneChoice(Add(2), Multiply(2)))
    search.exhaust()
    assert search.log_z == pytest.approx(np.log1p(np.e))
    with pytest.raises(ab.InputError, match="two different states read 1"):
        ab.check(OneChoice(1, "1"))


def test_objects_are_read_back_from_text_and_strangers_have_no_chance():
    sampler = ab.Trainer(Line(), data={"[3]": 0.0}, width=8).sampler().policy_alone()
    three, text, stranger = sampler.log_prob([(3,), "[3]", (-1,)])
    assert three == text > stranger == -np.inf
    assert len(set(ab.Campaign(Line()).propose(35).objects)) == 35


def test_forgetting_states_harms_no_listing_or_sample(monkeypatch):
    monkeypatch.setattr("anabranch.graphs.python.SPARE_STATES", 0)
    env = SubsetsWithParents("abcdefghi")
    trainer = ab.Trainer(env, width=8)
    trainer.step()
    samples = trainer.sampler().sample(600)
    trainer.advance(2)
    assert len(samples.objects) == 600 and len(trainer.graph.interner.by_number) < 512
    env.log_reward = ab.envs.PythonReward(env.truth, cheap=True)
    assert 0 < ab.train(env, steps=3, **SMALL).result["tv"] < 1


def test_without_a_folder_the_error_holds_the_scores():
    score = Counted()
    env = ab.envs.Sequences("ACGT", 8, lambda word: score(word) if len(score.calls) < 9 else None)
    with pytest.raises(ab.InputError) as raised:
        ab.train(env, steps=5, **SMALL)
    assert raised.value.scores == {word: Counted.truth(word) for word in score.calls}
    assert len(ab.Trainer(env, data=raised.value.scores).memory) == 9
