"""Each metric in each format, as its real viewer shows it."""

import json

import pytest

from tests.exports.cases import exported
from tests.support import viewers
from tests.support.metrics import FILES, KIB, MEMORY, SELF, USERS, add, every_metric
from tests.support.profiles import MS, Sketch
from truestack.model.metrics import METRICS, Metric
from truestack.views.exports.preparation import remarks


def showing(metric):
    return every_metric().build().showing(METRICS[metric])


def own(totals, step=1):
    return {name: self / step for name, (self, _) in totals.items()}


@pytest.mark.parametrize(
    ("metric", "sample_type"),
    [
        ("blocked", "blocked"),
        ("awaited", "awaited"),
        ("allocated", "alloc_space"),
        ("retained", "inuse_space"),
    ],
)
def test_pprof_has_the_type_and_the_unit(metric, sample_type, tmp_path):
    path = exported(showing(metric), "pprof", tmp_path)
    assert f"Type: {sample_type}\n" in viewers.pprof(path, "-top")
    assert own(viewers.pprof_totals(path, unit="kB" if metric in MEMORY else "ms")) == SELF[metric]


@pytest.mark.parametrize("metric", MEMORY)
def test_pprof_s_flags_switch_between_the_metrics_of_memory(metric, tmp_path):
    path = exported(showing(metric), "pprof", tmp_path)
    assert own(viewers.pprof_totals(path, "-alloc_space", unit="kB")) == SELF["allocated"]
    assert own(viewers.pprof_totals(path, "-inuse_space", unit="kB")) == SELF["retained"]


def test_pprof_filters_by_a_program_s_labels_which_never_replace_ours(tmp_path):
    made = add(every_metric(), Metric.CPU, MS, "sly", end="never")
    path = exported(made.build(), "pprof", tmp_path)
    assert own(viewers.pprof_totals(path, f"-tagfocus=route={USERS}")) == {"render": 30, "main": 0}
    assert own(viewers.pprof_totals(path, "-tagfocus=label.end=never")) == {"sly": 1}
    assert "sly" in viewers.pprof_totals(path, "-tagfocus=end=root")


@pytest.mark.parametrize("metric", ["blocked", "retained"])
def test_devtools_shows_waits_as_time_and_a_byte_as_a_microsecond(metric, tmp_path):
    totals = viewers.devtools_totals(exported(showing(metric), "cpuprofile", tmp_path))
    assert own(totals, KIB / 1000 if metric in MEMORY else 1) == pytest.approx(SELF[metric])
    assert len(remarks(showing(metric), "cpuprofile")) == (metric in MEMORY)


def test_uneven_waits_make_a_cpuprofile_of_bounded_size(tmp_path):
    made = add(Sketch(), Metric.BLOCKED, 3600 * 10**9 + 1, "sleep")
    add(made, Metric.BLOCKED, 1_000_003, "read", times=1000)
    path = exported(made.build(), "cpuprofile", tmp_path)
    assert len(json.loads(path.read_bytes())["samples"]) <= 200_000
    assert own(viewers.devtools_totals(path)) == pytest.approx(
        {"sleep": 3.6e6, "read": 1000}, abs=40
    )


@pytest.mark.exhaustive
@pytest.mark.parametrize("metric", ["awaited", "allocated"])
@pytest.mark.parametrize("name", ["speedscope", "firefox"])
def test_the_viewers_in_browsers_show_the_values(name, metric, tmp_path):
    ask = viewers.speedscope_totals if name == "speedscope" else viewers.firefox_totals
    totals = ask(exported(showing(metric), name, tmp_path))
    assert own(totals, KIB if metric in MEMORY else 1) == SELF[metric]


@pytest.mark.parametrize(
    ("metric", "weight_type"), [("blocked", "tracing-ms"), ("retained", "bytes")]
)
def test_firefox_draws_no_cpu_use_for_other_metrics(metric, weight_type, tmp_path):
    [thread] = json.loads(exported(showing(metric), "firefox", tmp_path).read_bytes())["threads"]
    assert (thread["name"], thread["samples"]["weightType"]) == (f"node, {metric}", weight_type)
    assert "threadCPUDelta" not in thread["samples"]


def test_folded_stacks_are_in_microseconds_or_bytes(tmp_path):
    waits = exported(showing("blocked"), "folded", tmp_path).read_text()
    assert waits == "main;execSync 300000\nmain;read 40000\n"
    assert (
        exported(showing("retained"), "folded", tmp_path).read_text()
        == "main;cache 307200\nmain;log 10240\n"
    )


def test_jsonl_has_labels_and_bytes(tmp_path):
    made = add(every_metric(), Metric.ALLOCATED, 7, "zip", route="a")
    add(made, Metric.ALLOCATED, 9, "zip", route="b")
    path = exported(made.build().showing(Metric.ALLOCATED), "jsonl", tmp_path)
    rows = list(map(json.loads, path.read_text().splitlines()))
    assert {row["labels"]["route"]: row["bytes"] for row in rows} == {
        USERS: 600 * KIB,
        FILES: 100 * KIB,
        "a": 7,
        "b": 9,
    }
    assert {(row["event"], row["weight_ms"]) for row in rows} == {("allocated", None)}
