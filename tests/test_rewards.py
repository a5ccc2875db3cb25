import json
import os
import sys

import numpy as np
import pytest
from support import SMALL, Counted, grid

import anabranch as ab
from anabranch.envs import PythonReward, Sequences


def paid(run):
    return dict(map(json.loads, (run / "rewards.jsonl").read_text().splitlines()))


def test_every_call_is_counted_and_none_is_repeated(tmp_path):
    score = Counted()
    env = Sequences("ACGT", 6, score)
    sampler = ab.train(env, steps=40, recipe="paper", search_budget=256, out=tmp_path, **SMALL)
    assert sampler.result["reward_calls"] == len(score.calls) and sampler.result["tv"] is None
    samples, before = sampler.sample(300), len(score.calls)
    assert len(samples.objects) == 300 and len(score.calls) == before
    assert samples.log_rewards.tolist() == list(map(Counted.truth, samples.objects))
    ab.load(tmp_path, env=env).evaluate(200)
    resumed = ab.resume(tmp_path, env=env, steps=60)
    assert len(score.calls) == len(set(score.calls)) == resumed.reward_calls > before
    assert paid(tmp_path) == {word: Counted.truth(word) for word in score.calls}


@pytest.mark.parametrize("recipe", ["default", "paper"])
@pytest.mark.parametrize("budget", [3, 150])
def test_the_budget_is_never_overrun(recipe, budget):
    score = Counted()
    sampler = ab.train(Sequences("ACGT", 8, score), reward_calls=budget, recipe=recipe, **SMALL)
    sampler.evaluate()
    assert budget - 32 <= len(score.calls) == sampler.reward_calls <= budget
    assert sampler.result["stopped_by"] == "reward_calls"
    assert recipe == "paper" or sampler.result["steps"] >= 512
    sampler.search().run(300)


def test_a_jax_reward_counts_trajectories_or_under_a_budget_distinct_objects():
    assert ab.train(grid(3), steps=10, recipe="on-policy", **SMALL).reward_calls == 160
    assert (
        ab.train(grid(3), steps=50, recipe="on-policy", reward_calls=99, **SMALL).reward_calls == 9
    )


@pytest.mark.parametrize(
    "result", [np.nan, np.inf, None, "1.5", [1.0, 2.0], KeyError("x")], ids=repr
)
def test_a_broken_reward_names_the_object_and_keeps_what_was_paid_for(result, tmp_path):
    calls = []

    def score(word):
        calls.append(word)
        if len(calls) < 25:
            return 1.0
        if isinstance(result, Exception):
            raise result
        return result

    with pytest.raises(ab.InputError) as raised:
        ab.train(Sequences("ACGT", 8, score), steps=50, out=tmp_path, **SMALL)
    assert calls[-1] in str(raised.value) and list(paid(tmp_path)) == calls[:24]
    mended = Counted()
    with pytest.warns(UserWarning, match="reward's code is not what"):
        ab.resume(tmp_path, log_reward=mended, steps=5)
    assert not set(mended.calls) & set(calls[:24])


def test_a_batched_reward_keeps_its_good_results(tmp_path):
    reward = PythonReward(lambda batch: [np.nan] + [0.0] * (len(batch) - 1), batched=True)
    with pytest.raises(ab.InputError, match="is nan"):
        ab.train(Sequences("ACGT", 12, reward), steps=5, recipe="on-policy", out=tmp_path, **SMALL)
    assert len(paid(tmp_path)) == 15
    with pytest.raises(ab.InputError, match="expected 8 numbers and got 1"):
        ab.check(Sequences("ACGT", 12, PythonReward(lambda batch: [0.0], batched=True)))


def test_a_broken_jax_reward_names_the_object():
    env = Sequences("AB", 2, ab.envs.JaxReward(lambda w: 0.0 / (2 - w.sum())))
    with pytest.raises(ab.InputError, match="of BB is nan"):
        ab.train(env, steps=50, **SMALL)


def test_workers_give_the_same_run_and_import_no_jax():
    parent = os.getpid()

    def score(word):
        assert os.getpid() == parent or "jax" not in sys.modules
        return word.count("A") + 1e-9 * (os.getpid() != parent)

    here, there = (
        ab.train(Sequences("ACGT", 6, score), steps=8, workers=w, **SMALL) for w in (0, 2)
    )
    assert here.sample(50).objects == there.sample(50).objects
    assert here.reward_calls == there.reward_calls
    assert (there.sample(20).log_rewards % 1 > 0).all()


def test_a_table_without_a_row():
    with pytest.raises(ab.InputError, match="no row for B"):
        ab.train(Sequences("AB", 1, {"A": 0.0}), steps=5, **SMALL)
    env = Sequences("AB", 1, ab.envs.TableReward({"A": 0.0}, default=-np.inf))
    assert ab.train(env, steps=200, **SMALL).result["tv"] < 0.01


def test_a_cheap_python_reward_is_evaluated_exactly():
    score = Counted()
    sampler = ab.train(Sequences("ACG", 3, PythonReward(score, cheap=True)), steps=100, **SMALL)
    assert sampler.result["tv"] < 0.1 and len(score.calls) == sampler.reward_calls == 27
