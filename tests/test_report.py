import base64
import re
from pathlib import Path

import numpy as np
from support import SMALL, Counted, Subsets, grid

import anabranch as ab


def test_seeds_share_a_band_and_the_page_stands_alone(cli):
    for name, options in {"a": {}, "b": {"seed": 1}, "c": {"recipe": "paper"}}.items():
        ab.train(grid(), steps=100, out=name, **SMALL, **options)
    cli("report a b c --out page.html")
    page = Path("page.html").read_text()
    assert "a and 1 more" not in page and page.count("The search DAG</h3>") == 2
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    (axes,) = ab.plots.curves(["a", "b", "c"], "loss").axes
    assert len(axes.lines) == 2 and len(axes.collections) == 1
    losses = [[line["loss"] for line in ab.load(run).history] for run in "ab"]
    np.testing.assert_allclose(axes.lines[0].get_ydata(), np.mean(losses, axis=0))


def test_a_users_text_stays_text_and_no_reward_is_called(tmp_path):
    calls = []
    env = ab.envs.Sets(["<script>", 'a"b', r"$\x$"], lambda items: calls.append(items) or 0.0)
    run = tmp_path / "<b>$^$"
    ab.train(env, steps=40, out=run, **SMALL)
    ab.train(env, steps=40, out=tmp_path / "other", recipe="on-policy", **SMALL)
    paid = len(calls)
    ab.write_report([run, tmp_path / "other"], tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "<b>" not in page
    assert "Learned against target" in page and "The search DAG" in page and len(calls) == paid
    images = [base64.b64decode(image) for image in re.findall(r"base64,([^\"]*)", page)]
    assert images and not any(b"<script" in image for image in images)


def test_a_users_environment_is_drawn_only_if_it_is_named(tmp_path):
    env, out = Subsets(), tmp_path / "page.html"
    ab.train(env, steps=40, out=tmp_path / "run", **SMALL)
    ab.write_report(tmp_path / "run", out)
    assert "--task file.py:name" in out.read_text() and "Best objects" in out.read_text()
    ab.write_report(tmp_path / "run", out, env=env)
    assert "The search DAG" in out.read_text()


def test_variety_measures():
    sampler = ab.train(ab.envs.Sequences("AC", 2, Counted()), steps=200, **SMALL)
    found = sampler.evaluate(true_samples=["AA", "AA", "CA", "AC"])
    assert found["top_log_reward"] == np.mean([2, 0.3, 1, 0])
    assert found["top_diversity"] == np.mean([0.5, 0.5, 1, 1, 0.5, 0.5])
    assert found["correlation"] > 0.99 and abs(found["eubo"] - found["log_z"]) < 0.05
