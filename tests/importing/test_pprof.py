"""pprof's profiles, made up from profile.proto."""

import gzip
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import viewers
from tests.support.command import truestack
from tests.support.foreign_files import pprof
from tests.support.imports import folded, frames, imported
from truestack.analysis.owners import owner_split
from truestack.errors import FormatError
from truestack.model.frames import Owner
from truestack.model.metrics import Metric, Unit

CPU = "samples/count cpu/nanoseconds"
HEAP = "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes"
SAMPLES = [(["main", "a+b"], [3, 3 * 10**7], {}), (["main"], [1, 10**7], {})]


def amounts(profile):
    """The count and the value of each event and other metric."""
    found = {}
    for shown in map(profile.showing, profile.metrics):
        for event, name in enumerate(shown.event_names):
            rows = shown.samples[shown.samples["event"] == event]
            found[name] = int(rows["count"].sum()), int(rows["value"].sum())
    return found


def test_pprof_reads_the_files_here_as_we_do(tmp_path):
    profile = imported(tmp_path, pprof(CPU, SAMPLES))
    assert viewers.pprof_totals(tmp_path / "input", "-symbolize=none") == {
        "main": (10, 40),
        "a": (0, 30),
        "b": (30, 30),
    }
    assert folded(profile) == {"main;a;b": 3, "main": 1}
    assert [each.inlined for each in frames(profile)] == [False, False, True]


@pytest.mark.parametrize(
    ("types", "values", "expected"),
    [
        (CPU, [3, 30], {"cpu-clock": (3, 30)}),
        ("cpu/milliseconds", [2], {"cpu-clock": (1, 2 * 10**6)}),
        ("sample/count wall/nanoseconds", [3, 30], {"wall-clock": (3, 30)}),
        (
            "sample/count wall/microseconds cpu/nanoseconds",
            [3, 30, 7],
            {"cpu-clock": (3, 7), "wall-clock": (3, 30_000)},
        ),
        ("contentions/count delay/nanoseconds", [2, 9], {"blocked": (2, 9)}),
        (HEAP, [4, 64, 1, 16], {"allocated": (4, 64), "retained": (1, 16)}),
        ("objects/count space/kilobytes", [2, 3], {"retained": (2, 3072)}),
        ("goroutine/count", [5], {"goroutine": (5, 0)}),
        ("gpu/seconds", [2], {"gpu": (1, 2 * 10**9)}),
        # Neither is known to be time or memory.
        ("cpu/ticks written/bytes", [5, 70], {"cpu": (5, 0), "written": (70, 0)}),
        ("cycles/count", [5 * 10**12], {"cycles": (5 * 10**8, 0)}),
    ],
)
def test_each_sample_type_keeps_its_unit(tmp_path, types, values, expected):
    profile = imported(tmp_path, pprof(types, [(["main"], values, {})]))
    assert list(amounts(profile).items()) == list(expected.items())


def test_wall_time_never_adds_up_with_cpu_time(tmp_path):
    profile = imported(tmp_path, pprof("wall/nanoseconds", [(["main"], [5], {})]))
    assert profile.run.measures == {"wall-clock": (Unit.NANOSECONDS, False)}


def test_estimated_objects_are_not_taken_for_samples(tmp_path):
    objects = round(12 / -math.expm1(-64 / 2**19))
    samples = [(["main"], [objects, 64 * objects, 0, 0], {})]
    profile = imported(tmp_path, pprof(HEAP, samples, period=("space/bytes", 2**19)))
    assert amounts(profile) == {"allocated": (12, 64 * objects)}


def test_labels_name_threads_routes_and_times(tmp_path):
    first = {"trace endpoint": "GET /a", "os thread id": 9, "end_timestamp_ns": 10**18 + 500}
    second = {"thread name": "w", "size": 0, "end_timestamp_ns": 10**18}
    profile = imported(tmp_path, pprof(CPU, [(["a"], [1, 1], first), (["b"], [1, 1], second)]))
    rows = profile.samples[["time_ns", "thread", "labels"]].tolist()
    assert [(t, *profile.threads[x][1:3], dict(profile.label_sets[y])) for t, x, y in rows] == [
        (0, None, "w", {"thread name": "w", "size": "0"}),
        (500, 9, None, {"trace endpoint": "GET /a", "route": "GET /a", "os thread id": "9"}),
    ]


@pytest.mark.parametrize(
    ("file", "types", "limit"),
    [
        ("/a.js", "sample/count wall/nanoseconds", 240),
        ("/a.js", "objects/count space/bytes", 64),
        ("/a.go", CPU, 64),
        ("/a.go", "contentions/count delay/nanoseconds", 128),
        ("/a.rb", CPU, 127),
    ],
)
def test_a_stack_as_deep_as_its_writer_allows_may_be_cut(tmp_path, file, types, limit):
    samples = [(["down"] * limit, [1, 1], {}), (["main", *["up"] * (limit - 10)], [1, 1], {})]
    profile = imported(tmp_path, pprof(types, samples, file=file))
    assert [frames(profile, n)[0].function.name for n in (0, 1)] == ["(truncated)", "main"]


def test_what_gos_runtime_and_library_call_is_not_theirs(tmp_path):
    files = {
        "runtime.main": "/go/src/runtime/proc.go",
        "runtime.gcBgMarkWorker": "/go/src/runtime/mgc.go",
        "runtime.gcDrain": "/go/src/runtime/mgcmark.go",
        "net/http.Serve": "/go/src/net/http/server.go",
        "a.test/app.handle": "/home/go/src/a.test/app/handle.go",
    }
    samples = [
        (["runtime.main", "net/http.Serve", "a.test/app.handle"], [8, 8], {}),
        (["runtime.main", "net/http.Serve"], [4, 4], {}),
        (["runtime.gcBgMarkWorker", "runtime.gcDrain"], [2, 2], {}),
        (["runtime.main"], [1, 1], {}),
    ]
    split = owner_split(imported(tmp_path, pprof(CPU, samples, file=files)))
    found = {owner: amount.samples for owner, amount in split.items()}
    assert found == {Owner.OWN: 8, Owner.DEPENDENCY: 4, Owner.GC: 2, Owner.RUNTIME: 1}


def test_the_heading_counts_the_waits_of_a_file_without_cpu_time(tmp_path):
    (path := tmp_path / "block").write_bytes(
        pprof("contentions/count delay/nanoseconds", [(["main"], [7, 10**9], {})])
    )
    assert truestack("report", path).stdout.startswith("7 waits (pprof)")


def test_every_metric_follows_a_change_of_positions(tmp_path):
    """The script is too short for the lines, so the tree is made anew."""
    (script := tmp_path / "a.js").write_text("\n")
    samples = [(["x", "(anonymous:L#1:C#1)"], [1, 8, 0, 0], {}), (["y"], [0, 0, 1, 4], {})]
    profile = imported(tmp_path, pprof(HEAP, samples, file=str(script)))
    assert folded(profile.showing(Metric.RETAINED)) == {"y": 1}


def test_a_difference_is_refused_and_a_negative_type_left_out(tmp_path):
    with pytest.raises(FormatError, match="negative"):
        imported(tmp_path, pprof(CPU, [(["main"], [-1, -5], {})]))
    profile = imported(tmp_path, pprof(HEAP, [(["main"], [1, 8, -1, -8], {})]))
    assert (amounts(profile), profile.run.warnings[0].code) == (
        {"allocated": (1, 8)},
        "pprof-negative",
    )


def test_a_sample_with_too_few_values_is_refused(tmp_path):
    with pytest.raises(FormatError, match="as many values"):
        imported(tmp_path, pprof(CPU, [(["main"], [1], {})]))


def test_many_samples_are_read_in_batches(tmp_path):
    one = pprof(CPU, SAMPLES[:1], strings_first=True)
    sample = pprof(CPU, SAMPLES[:1] * 2, strings_first=True)[len(one) :]
    assert folded(imported(tmp_path, gzip.compress(one + sample * 29_999))) == {"main;a;b": 90_000}


@given(st.booleans(), st.data())
def test_a_cut_loses_samples_or_names_and_invents_none(tmp_path_factory, strings_first, data):
    content = pprof(CPU, SAMPLES, strings_first=strings_first)
    size = data.draw(st.integers(len(content) - 40, len(content) - 1))
    try:
        profile = imported(tmp_path_factory.mktemp("cut"), content[:size])
    except FormatError as error:
        assert not strings_first
        assert "cut short" in str(error)  # noqa: PT017
        return
    for stack in folded(profile):
        names = stack.removeprefix("(truncated);").split(";")
        assert all(
            x in (y, "(unresolved function)")
            for x, y in zip(names, ("main", "a", "b"), strict=False)
        )
    # A file that ends between two samples is a sound one.
    assert profile.run.warnings or (strings_first and folded(profile) == {"main;a;b": 3})
