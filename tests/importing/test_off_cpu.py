"""`perf record --off-cpu`. No test runs it: it loads BPF into the whole machine's scheduler."""

import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import machine
from tests.support.command import truestack
from tests.support.imports import frames, imported
from tests.support.off_cpu import PID, START_NS, WORKER, Wait, named, recording
from tests.support.profiles import Sketch, native
from truestack.errors import FormatError
from truestack.formats import perf_data
from truestack.model.metrics import Metric
from truestack.model.profile import End
from truestack.pipeline.importing.load import load
from truestack.pipeline.importing.off_cpu import OffCpu, with_blocked_time

MS = 10**6
READ, LOCK, MAIN = 0x20010, 0x20110, 0x20210
SUMS = [Wait(700 * MS, [READ, MAIN]), Wait(3 * MS, [LOCK, MAIN], WORKER)]


def loaded(folder, data):
    names = folder / f"perf-{PID}.map"
    names.write_text("20000 100 read\n20100 100 lock\n20200 100 main\n")
    (folder / "perf.data").write_bytes(data)
    return load([folder / "perf.data", names])


def waits(profile):
    """Each one's thread, start and length in milliseconds, and its names."""
    blocked = profile.showing(Metric.BLOCKED)
    return sorted(
        (
            blocked.threads[thread].name,
            time_ns // MS,
            value // MS,
            ";".join(frame.function.name for frame in blocked.stack(stack)),
        )
        for thread, time_ns, value, stack in blocked.samples[
            ["thread", "time_ns", "weight_ns", "stack"]
        ].tolist()
    )


@pytest.mark.parametrize("is_raw", [False, True])
def test_sums_are_blocked_time_of_a_process_that_has_ended(tmp_path, monkeypatch, is_raw):
    # As in a long recording, the process is forgotten before its sums are read.
    monkeypatch.setattr(perf_data, "_BATCH_BYTES", 1)
    profile = loaded(tmp_path, recording(SUMS, is_raw=is_raw))
    assert waits(profile) == [
        ("app", 0, 700, "(truncated);main;read"),
        ("worker", 0, 3, "(truncated);main;lock"),
    ]
    assert (profile.run.events, profile.run.rate_hz) == (["cpu-clock"], 1000)
    assert profile.samples["weight_ns"].tolist() == [MS]
    assert "perf-data-damaged" not in [each.code for each in profile.run.warnings]
    assert "perf-off-cpu-summed" in [each.code for each in profile.run.notes]
    blocked = profile.showing(Metric.BLOCKED)
    assert all(frame.unsure for frame in blocked.stack(blocked.samples["stack"][0])[1:])


@pytest.mark.parametrize("swaps_ids", [False, True])
def test_a_long_wait_ends_at_its_sample_and_is_of_the_thread_in_its_raw_data(tmp_path, swaps_ids):
    long = Wait(2500 * MS, [LOCK, MAIN], WORKER, START_NS + 3000 * MS, swaps_ids)
    profile = loaded(tmp_path, recording([long], is_raw=True))
    assert waits(profile) == [("worker", 0, 2500, "(truncated);main;lock")]
    assert [each.pid for each in profile.processes] == [PID]
    assert profile.samples["time_ns"].tolist() == [500 * MS]
    assert profile.run.wall_ns == 2500 * MS
    assert "perf-off-cpu-undated" not in [
        each.unsure.code for each in profile.frames if each.unsure
    ]


def test_the_report_points_to_the_waits(tmp_path):
    (path := tmp_path / "perf.data").write_bytes(recording(SUMS, is_raw=False))
    assert "`--metric blocked` shows where" in " ".join(truestack("report", path).stdout.split())


def test_what_follows_a_full_stack_is_stale(tmp_path):
    full = Wait(MS, [READ] * 32 + [LOCK, MAIN])
    assert waits(loaded(tmp_path, recording([full], is_raw=False)))[0][3] == (
        "(truncated)" + ";read" * 32
    )


def test_a_wait_without_a_stack_says_so(tmp_path):
    blocked = loaded(tmp_path, recording([Wait(MS, [])], is_raw=True)).showing(Metric.BLOCKED)
    assert [end != End.ROOT for end in blocked.samples["end"]] == [True]


def test_native_frames_are_unsure_only_where_the_process_ran_two_programs(tmp_path):
    for others, is_unsure in ([], False), ([named("next", START_NS + 5)], True):
        (path := tmp_path / "perf.data").write_bytes(recording([], is_raw=False, others=others))
        pids = OffCpu(perf_data.PerfData(path)).pids_of_several_programs
        made = Sketch()
        made.run_for(1, native("read"), thread=made.thread(PID, PID, "app"))
        blocked = with_blocked_time(made.build(), np.array([False]), np.array([True]), pids)
        assert bool(frames(blocked)[0].unsure) == is_unsure


def test_perf_reads_the_same_sums_and_so_do_we_from_its_text(tmp_path):
    path = tmp_path / "perf.data"
    path.write_bytes(recording(SUMS, is_raw=False))
    command = [machine.program("perf"), "script", "-i", path]
    text = subprocess.run(command, capture_output=True, check=True).stdout
    profile = imported(tmp_path, text)
    assert [each[:3] for each in waits(profile)] == [("app", 0, 700), ("worker", 0, 3)]
    assert (profile.run.events, profile.run.warnings) == (["cpu-clock"], [])


def test_text_of_a_long_wait(tmp_path):
    text = "app 7 4.000000: 1000000 cpu-clock:\n\t10 f (/app)\n\n"
    text += "app 7 6.500000: 2000000000 offcpu-time:\n\t20 read (/app)\n\t30 _start (/app)\n\n"
    assert waits(imported(tmp_path, text)) == [("app", 500, 2000, "_start;read")]


@given(st.booleans(), st.data())
def test_damage_gives_a_profile_or_a_refusal(tmp_path_factory, is_raw, data):
    content = bytearray(recording([*SUMS, Wait(MS, [READ], end_ns=START_NS + MS)], is_raw=is_raw))
    at = data.draw(st.integers(8, len(content) - 1))
    content[at] = data.draw(st.integers(0, 255))
    try:
        profile = imported(tmp_path_factory.mktemp("damage"), content[: data.draw(st.integers(at))])
    except FormatError:
        return
    assert profile.all_samples["count"].sum() <= 4
