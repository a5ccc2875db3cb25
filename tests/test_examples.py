import re
import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent


def run(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_dna_design():
    found = run("dna_design")
    assert found["ranked"][0][0] == 18 and len(found["ranked"]) > 100
    assert np.mean(found["samples"].log_rewards) > 12


def test_molecules():
    pytest.importorskip("rdkit")
    found = run("molecules")
    assert found["mean_qed"] > 0.8 and len(set(found["samples"].objects)) > 150


@pytest.mark.parametrize("name", ["jax_environment", "new_objective", "torch_policy"])
def test_examples_reach_their_target(name):
    if "torch" in name:
        pytest.importorskip("torch")
    assert run(name)["sampler"].evaluate()["tv_policy"] < 0.05


PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python\n" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_in_the_docs_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S)), names)
    assert "ab" in names
