"""What we export comes back, with its amounts, gaps and doubts."""

import gzip
import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.exports.cases import SOURCE, exported, two_events, untimed, varied
from tests.support.command import truestack
from tests.support.foreign_files import evented, pprof, speedscope, trace_events
from tests.support.imports import folded, imported
from tests.support.metrics import every_metric
from tests.support.profiles import APP, Sketch, doubtful_stacks, js, profile_of
from truestack import api
from truestack.analysis.amounts import unit_of
from truestack.errors import FormatError
from truestack.model.frames import TRUNCATED
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import End
from truestack.pipeline.importing.load import load
from truestack.pipeline.naming import UNKNOWN_CODE
from truestack.runtimes.v8.code import regexp_frame
from truestack.views.exports.preparation import prepare

WITH_THREADS = ["jsonl", "pprof", "speedscope", "firefox"]
WITH_UNITS = [*WITH_THREADS, "cpuprofile"]
EVERY = [*WITH_UNITS, "folded"]


def returned(profile, name, folder):
    return load([exported(profile, name, folder, internals=True)])


def totals(profile, describe=lambda frame: frame.function.name, column="value"):
    found = Counter()
    for row in profile.samples:
        found[tuple(map(describe, profile.stack(row["stack"])))] += int(row[column])
    return found


def by_thread(profile):
    found = Counter()
    for thread, count in profile.samples[["thread", "count"]].tolist():
        process = profile.processes[profile.threads[thread].process]
        found[process.pid, *profile.threads[thread][1:3]] += count
    return found


@pytest.mark.parametrize("name", WITH_UNITS)
def test_stacks_keep_their_names_times_and_counts(tmp_path, name):
    before = varied()
    after = returned(before, name, tmp_path)
    assert totals(after) == totals(before)
    assert folded(after) == folded(before)
    assert after.run.events == ["cpu-clock"]
    assert by_thread(after) == by_thread(before) or name not in WITH_THREADS


@pytest.mark.parametrize("name", ["jsonl", "pprof", "firefox"])
def test_frames_keep_their_places_and_inlining(tmp_path, name):
    def place(frame):
        function = frame.function
        script = function.file == APP and (function.kind, function.owner)
        return script, frame.line, frame.column, frame.inlined, name != "pprof" and frame.tier

    assert totals(returned(varied(), name, tmp_path), place) == totals(varied(), place)


@pytest.mark.parametrize("metric", Metric, ids=lambda each: each.label)
@pytest.mark.parametrize("name", WITH_UNITS)
def test_a_metric_stays_itself(tmp_path, name, metric):
    before = every_metric().build().showing(metric)
    after = returned(before, name, tmp_path)
    assert totals(after.showing(metric)) == totals(before)
    assert after.metrics == [metric] or (name == "pprof" and metric.unit is Unit.BYTES)


@pytest.mark.parametrize("name", WITH_UNITS)
def test_counts_do_not_become_times(tmp_path, name):
    after = returned(untimed(), name, tmp_path)
    assert (unit_of(after), folded(after)) == (Unit.COUNT, folded(untimed()))


@pytest.mark.parametrize("name", WITH_THREADS)
def test_events_stay_apart(tmp_path, name):
    after = returned(two_events(), name, tmp_path)
    units = {event: each.unit for event, each in after.run.measures.items()}
    assert units == {"cpu-clock": Unit.NANOSECONDS, "page-faults": Unit.COUNT}


@pytest.mark.parametrize("name", ["jsonl", "pprof"])
def test_labels_and_ends_come_back(tmp_path, name):
    made, labels = Sketch(), {"route": "GET /a", "end": "mine", "pid": "mine"}
    made.run_for(2, "f", labels=made.builder.labels(labels), end=End.BAD_FRAME)
    after = returned(made.build(), name, tmp_path)
    ((label_set, end),) = after.samples[["labels", "end"]].tolist()
    assert (dict(after.label_sets[label_set]), end) == (labels, End.BAD_FRAME)


@pytest.mark.parametrize("name", EVERY)
def test_awaits_come_back(tmp_path, name):
    before = profile_of({(js("a", awaits=True), js("b", awaits=True, unsure="why"), js("c")): 1})
    after = returned(before, name, tmp_path)
    assert list(totals(after, lambda x: (x.function.name, x.awaits), "count")) == [
        (("a", True), ("b", True), ("c", False))
    ]


@given(st.sampled_from(EVERY), st.lists(doubtful_stacks(), min_size=1, max_size=4))
def test_no_gap_or_doubt_is_lost(tmp_path_factory, name, stacks):
    # Each stack is known by its count.
    before = profile_of({stack: 1 << at for at, stack in enumerate(stacks)})
    after = returned(before, name, tmp_path_factory.mktemp("back"))
    shown = prepare(before, "jsonl", internals=True, source=True)
    for stack, count in totals(shown, lambda frame: frame, "count").items():
        twins = [each for each, its in totals(after, lambda x: x, "count").items() if its & count]
        for twin in twins:
            assert twin[0] == TRUNCATED or stack[0] != TRUNCATED
            pairs = zip(stack[::-1], twin[::-1], strict=False)
            assert all(back.unsure or not frame.unsure for frame, back in pairs)
        assert twins


@pytest.mark.parametrize("name", EVERY)
def test_code_that_nothing_describes_stays_unsure(tmp_path, name):
    after = returned(profile_of({(js("a"), UNKNOWN_CODE, js("b")): 1}), name, tmp_path)
    _, gap, _ = after.stack(after.samples["stack"][0])
    assert gap.unsure
    assert gap.function == UNKNOWN_CODE.function or name == "folded"


def test_a_regular_expression_stays_the_runtimes(tmp_path):
    after = returned(profile_of({(js("a"), regexp_frame("a+")): 1}), "jsonl", tmp_path)
    assert after.stack(after.samples["stack"][0])[-1] == regexp_frame("a+")


def test_what_speedscope_could_not_hold_is_a_gap(tmp_path):
    after = returned(profile_of({("main", *["down"] * 2500): 1}), "speedscope", tmp_path)
    gaps = [each.function.name for each in after.stack(after.samples["stack"][0]) if each.unsure]
    assert gaps == ["(frames left out)"]


def test_firefox_brings_back_the_source_and_the_date(tmp_path):
    after = returned(varied(), "firefox", tmp_path)
    assert (after.sources, after.run.started) == ({APP: SOURCE}, varied().run.started)


def test_the_page_is_refused_by_name(tmp_path):
    with pytest.raises(FormatError, match="truestack's HTML report"):
        returned(varied(), "html", tmp_path)


def _plain(name, folder):
    content = exported(varied(), name, folder, internals=True).read_bytes()
    return gzip.decompress(content) if name == "pprof" else content


@pytest.mark.parametrize("name", ["jsonl", "speedscope", "firefox"])
def test_encodings_and_line_ends_change_nothing(tmp_path, name):
    text = _plain(name, tmp_path).decode().replace("\n", "\r\n")
    expected = totals(returned(varied(), name, tmp_path))
    for content in text.encode("utf-8-sig"), text.encode("utf-16"), gzip.compress(text.encode()):
        assert totals(imported(tmp_path, content, "a b;é.txt")) == expected


@given(st.sampled_from(WITH_THREADS), st.data())
def test_a_cut_or_damaged_export_gives_no_more_than_was_there(tmp_path_factory, name, data):
    folder = tmp_path_factory.mktemp("cut")
    content = _plain(name, folder)
    at = data.draw(st.integers(1, len(content) - 3))
    is_cut = data.draw(st.booleans())
    rest = b"" if is_cut else data.draw(st.binary(min_size=1, max_size=1)) + content[at + 1 :]
    try:
        after = imported(folder, content[:at] + rest)
    except FormatError:
        return
    if is_cut:
        assert folded(after).total() <= folded(varied()).total()
        # Between two lines, or after pprof's last name, what is left is a sound file.
        is_sound = b"\n" in content[at - 1 : at + 1] or folded(after) == folded(varied())
        assert after.run.warnings or is_sound


def test_the_command_line_and_the_api_read_the_other_formats(tmp_path):
    files = {
        "trace": json.dumps(trace_events()).encode(),
        "pprof": pprof("sample/count wall/nanoseconds", [(["main", "leaf"], [3, 3 * 10**6], {})]),
        "speedscope": speedscope(["leaf"], evented([("O", 0, 0), ("C", 0, 9)])).encode(),
    }
    for name, content in files.items():
        (path := tmp_path / name).write_bytes(content)
        assert api.load(path).sample_count
    assert "leaf" in truestack("report", tmp_path).stdout
