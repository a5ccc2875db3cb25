import errno
import gzip
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SMALL, Counted

import anabranch as ab
from anabranch.formats import bif, uai
from anabranch.formats.tables import read_table
from anabranch.schemas.reading import Columns, read_log
from anabranch.training.folder import RunFolder

XES = """<log><trace><event><string key="concept:name" value="a"/>
<date key="time:timestamp" value="2020-01-02T03:04:05+01:00"/></event>
<event><string key="concept:name" value="b"/>
<date key="time:timestamp" value="2020-01-03T03:04:05+01:00"/></event></trace></log>"""
BIF = """network n { } variable a { type discrete [ 2 ] { x, y }; }
variable b { type discrete [ 2 ] { u, v }; } probability ( a ) { table 0.5, 0.5; }
probability ( b | a ) { (x) 0.1, 0.9; default 0.3, 0.7; }"""


def read_any_log(path):
    return read_log(path, Columns())


READERS = {
    "m.uai": (uai.read_model, "MARKOV\n2\n2 3\n2\n1 0\n2 0 1\n2\n1 2\n6\n1 2 3 4 5 0\n"),
    "m.evid": (lambda path: uai.read_evidence(path, [2, 3]), "2 0 1 1 2\n"),
    "m.bif": (bif.read_network, BIF),
    "t.csv": (read_table, 'Title\n\na;b\n1,5;"x"\n2;y\n'),
    "l.csv": (
        read_any_log,
        "case,activity,time\n1,a,02/13/2020 10:00\n1,b,02/14/2020 9:30\n2,a,\n",
    ),
    "l.jsonl": (read_any_log, '{"episode":1,"event":"a","time":1}\n{"episode":1,"event":"b"}'),
    "l.xes": (read_any_log, XES),
}
PIECES = ["", "0", "1", "-1", "1e999", "nan", "9" * 20, *'(){}[];,"<>|\n\0²é ']
EDITS = st.tuples(st.integers(0, 400), st.integers(0, 12), st.sampled_from(PIECES))


@pytest.mark.parametrize("name", READERS)
@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 150)))
@given(edits=st.lists(EDITS, min_size=1, max_size=4))
def test_a_mangled_file_is_read_or_refused(tmp_path_factory, name, edits):
    (read, text), path = READERS[name], tmp_path_factory.getbasetemp() / name
    for place, length, piece in edits:
        start = place % (len(text) + 1)
        text = text[:start] + piece + text[start + length :]
    path.write_text(text, encoding="utf-8")
    try:
        assert read(path) is not None
    except ab.InputError as error:
        assert name in str(error)


@pytest.mark.parametrize(
    ("name", "content", "command"),
    [
        ("m.uai", b"MARKOV 2 1000000 1000000 1 2 0 1 1000000000000 1", "infer"),
        ("m.uai", b"MARKOV 1000000000 2", "infer"),
        ("m.uai", b"MARKOV 1 1000000000 0", "infer"),
        ("m.uai", b"MARKOV 1 1000000000 0", "train"),
        ("l.xes", b"<a>" * 100_000, "schema learn"),
        ("l.xes.gz", gzip.compress(b'<!DOCTYPE l [<!ENTITY a "b">]><log/>'), "schema learn"),
        ("l.jsonl", b"[" * 100_000, "schema learn"),
    ],
    ids=range(7),
)
def test_huge_claims_are_refused(cli, name, content, command):
    Path(name).write_bytes(content)
    assert 20 < len(cli(f"{command} {name}", fails=True)) < 400


@pytest.mark.parametrize("fault", ["rewards.jsonl", "checkpoint.partial"])
def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, fault):
    """The write that fails leaves half of its bytes behind."""
    score, run, real_open = Counted(), tmp_path / "run", Path.open
    env = ab.envs.Sequences("ACGT", 8, score)
    options = {"recipe": "on-policy"} | SMALL
    ab.train(env, steps=3, out=run, **options)

    def full(path, mode="r", *arguments, **more):
        file = real_open(path, mode, *arguments, **more)
        if path.name == fault and "r" not in mode:
            write = file.write

            def write_half(content):
                write(content[: len(content) // 2])
                raise OSError(errno.ENOSPC, "No space left on device")

            file.write = write_half
        return file

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "open", full)
        ab.resume(run, env=env, steps=6)
    assert RunFolder(run).checkpoint()["learner.step"] == 3 and not list(run.glob("*.partial"))
    resumed = ab.resume(run, env=env, steps=6)
    # Only the score that could not be written is paid for again.
    assert len(score.calls) - len(set(score.calls)) == (fault == "rewards.jsonl")
    whole = ab.train(env, steps=6, **options)
    assert all(map(np.array_equal, resumed.params.weights, whole.params.weights))
