"""Each export, as its real consumer reads it."""

import json

import jsonschema
import pytest

from tests.exports import cases
from tests.exports.cases import EXPECTED, exported
from tests.support import machine, viewers
from tests.support.profiles import APP, Sketch, js, profile_of
from truestack.analysis.folding import fold_internals
from truestack.analysis.merge import merge
from truestack.analysis.totals import function_totals
from truestack.errors import OutputError

VIEWERS = {
    "pprof": viewers.pprof_totals,
    "speedscope": viewers.speedscope_totals,
    "cpuprofile": viewers.devtools_totals,
    "firefox": viewers.firefox_totals,
}


@pytest.mark.parametrize("case", EXPECTED)
@pytest.mark.parametrize("name", VIEWERS)
def test_the_viewer_shows_the_right_time_for_every_function(name, case, tmp_path):
    shortened = {"(frames left out)": (0, 6)} if (name, case) == ("speedscope", cases.deep) else {}
    has_marker = case is cases.varied and name in ("speedscope", "cpuprofile")
    doubted = {"(unsure)": (0, 3)} if has_marker else {}
    assert VIEWERS[name](exported(case(), name, tmp_path)) == EXPECTED[case] | shortened | doubted


def test_the_expected_times_are_those_of_our_own_report():
    totals = function_totals(fold_internals(cases.varied()))
    ours = {row.function.name: (row.self.samples, row.total.samples) for row in totals}
    assert ours == EXPECTED[cases.varied]


def test_pprof_has_inlined_frames_with_their_lines(tmp_path):
    path = exported(cases.varied(), "pprof", tmp_path)
    lines = viewers.pprof(path, "-top", "-lines")
    assert f"leaf {APP}:5 (inline)" in lines
    assert f"mid {APP}:8\n" in lines
    physical = viewers.pprof_totals(path, "-noinlines")
    assert "leaf" not in physical
    assert physical["mid"] == (52, 72)


@pytest.mark.parametrize(
    ("label", "hottest", "time"),
    [
        ("thread=worker", "walk", 13),
        ("tid=100", "leaf", 45),
        ("pid=200", "mid", 7),
        ("process=helper", "mid", 7),
        ("end=stack-copy-ended", "mid", 7),
        ("unsure=true", "walk", 3),
    ],
)
def test_pprof_filters_by_label(label, hottest, time, tmp_path):
    key, value = label.split("=")
    totals = viewers.pprof_totals(
        exported(cases.varied(), "pprof", tmp_path), f"-tagfocus={key}=^{value}$"
    )
    assert max(totals, key=totals.get) == hottest
    assert totals[hottest][0] == time


def test_pprof_keeps_events_and_namesakes_apart(tmp_path):
    path = exported(cases.two_events(), "pprof", tmp_path)
    assert viewers.pprof_totals(path) == {"main": (0, 9), "compute": (9, 9)}
    faults = viewers.pprof_totals(path, "-sample_index=page-faults-samples")
    assert faults == {"main": (0, 4), "touch": (4, 4)}

    namesakes = profile_of({(js("f", start=1),): 3, (js("f", start=9),): 5})
    totals = viewers.pprof_totals(exported(namesakes, "pprof", tmp_path))
    assert totals == {"f app.js:1": (3, 3), "f app.js:9": (5, 5)}


@pytest.mark.parametrize("case", [*EXPECTED, cases.two_events])
def test_speedscope_files_fit_its_schema(case, tmp_path):
    schema = machine.npm_package("speedscope") / "dist/release/file-format-schema.json"
    document = json.loads(exported(case(), "speedscope", tmp_path).read_bytes())
    jsonschema.validate(document, json.loads(schema.read_bytes()))


def test_speedscope_has_a_profile_for_each_thread_and_event_in_order_of_time(tmp_path):
    profile = cases.two_events()
    document = json.loads(exported(profile, "speedscope", tmp_path).read_bytes())
    assert [(each["name"], each["unit"], each["endValue"]) for each in document["profiles"]] == [
        ("node, cpu-clock, pid 100, tid 100", "nanoseconds", 9e6),
        ("node, page-faults, pid 100, tid 100", "none", 4),
    ]
    turns = Sketch().run_for(2, "a").run_for(1, "b").run_for(3, "a").build()
    (track,) = json.loads(exported(turns, "speedscope", tmp_path).read_bytes())["profiles"]
    assert (track["samples"], track["weights"]) == ([[0], [1], [0]], [2e6, 1e6, 3e6])


def test_devtools_gets_places_lines_and_a_timeline_that_agrees_with_the_hits(tmp_path):
    nodes = viewers.devtools_nodes(exported(cases.varied(), "cpuprofile", tmp_path))
    (leaf,) = (node for node in nodes if node["name"] == "leaf")
    assert (leaf["url"], leaf["line"]) == (f"file://{APP}", 3)
    assert leaf["ticks"] == [{"line": 5, "ticks": 45}]
    assert [node["drawn"] for node in nodes] == pytest.approx([node["self"] for node in nodes])


def test_a_cpuprofile_of_too_many_samples_is_refused(tmp_path):
    huge = Sketch().run_for(1, "main", count=4_000_000_000).build()
    with pytest.raises(OutputError, match="cannot hold 4,000,000,000 samples"):
        exported(huge, "cpuprofile", tmp_path)


def test_firefox_shows_threads_categories_deopts_and_source(tmp_path):
    with viewers.firefox(exported(cases.varied(), "firefox", tmp_path)) as ask:
        threads = ask("thread", "list", "--sort", "index")["threads"]
        samples = ask("thread", "samples", "--thread", "t-0")
        (marker,) = ask("thread", "markers", "--thread", "t-0", "--list")["flatMarkers"]
        stack = ask("marker", "stack", marker["handle"])
        leaf = samples["topFunctionsBySelf"][0]["functionHandle"]
        annotated = ask("function", "annotate", leaf)
    assert [(each["name"], each["pid"], each["tid"]) for each in threads] == [
        ("node", "100", "100"),
        ("worker", "100", "101"),
        ("child", "200", "200"),
    ]
    own, in_kernel = samples["categoryBreakdown"]["categories"]
    assert (own["name"], own["samples"], own["subcategories"][0]["name"]) == (
        "Own code",
        45,
        "turbofan",
    )
    assert (in_kernel["name"], in_kernel["samples"]) == ("Kernel", 20)
    assert (marker["label"], marker["data"]["place"]) == ("mid: wrong map", f"{APP}:5:10")
    assert [frame["name"] for frame in stack["stack"]["frames"]] == ["leaf", "mid"]
    assert "return secret;" in json.dumps(annotated)


def test_firefox_keeps_events_and_equal_pids_apart_and_deopts_without_samples(tmp_path):
    profile = merge([cases.two_events(), Sketch().deopt("f").build()])
    with viewers.firefox(exported(profile, "firefox", tmp_path)) as ask:
        threads = ask("thread", "list", "--sort", "index")["threads"]
    assert [(each["name"], each["pid"], each["markerCount"]) for each in threads] == [
        ("node, cpu-clock", "100", 0),
        ("node, page-faults", "100", 0),
        ("no samples", "100.1", 1),
    ]
