import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import anabranch as ab
from anabranch.schemas.reading import Columns, as_log

ROWS = [("1", "a", 3), ("1", "b", 14), ("1", "a", 20), ("2", "b", 15), ("2", "a", 13)]


def read(text, name="log.csv", **columns):
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    return as_log(name, Columns(**columns))


def table(header, time, rows=ROWS):
    return header + "\n" + "".join(f"{e},{v},{time.format(t)}\n" for e, v, t in rows)


def xes(prolog=""):
    event = '<event><string key="concept:name" value="{}"/>'
    event += '<date key="time:timestamp" value="2020-01-{:02}T00:00:00Z"/></event>'
    traces = ("".join(event.format(v, t) for e, v, t in ROWS if e == own) for own in "12")
    return f"{prolog}<log>{''.join(f'<trace>{trace}</trace>' for trace in traces)}</log>"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (table("Case ID,Activity,Timestamp", "{}/01/2020 09:00"), "log.csv"),
        (table("Export\n\nEPISODE,Event,time", "1/{}/20 9:00 AM"), "log.csv"),
        (table("case,task,date", "{:02}.01.2020"), "log.csv"),
        (table("case,task,date", "{}-Jan-2020"), "log.csv"),
        (
            "\n".join(
                json.dumps({"episode": e, "event": v, "time": 1.6e9 + 86400 * t})
                for e, v, t in ROWS
            ),
            "log.jsonl",
        ),
        (xes(), "log.xes"),
        (xes(), "log.xes.gz"),
    ],
)
def test_every_spelling_gives_the_same_log(text, name):
    log = read(text, name)
    assert log.events == ["a", "b"] and log.detail == "times" and "first time" in log.notes[-1]
    np.testing.assert_allclose(log.times / 86400, [[6.5, 17.5], [6.5, 8.5]])
    assert log.repeats.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        (
            table("case,event,time", "{}/02/2020", [("1", "a", 1), ("1", "b", 3)]),
            "log.csv",
            "day and month",
        ),
        ("case,event,time\n1,a,2020-01-01\n1,b,soon\n", "log.csv", "line 3, column 'time': 'soon'"),
        ("case,event,time\n1,a,1\n1,b,\n", "log.csv", "line 3: the time is missing"),
        (table("who,what,when", "{}"), "log.csv", "name the columns with --episode"),
        (xes("<!DOCTYPE log>"), "log.xes", "DOCTYPE"),
        (xes()[:-9], "log.xes", "not a readable XES"),
        ('{"event": 1}\n[', "log.jsonl", "line 2: not JSON"),
        (
            table("case,event,time", "{}", [(1, f"e{i}", i) for i in range(99)]),
            "log.csv",
            "at most 62",
        ),
    ],
)
def test_a_bad_log_names_the_cause(text, name, message):
    with pytest.raises(ab.InputError, match=message):
        read(text, name)


def test_flags_lifecycles_and_kinds_of_detail():
    named = read(table("who,what,when", "{}"), episode="who", event="what", time="when")
    assert named.times.tolist() == [[3, 14], [13, 15]]
    staged = read(
        "case,event,lifecycle,time\n1,a,start,1\n1,b,start,2\n1,b,complete,4\n1,a,COMPLETE,7\n"
    )
    assert staged.times.tolist() == [[7, 4]]
    assert read("case,event\n1,Pay\n1,ship\n2,pay\n").detail == "order"
    assert len(read("case,event\n1,caf\u00e9\n1,tea\n2,cafe\u0301\n").events) == 2
    counts = read("episode,a,b\nx,2,0\ny,yes,\n")
    assert counts.detail == "presence" and counts.present.tolist() == [[True, False]] * 2


def test_the_public_log_reads_the_same_from_both_formats(data):
    first, second = (
        as_log(data / f"events/process-mining/running-example.{kind}", Columns())
        for kind in ("csv", "xes")
    )
    assert first.events == second.events
    np.testing.assert_allclose(first.times, second.times)


def test_dates_beside_clock_times_and_stages_under_any_name():
    rows = "1,a,start,2020-01-01,09:00\n1,b,complete,2020-01-02,08:00:30\n"
    rows += "1,a,complete,2020-01-02,09:30"
    log = read("case,task,status,date,time\n" + rows)
    assert log.times[0, 0] - log.times[0, 1] == 5370 and "events from 'task'" in log.notes[0]
