from functools import partial
from pathlib import Path

import pytest

import anabranch as ab
from anabranch.experiments import paper
from anabranch.training.config import Config


def test_figure2(cli):
    mcds, mcts = cli("reproduce figure2")["figure2"]
    assert mcds["tv"] < 1e-6 and mcts["tv"] > 0.5
    assert Path("reproduction/figure2.png").stat().st_size > 5000


def test_every_experiment_has_valid_settings():
    panels = [panel for make in [*paper.CURVES.values(), paper.table4] for panel in make()]
    recipes = {Config.of(**o).recipe for panel in panels for o in panel.settings.values()}
    assert recipes == {"on-policy", "paper"}


def test_curves_resume_and_timings_are_relative(tmp_path, monkeypatch):
    settings = {"on-policy": paper.ON_POLICY, "MCDS": paper.searching(64)}
    tiny = [paper.Panel("tiny", partial(ab.envs.Hypergrid, 2, 3), settings, 8)]
    monkeypatch.setitem(paper.CURVES, "mix", lambda: tiny)
    monkeypatch.setattr(paper, "table4", lambda: tiny)
    ab.reproduce("mix", tmp_path / "a", seeds=1)
    longer = ab.reproduce("mix", tmp_path / "a", seeds=1, steps=16)
    assert longer == ab.reproduce("mix", tmp_path / "b", seeds=1, steps=16)
    assert len(list(tmp_path.glob("a/runs/*"))) == 2 and (tmp_path / "a" / "mix.csv").exists()
    assert ab.reproduce("table4", tmp_path, seeds=1)["table4"][0]["ratio"] == pytest.approx(1)
