import numpy as np
import pytest
from scipy.special import rel_entr
from support import SMALL, Counted, words

import anabranch as ab
from anabranch.envs import PythonReward, Sequences


@pytest.fixture(scope="module")
def sampler():
    env = Sequences("ACGT", 4, PythonReward(Counted(), cheap=True), order="ends")
    return ab.train(env, steps=4, batch_size=16, **SMALL)


def test_sample_log_prob_and_evaluate_describe_one_distribution(sampler):
    every, chances = sampler.distribution()
    assert 40 < len(sampler.snapshot.recall.states) < 200 and chances.sum() == pytest.approx(1)
    np.testing.assert_allclose(np.exp(sampler.log_prob(every.objects)), chances, rtol=1e-4)
    drawn = sampler.sample(100_000).objects
    counts = dict(zip(*np.unique(drawn, return_counts=True), strict=True))
    gaps = [
        (counts.get(word, 0) - 1e5 * p) ** 2 / (1e5 * p)
        for word, p in zip(every.objects, chances, strict=True)
    ]
    assert sum(gaps) < 255 + 4 * 23
    target = np.exp(every.log_rewards) / np.exp(every.log_rewards).sum()
    assert sampler.result["tv"] == pytest.approx(np.abs(target - chances).sum() / 2, abs=1e-5)
    _, alone = sampler.policy_alone().distribution()
    assert rel_entr(target, chances).sum() < rel_entr(target, alone).sum()


def test_the_known_mass_is_estimated_where_it_cannot_be_listed(sampler, monkeypatch):
    exact = sampler.log_prob(words("ACGT", 4))
    known = sampler.evaluator.graph.readable(sampler.snapshot.recall.states[:1])
    monkeypatch.setattr("anabranch.evaluation.likelihood.max_states", lambda graph: 1)
    for samples, tolerance in [(16_384, 0.04), (64, 0.25)]:
        monkeypatch.setattr("anabranch.evaluation.evaluator.MASS_SAMPLES", samples)
        sampler.snapshot.recall.log_mass = None
        expected = exact[words("ACGT", 4).index(known[0])]
        assert sampler.log_prob(known)[0] == pytest.approx(expected, abs=tolerance)
