import csv
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import anabranch as ab
from anabranch import tasks
from anabranch.envs import TableReward
from anabranch.formats import tables, uai
from anabranch.formats.text import as_text

MODEL = "MARKOV\n2\n2 3\n1\n2 1 0\n6\n1 2\n3 4\n5 0\n"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def write(text, name="file.csv", encoding="utf-8"):
        (folder / name).write_bytes(text.encode(encoding))
        return folder / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        MODEL,
        MODEL.replace("\n", " "),
        "\ufeff" + MODEL.replace("\n", "\r\n\r\n").lower(),
        "# a model\n" + MODEL.replace("MARKOV", "BAYES").replace("6\n", "6 # entries\n"),
    ],
)
def test_the_last_variable_of_a_scope_runs_fastest(file, text):
    sizes, [(scope, table)] = uai.read_model(file(text))
    assert (sizes, scope) == ([2, 3], (1, 0))
    np.testing.assert_allclose(np.exp(table), [[1, 2], [3, 4], [5, 0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: the file ends before MARKOV"),
        (MODEL.replace("5 0", "5"), "ends before an entry of table 0"),
        (MODEL.replace("3 4", "3 -4"), "line 8: .*'-4'"),
        (MODEL.replace("3 4", "3 nan"), "line 8"),
        (MODEL.replace("2 1 0", "2 1 2"), "line 5: .*from 0 to 1"),
        (MODEL.replace("2 1 0", "2 1 1"), "twice"),
        (MODEL.replace("6\n", "1000000000000\n"), "line 6"),
        (MODEL + "7", "line 10: unexpected '7'"),
    ],
)
def test_a_bad_model_names_the_line(file, text, message):
    with pytest.raises(ab.InputError, match=message):
        uai.read_model(file(text))


@given(
    st.lists(st.sampled_from([*MODEL.split(), "-1", "x", "1e999", "999999999", "²"]), max_size=16)
)
def test_any_tokens_are_read_or_refused(file, tokens):
    try:
        sizes, factors = uai.read_model(file(" ".join(["MARKOV", *tokens])))
    except ab.InputError as error:
        assert "line 1" in str(error)
    else:
        assert all(table.shape == tuple(sizes[v] for v in scope) for scope, table in factors)


def test_evidence_in_both_layouts(file):
    for text, expected in [
        ("2 0 1 1 2", {0: 1, 1: 2}),
        ("1\n1 1 2", {1: 2}),
        ("1 1 2", {1: 2}),
        ("0", {}),
        ("1\n0", {}),
        ("", {}),
    ]:
        assert uai.read_evidence(file(text), [2, 3]) == expected
    for text in ("1 0 2", "2 0 1", "2 0 1 0 0", "2\n1 0 1\n1 0 0 0"):
        with pytest.raises(ab.InputError, match="line"):
            uai.read_evidence(file(text), [2, 3])
    with pytest.raises(ab.InputError, match="zero for every assignment"):
        ab.envs.FactorGraph.read(file(MODEL, "m.uai"), file("2 0 1 1 2"))


@pytest.mark.parametrize(
    "text",
    [
        "sequence,reward\nAC,0.5\nNA,2\nCA,0\n",
        "\ufeffSequence;Reward\r\nAC;0,5\r\n\r\nNA;2\r\n;\r\nCA;0",
        "My assay, week 3\n\nid\tsequence\treward\n1\tAC\t0.5\n2\tNA\t2\n3\tCA\t0\n",
        "Title,,\n,,\n,word,score\n0, AC , 5e-1\n1,NA,2.0\n2,CA,0\n",
        "sequence,reward\nAC,0.5\nNA,2\nCA,0\nTotal,2.5\n",
        "Exported by,someone\nid,sequence,reward\n1,AC,.5\n2,NA,2\n3,CA,0\n",
        'sep=,\n"reward","sequence",\n"0,5",AC,\n2,NA,\n0,CA,\n2,NA,\n',
        f"object,log_reward\nAC,{math.log(0.5)}\nNA,{math.log(2)}\nCA,-inf\n",
    ],
)
def test_tables_as_people_save_them(file, text):
    expected = {"AC": math.log(0.5), "NA": math.log(2), "CA": -math.inf}
    assert TableReward.read(file(text)).log_rewards == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "two or more columns"),
        ("AC,1\nCA,2\n", "line 1: expected a header"),
        ("s,a,b\nAC,1,2\n", "--column"),
        ("s,y\nAC,1\nCA,\n", "line 3: CA has no finite y"),
        ("s,y\nAC,1\nAA,1\nCA,high\n", "line 4, column 'y': 'high' is not a number"),
        ("s;y\nAC;1,234\n", "ambiguous comma"),
        ("s,y\nAC,0,5\nAA,1\nCA,2\n", "line 2: more cells"),
        ("s,y\nAC,-1\n", "name it log_reward"),
        ("s,y\nAC,1\nAC,2\n", "line 3: AC appears again"),
    ],
)
def test_an_unclear_table_names_the_cause(file, text, message):
    with pytest.raises(ab.InputError, match=message):
        TableReward.read(file(text))


def test_another_encoding_is_named(file):
    path = file("mot,récompense\nAC,1\n", encoding="cp1252")
    with pytest.raises(ab.InputError, match="--encoding"):
        TableReward.read(path)
    assert TableReward.read(path, encoding="cp1252").log_rewards == {"AC": 0}


def test_a_tables_objects_take_the_spaces_spelling(file):
    assert tasks.build(file("s,y\nac,1\nCA,1\n")).log_reward.log_rewards == {"AC": 0, "CA": 0}
    sets = ab.envs.Sets("ab", file('object,log_reward\n"[""b"",""a""]",3\n'))
    assert sets.log_reward(("a", "b")) == 3


def test_text_stays_text_in_a_spreadsheet(file):
    texts, path = ["=1+1", "-A", "@x", "'=x", "'a", 'a"b,c'], file("")
    tables.write_table(path, ["object", "log_reward"], [(text, -1.5) for text in texts])
    with path.open() as written:
        assert all(
            cell[0] not in "=+-@" and value == "-1.5"
            for cell, value in list(csv.reader(written))[1:]
        )
    assert tables.read_table(path).texts(0) == texts


def test_equal_objects_have_one_text():
    class Plain:
        def __init__(self, x):
            self.x = x

    assert as_text(frozenset("ba")) == '["a", "b"]' and as_text((3, np.int32(17))) == "[3, 17]"
    assert as_text(Plain(1)) == as_text(Plain(1)) != as_text(Plain(2))
