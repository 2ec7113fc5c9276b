import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.exports import cases
from tests.exports.cases import exported
from tests.support.profiles import APP, js, profile_of
from truestack.model.frames import Function, Kind, Owner
from truestack.views.exports.catalog import FORMATS
from truestack.views.exports.names import distinct_names


def jsonl(profile, folder):
    return [
        json.loads(line) for line in exported(profile, "jsonl", folder).read_text().splitlines()
    ]


def folded(profile, folder, **options):
    return exported(profile, "folded", folder, **options).read_text().splitlines()


def test_jsonl_has_a_line_for_each_thread_and_stack(tmp_path):
    rows = jsonl(cases.varied(), tmp_path)
    frame = {
        "title": None,
        "kind": "js",
        "file": APP,
        "tier": "turbofan",
        "inlined": False,
        "async": False,
        "package": None,
        "unsure": None,
        "unsure_code": None,
    }
    assert rows[0] == {
        "pid": 100,
        "tid": 100,
        "thread": "node",
        "thread_title": None,
        "process_title": None,
        "host": None,
        "event": "cpu-clock",
        "count": 40,
        "weight_ms": 40.0,
        "end": "root",
        "labels": {},
        "request": None,
        "frames": [
            {**frame, "name": "main", "line": 2, "column": 3, "tier": "interpreter"},
            {**frame, "name": "mid", "line": 8, "column": 3},
            {**frame, "name": "leaf", "line": 5, "column": 10, "inlined": True},
        ],
    }
    assert sum(row["count"] for row in rows) == 101
    by_leaf = {row["frames"][-1]["name"]: row for row in rows}
    assert by_leaf.keys() >= {"LoadIC", *cases.ODD_NAMES}
    assert by_leaf["walk"]["frames"][0]["unsure"] == "the code may be stale"
    cut = by_leaf["mid"]
    assert (cut["end"], cut["pid"]) == ("stack-copy-ended", 200)
    assert (cut["frames"][0]["name"], cut["frames"][0]["kind"]) == ("(truncated)", "marker")


def test_jsonl_keeps_events_apart_and_gives_null_for_an_unknown_time(tmp_path):
    rows = jsonl(cases.two_events(), tmp_path)
    assert [(row["event"], row["count"], row["weight_ms"]) for row in rows] == [
        ("cpu-clock", 9, 9.0),
        ("page-faults", 4, None),
    ]


def test_deep_stacks_stay_whole_and_empty_profiles_give_empty_files(tmp_path):
    assert max(len(row["frames"]) for row in jsonl(cases.deep(), tmp_path)) == cases.DEPTH + 2
    assert folded(cases.deep(), tmp_path)[1] == f"main;{'down;' * cases.DEPTH}bottom 6"
    assert jsonl(cases.empty(), tmp_path) == folded(cases.empty(), tmp_path) == []


def test_folded_sums_over_lines_and_threads_and_folds_internal_frames(tmp_path):
    lines = folded(cases.varied(), tmp_path)
    assert {"main;mid;leaf 45", "(truncated);mid 7", "main;a,b:c 2", "main;get_2 2"} <= set(lines)
    assert "main;mid;leaf;LoadIC 5" in folded(cases.varied(), tmp_path, internals=True)


def test_folded_weighs_runs_at_different_rates_by_time(tmp_path):
    assert folded(cases.mixed_rates(), tmp_path) == ["main;fast 30000", "main;slow 60000"]


@given(st.text(st.characters(), max_size=12))
def test_any_name_stays_one_frame(tmp_path_factory, name):
    folder = tmp_path_factory.getbasetemp()
    profile = profile_of({(js("root", file=f"/{name}"), js(name, start=2)): 3})
    assert jsonl(profile, folder)[0]["frames"][1]["name"] == name
    (line,) = folded(profile, folder)
    assert re.fullmatch(r"root[^;]*;[^;]* 3", line)
    assert line.isprintable()
    assert not re.search(r"\s\d+ 3$", line)


@pytest.mark.parametrize("name", FORMATS)
def test_names_and_paths_that_are_not_unicode_can_be_written(name, tmp_path):
    profile = profile_of({(js("half \ud83d", file="/caf\udce9/\ud83d.js"),): 1})
    assert exported(profile, name, tmp_path).stat().st_size


def test_namesakes_get_as_much_of_their_place_as_tells_them_apart():
    places = [
        ("only", "/a/x.js", 1, 1),
        ("(anonymous)", "/a/x.js", 2, 1),
        ("f", "/a/x.js", 3, 1),
        ("f", "/a/min.js", 1, 10),
        ("f", "/a/min.js", 1, 90),
        ("g", "/a/index.js", 1, 1),
        ("g", "/b/index.js", 1, 1),
    ]
    functions = [Function(name, Kind.JS, Owner.OWN, *place) for name, *place in places]
    assert distinct_names(functions) == [
        "only",
        "(anonymous) x.js:2",
        "f x.js:3",
        "f min.js:1:10",
        "f min.js:1:90",
        "g /a/index.js:1:1",
        "g /b/index.js:1:1",
    ]
