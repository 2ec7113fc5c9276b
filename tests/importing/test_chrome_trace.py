"""Chrome's traces, made up from the Trace Event Format and V8's profile-generator.cc."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.foreign_files import (
    TRACE_NODES,
    trace_chunk,
    trace_events,
    trace_node,
    trace_start,
)
from tests.support.imports import folded, frames, imported
from truestack.errors import FormatError

WHOLE = {"main;leaf": 3, "main": 1, "main;native": 1}
MS = 10**6


def traced(folder, events):
    return imported(folder, json.dumps({"traceEvents": events}))


def codes(reasons):
    return [each.code for each in reasons]


def test_samples_have_their_thread_times_and_places(tmp_path):
    profile = traced(tmp_path, trace_events())
    assert folded(profile) == WHOLE
    assert [(x.pid, x.name) for x in profile.processes] == [(5, "Renderer")]
    assert [(x.tid, x.name) for x in profile.threads] == [(6, "CrRendererMain")]
    assert profile.samples["time_ns"].tolist() == [n * MS for n in range(5)]
    assert profile.samples["weight_ns"].tolist() == [MS] * 5
    leaves = [frames(profile, sample)[-1] for sample in range(5)]
    # The last is a builtin, whose sample has its caller's line.
    assert [(x.line, x.column) for x in leaves] == [(5, 2), (6, 9), (5, None), *[(None, None)] * 2]
    assert leaves[0].function[3:6] == ("https://a.test/a.js", 4, 3)


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(trace_events()),
        json.dumps(trace_events())[:-1] + ",\n",
        json.dumps(trace_events()[::-1]),
        json.dumps(
            {"metadata": {"source": "DevTools", "x": "x" * 2**21}, "traceEvents": trace_events()}
        ),
    ],
    ids=["bare", "never closed", "backwards", "long metadata"],
)
def test_every_form_is_whole(tmp_path, text):
    profile = imported(tmp_path, text)
    assert (folded(profile), profile.run.warnings) == (WHOLE, [])


def test_processes_share_ids_and_keep_their_places_in_time(tmp_path):
    other = [trace_start(11_000, pid=8, tid=8), trace_chunk(12_500, TRACE_NODES, [2, 2], pid=8)]
    profile = traced(tmp_path, [*trace_events(), *other])
    assert profile.samples[["thread", "time_ns"]].tolist()[-3:] == [
        (0, 4 * MS),
        (1, 10 * MS),
        (1, 11 * MS),
    ]


def test_a_thread_that_two_profilers_sampled_counts_once(tmp_path):
    second = [
        trace_start(3200, number="0x2"),
        trace_chunk(9000, TRACE_NODES, [2] * 4, number="0x2"),
    ]
    profile = traced(tmp_path, [*trace_events(), *second])
    assert folded(profile) == WHOLE | {"main": 3}
    assert "chrome-trace-sampled-twice" in codes(profile.run.notes)


def test_an_id_that_is_used_again_starts_another_tree(tmp_path):
    nodes = [trace_node(1, "(root)"), trace_node(2, "later", 1)]
    again = [trace_start(20_000), trace_chunk(22_000, nodes, [2])]
    assert folded(traced(tmp_path, [*trace_events(), *again])) == WHOLE | {"later": 1}


def test_what_a_full_buffer_dropped_is_a_gap(tmp_path):
    profile = traced(tmp_path, trace_events()[3:])
    assert folded(profile) == {"(truncated)": 2, "(truncated);native": 1}
    assert "chrome-trace-start-lost" in codes(profile.run.warnings)


def test_a_thread_whose_samples_were_never_written_is_named(tmp_path):
    profile = traced(tmp_path, [*trace_events(), trace_start(11_000, pid=8, tid=9)])
    (warning,) = profile.run.warnings
    assert (folded(profile), "process 8, thread 9" in warning) == (WHOLE, True)


def test_a_profile_that_devtools_saved_in_one_event(tmp_path):
    whole = {"nodes": TRACE_NODES, "samples": [3, 2], "timeDeltas": [5, 1000], "startTime": 7}
    event = {"name": "CpuProfile", "ph": "I", "pid": 1, "args": {"data": {"cpuProfile": whole}}}
    assert folded(traced(tmp_path, [event])) == {"main;leaf": 1, "main": 1}


def test_a_trace_without_samples_says_how_to_get_them(tmp_path):
    with pytest.raises(FormatError, match=r"without JavaScript samples.*v8\.cpu_profiler"):
        traced(tmp_path, trace_events()[:2])


@given(st.data())
def test_a_cut_gives_the_whole_chunks(tmp_path_factory, data):
    events = trace_events()
    text = json.dumps({"traceEvents": events})
    size = data.draw(st.integers(20, len(text) - 1))
    ends = [text.index(each) + len(each) for each in map(json.dumps, events[2:4])]
    expected = 2 * (size >= ends[0]) + 3 * (size >= ends[1])
    folder = tmp_path_factory.mktemp("cut")
    if not expected:
        with pytest.raises(FormatError, match="cut short"):
            imported(folder, text[:size])
        return
    profile = imported(folder, text[:size])
    assert (len(profile.samples), codes(profile.run.warnings)) == (expected, ["import-cut-short"])
