"""speedscope's JSON, made up from its schema."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import machine
from tests.support.foreign_files import evented, sampled, speedscope
from tests.support.imports import folded, frames, imported
from truestack.errors import FormatError
from truestack.model.frames import Kind
from truestack.model.metrics import Metric, Unit

NAMES = ["main", "a", "b"]
EVENTS = [("O", 0, 10), ("O", 1, 11), ("C", 1, 13.5), ("O", 2, 13.5), ("C", 2, 14), ("C", 0, 20)]


def test_the_files_here_fit_the_schema():
    path = machine.npm_package("speedscope") / "dist/release/file-format-schema.json"
    document = speedscope(NAMES, sampled([[0, 1]], [2]), evented(EVENTS))
    jsonschema.validate(json.loads(document), json.loads(path.read_text()))


@pytest.mark.parametrize(
    ("unit", "metric", "value"),
    [
        ("nanoseconds", Metric.CPU, 2),
        ("microseconds", Metric.CPU, 2 * 10**3),
        ("milliseconds", Metric.CPU, 2 * 10**6),
        ("seconds", Metric.CPU, 2 * 10**9),
        ("bytes", Metric.ALLOCATED, 2),
    ],
)
def test_weights_are_in_the_declared_unit(tmp_path, unit, metric, value):
    profile = imported(tmp_path, speedscope(NAMES, sampled([[0, 1]], [2], unit)))
    assert (profile.metric, profile.samples["value"].tolist()) == (metric, [value])


def test_weights_without_a_unit_are_counted_and_kept_apart_from_times(tmp_path):
    parts = sampled([[0, 1], [0]], [2, 0.5], "none"), sampled([[0, 2]], [7], name="other")
    profile = imported(tmp_path, speedscope(NAMES, *parts))
    assert folded(profile) == {"main;a": 20, "main": 5, "main;b": 1}
    units = {name: each.unit for name, each in profile.run.measures.items()}
    assert units == {"samples": Unit.COUNT, "time": Unit.NANOSECONDS}


def test_an_index_may_be_written_with_a_point(tmp_path):
    assert folded(imported(tmp_path, speedscope(NAMES, sampled([[0.0, 1.0]], [2])))) == {
        "main;a": 1
    }


def test_events_become_the_stretches_between_them(tmp_path):
    profile = imported(tmp_path, speedscope(NAMES, evented(EVENTS, "microseconds")))
    leaves = [frames(profile, sample)[-1].function.name for sample in range(4)]
    assert leaves == ["main", "a", "b", "main"]
    times = profile.samples[["time_ns", "weight_ns"]].tolist()
    assert times == [(0, 1000), (1000, 2500), (3500, 500), (4000, 6000)]


def test_a_line_is_the_running_one_for_py_spy_and_the_first_for_others(tmp_path):
    listed = [{"name": 'process 7:"python a.py"'}, {"name": "f", "file": "/a.py", "line": 4}]
    track = sampled([[0, 1]], [1], name='Process 7 Thread 8 "w"')
    spied = imported(tmp_path, speedscope(listed, track, exporter="py-spy@0.4.0"))
    (frame,) = frames(spied)
    assert (frame.function.kind, frame.function.line, frame.line) == (Kind.PYTHON, None, 4)
    assert (spied.processes[0].pid, *spied.threads[0][1:3]) == (7, 8, "w")
    frame = frames(imported(tmp_path, speedscope(listed, track)))[-1]
    assert (frame.function.line, frame.line) == (4, None)


def test_stacks_that_may_be_cut_say_so(tmp_path):
    profile = imported(tmp_path, speedscope(NAMES, sampled([[0, 1], [1, 2], [], [0, 9]], [1] * 4)))
    assert set(folded(profile)) == {
        "main;a",
        "(truncated);a;b",
        "(truncated)",
        "main;(unresolved function)",
    }
    assert [each.code for each in profile.run.warnings] == ["import-frames-missing"]


@pytest.mark.parametrize(
    ("track", "message"),
    [
        (sampled([[0]], [1, 2]), "as many weights"),
        (sampled([[0]], [-1]), "negative"),
        (sampled([[0]], [1e29]), "impossibly large|decades"),
        (sampled([[-1]], [1]), "unsound stack"),
        ({"samples": [[0]], "weights": [1]}, "no unit"),
        (evented([("O", 0, 2), ("C", 0, 1)]), "back in time"),
        (evented([("O", 0, 1), ("O", 1, 2), ("C", 0, 3)]), "not the innermost"),
    ],
)
def test_what_breaks_the_format_is_refused(tmp_path, track, message):
    with pytest.raises(FormatError, match=message):
        imported(tmp_path, speedscope(NAMES, track))


@given(st.data())
def test_a_cut_gives_the_first_samples(tmp_path_factory, data):
    text = speedscope(NAMES, sampled([[0, 1], [0, 2], [0]], [15, 25, 35], "none"))
    size = data.draw(st.integers(text.index('"profiles"'), len(text) - 1))
    profile = imported(tmp_path_factory.mktemp("cut"), text[:size])
    whole = sum(size > text.index(str(weight)) + 2 for weight in (15, 25, 35))
    assert list(folded(profile).items()) == [("main;a", 15), ("main;b", 25), ("main", 35)][:whole]
    assert profile.run.warnings[0].code == "import-cut-short"
