import csv
from pathlib import Path

import numpy as np
import pytest
from support import SMALL, Counted, Subsets, words

import anabranch as ab
from anabranch.design.proposals import varied
from anabranch.design.results import read_results
from anabranch.design.surrogate import GaussianProcess
from anabranch.envs import Sequences


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr("anabranch.design.proposals.STEPS", 96)


def test_data_costs_no_calls_and_stays_with_the_run(tmp_path):
    score = Counted()
    env, known = Sequences("ACG", 3, score), words("ACG", 3)[:20]
    data = {word: Counted.truth(word) for word in known}
    whole = ab.train(env, data=data, steps=40, **SMALL)
    assert whole.reward_calls == len(score.calls) == 7 and not set(score.calls) & set(known)
    ab.train(env, data=data, steps=9, out=tmp_path, **SMALL)
    resumed = ab.resume(tmp_path, env=env, steps=40)
    assert resumed.sample(50).objects == whole.sample(50).objects
    assert len(ab.load(tmp_path, env=env).sample(500).log_rewards) and len(score.calls) == 14


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"AC": 0.0}, "the space lacks AC"),
        ({"AXC": 0.0}, "unknown letter"),
        ({"AAC": np.nan}, "of AAC is nan"),
        ([("AAC", 1), ("AAC", 2)], "two different"),
    ],
)
def test_bad_data_names_the_object(data, message):
    with pytest.raises(ab.InputError, match=message):
        ab.train(Sequences("ACG", 3, len), data=data, steps=1)


def test_the_gaussian_process_is_sure_only_near_its_data():
    process, x = GaussianProcess(lambda xs: np.array(xs)[:, None]), np.linspace(0, 3, 40)
    process.fit(list(x), 100 + np.sin(2 * x), np.ones(40))
    mean, deviation = process.predict([1.01, 2.5, 30.0])
    np.testing.assert_allclose(mean[:2], 100 + np.sin([2.02, 5]), atol=0.03)
    assert deviation[2] > 10 * deviation[:2].max()


def test_a_batch_prefers_a_distant_candidate_to_a_near_copy():
    features = np.array([[0.0], [0.01], [5.0]])
    assert varied(features, np.array([1.0, 0.99, 0.9]), 2) == [0, 2]


@pytest.mark.parametrize("minimize", [False, True])
def test_rounds_find_better_objects_and_repeat_none(minimize):
    sign, campaign = -1 if minimize else 1, ab.Campaign(Sequences("ACGT", 6, {}), minimize=minimize)
    first = campaign.propose(60).objects
    campaign.tell({word: sign * Counted.truth(word) for word in first})
    second, third = campaign.propose(20), campaign.propose(20)
    assert len({*first, *second.objects, *third.objects}) == 100 and len(campaign.pending) == 40
    truth = np.array(list(map(Counted.truth, second.objects)))
    assert truth.mean() > np.mean(list(map(Counted.truth, first))) + 1.5
    assert np.abs(sign * second.predicted - truth).mean() < 1.5


def test_a_python_environment_with_a_users_surrogate():
    class Size:
        def fit(self, objects, values, replicates):
            self.seen = dict(zip(objects, zip(values, replicates, strict=True), strict=True))

        def predict(self, objects):
            return [len(obj) for obj in objects], np.zeros(len(objects))

    env = Subsets("abcde")
    campaign = ab.Campaign(env, surrogate=Size())
    campaign.tell(
        [(frozenset("a"), 1), (frozenset("a"), 2), (frozenset("abcde"), None), (frozenset(), 0)]
    )
    assert campaign.propose(1).objects == [frozenset("abcde")]
    assert campaign.surrogate.seen[frozenset("a")] == (1.5, 2) and not env.scored
    campaign.tell({frozenset("abcde"): None})
    assert all(len(obj) == 4 for obj in campaign.propose(3).objects)
    with pytest.raises(ab.InputError, match="ask for fewer"):
        campaign.propose(30)


def test_failed_wells_and_replicates(tmp_path):
    path = tmp_path / "plate.csv"
    path.write_text("Well;Sequence;Rep 1;Rep 2\nA1;AC;1,5;#DIV/0!\nA2;CA;failed;\nA3;AA;-2;3\n")
    values = [(text, None if np.isnan(value) else value) for text, value in read_results(path)]
    assert values == [("AC", 1.5), ("CA", None), ("AA", -2), ("AC", None), ("CA", None), ("AA", 3)]
    path.write_text("sequence,od,yield\nAC,1,2\n")
    with pytest.raises(ab.InputError, match="--column"):
        read_results(path)


def test_a_campaign_through_the_command(cli):
    assert "no campaign" in cli("propose", fails=True)
    Path("old.csv").write_text(
        "sequence,y\n"
        + "".join(f"{w},{Counted.truth(w)}\n" for w in [*words("ACG", 4)[::3], "GGGG"])
    )
    assert cli("tell old.csv")["measured"] == 28
    assert "told before" in cli("tell old.csv", fails=True)
    out = cli("propose -n 6")["out"]
    with Path(out).open() as file:
        rows = list(csv.DictReader(file))
    assert len({row["object"] for row in rows} - set(words("ACG", 4)[::3])) == 6
    with Path(out).open("w") as file:
        table = csv.DictWriter(file, rows[0])
        table.writeheader()
        table.writerows([row | {"value": 9 if i else ""} for i, row in enumerate(rows[:5])])
    told = cli(f"tell {out}")
    assert [told[k] for k in ("results", "failed", "pending", "best_value")] == [4, 1, 1, 9]
    assert "exists" in cli(f"propose --out {out}", fails=True)
    Path("bad.csv").write_text("sequence,y\nAAAA,1\nAAXA,2\n")
    assert "AAXA" in cli("tell bad.csv", fails=True)
    with ab.campaign("campaign") as campaign:
        assert len(campaign.measurements) == 32
