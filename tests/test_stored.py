"""What format 1 stored must always open. Never write these folders again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import anabranch as ab

STORED = Path(__file__).parent / "stored"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "stored"))


def test_a_run(stored):
    sampler = ab.load(stored / "run")
    np.testing.assert_allclose(sampler.log_prob([[0, 0], [1, 2]]), EXPECTED["run"], atol=1e-4)
    assert ab.resume(stored / "run", steps=66, progress=False).result["steps"] == 66


def test_a_schema(stored):
    schema = ab.schemas.load(stored / "schema")
    assert [list(edge) for edge in schema.edges] == EXPECTED["edges"]
    np.testing.assert_allclose(schema.ancestor_probability, EXPECTED["ancestors"], atol=1e-6)


def test_a_campaign(stored):
    with ab.campaign(stored / "campaign") as campaign:
        assert campaign.measurements == {"AC": [2.0, 1.5], "CC": [0.25]}
