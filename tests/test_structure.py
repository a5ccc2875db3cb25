import csv
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest
import xlsxwriter

import anabranch as ab
from anabranch.formats.tables import read_table
from anabranch.inference.columns import prepare
from anabranch.inference.network_scores import BDeu, BGe
from anabranch.posterior.bits import as_masks


def collider(rows=120):
    a, b, noise = np.random.default_rng(0).normal(size=(3, rows)).round(3)
    return {"a": a, "b": b, "c": (a + b + noise / 2).round(3)}


def test_the_published_scores(data):
    for name, edges, kind, empty, known in [
        ("sachs_observational", "sachs_consensus_edges", BGe, -13392.995381, -10768.660693),
        ("asia_5000", "asia_edges", BDeu, -15224.746198, -11095.824183),
    ]:
        found = prepare(read_table(data / f"structure/{name}.csv"), "auto", (), (), None)
        graph = nx.DiGraph(read_table(data / f"structure/{edges}.csv").rows)
        masks = as_masks(nx.to_numpy_array(graph, found.names))
        score, nodes = kind(found.values, found.observed), np.arange(len(masks))
        assert score(nodes, 0 * masks).sum() == pytest.approx(empty, abs=1e-6)
        assert score(nodes, masks).sum() == pytest.approx(known, abs=1e-6)


@pytest.mark.parametrize("kind", [BGe, BDeu])
def test_every_complete_graph_scores_the_same(kind):
    values = np.random.default_rng(1).integers(4, size=(12, 5))
    score, full = kind(values, values >= 0), np.triu(np.ones((5, 5)), 1)
    first, second = (score(np.arange(5), as_masks(edges)).sum() for edges in (full, full.T))
    assert first == pytest.approx(second)


def test_every_kind_of_table_gives_the_same_answer(cli):
    frame = pl.DataFrame(collider())
    frame.write_parquet("t.parquet")
    Path("t.csv").write_text("Study\n\n" + frame.write_csv(separator=";").replace(".", ","))
    with xlsxwriter.Workbook("t.xlsx") as book:
        book.add_worksheet("Notes").write_column(0, 0, ["x", "y"])
        frame.write_excel(book, "Data", position="B3")
    expected = ab.structure(frame).edge_probability
    assert expected[0, 2] > 0.5 and expected[1, 2] > 0.5
    for name in ("t.parquet", "t.csv", "t.xlsx", "t.xlsx --sheet data"):
        np.testing.assert_allclose(cli(f"structure {name}")["edge_probability"], expected)
    assert "try Notes, Data" in cli("structure t.xlsx --sheet other", fails=True)
    assert "is an input" in cli("structure t.csv --out t.csv", fails=True)
    found = cli("structure t.csv --forbid a->c --require c->b --max-parents 1")
    assert found["edge_probability"][0][2] == 0 and found["edge_probability"][2][
        1
    ] == pytest.approx(1)


def test_awkward_columns_are_named():
    clean = collider()
    awkward = {"id": range(1000, 1120), "who": [f"p{i}" for i in range(120)], **clean}
    found = ab.structure(awkward | {"one": [1] * 120, "again": 2 * clean["a"]})
    assert found.variables == ["a", "b", "c"]
    assert [note.split("'")[1] for note in found.notes] == ["id", "who", "one", "again"]
    np.testing.assert_allclose(found.edge_probability, ab.structure(clean).edge_probability)
    holed = ab.structure(clean | {"b": [None, "NA", *clean["b"][2:]]})
    assert holed.details["rows"] == 118 and "'b' (2)" in holed.notes[0]
    graded = ab.structure(clean | {"b": np.arange(120) % 4})
    assert graded.details["score"] == "bdeu" and len(graded.notes) == 3
    percent = ab.structure(clean | {"b": [f"{x}%" for x in clean["b"]]})
    np.testing.assert_allclose(percent.edge_probability, found.edge_probability)
    with pytest.raises(ab.InputError, match="'#DIV/0!' is not a number"):
        ab.structure(clean | {"b": ["#DIV/0!", *np.arange(119) % 4]})
    with pytest.raises(ab.InputError, match="column 'b': 'low' is not a number"):
        ab.structure(clean | {"b": ["low", *clean["b"][1:]]})
    with pytest.raises(ab.InputError, match=r"missing cell, in 'b' \(100\)"):
        ab.structure(clean | {"b": [None] * 100 + [*clean["b"][:20]]})


def test_interventions_orient_an_edge():
    rng = np.random.default_rng(0)
    cause, is_set = rng.random(400) < 0.5, np.arange(400) < 200
    effect = np.where(is_set, rng.random(400) < 0.5, cause ^ (rng.random(400) < 0.1))
    table = {"cause": cause, "effect": effect, "set": np.where(is_set, "effect", "")}
    assert ab.structure(table, exclude="set").edge_probability[0, 1] == pytest.approx(0.5, abs=0.01)
    assert ab.structure(table, interventions="set").edge_probability[0, 1] > 0.99


def test_names_stay_text(tmp_path):
    found = ab.structure(
        dict(zip(["<script>$", 'a"b\\', "=1+1"], collider().values(), strict=True))
    )
    for suffix in ("csv", "dot", "svg"):
        found.write(tmp_path / f"out.{suffix}")
    assert "<script>" not in (tmp_path / "out.svg").read_text()
    assert r'label="a\"b\\"' in (tmp_path / "out.dot").read_text()
    assert "'=1+1" in {row[1] for row in csv.reader((tmp_path / "out.csv").open())}
    assert all(map(nx.is_directed_acyclic_graph, found.sample(20)))
