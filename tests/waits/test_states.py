"""Where a thread's wall time went, against libuv's account and the scheduler's."""

import os
import shutil
import sys
from contextlib import ExitStack

import pytest

from tests.support import machine
from tests.support.capturing import running
from tests.support.waits import PROGRAMS, first_thread, launched, names, states_ms
from truestack.capture.waits import quota
from truestack.model.metrics import Metric
from truestack.model.wall_time import Quota

# Uses a third of a second of CPU time, and prints the scheduler's account.
SPIN = """
import json, time
while time.process_time() < 0.33:
    pass
print(json.dumps([int(word) / 1e6 for word in open("/proc/self/schedstat").read().split()]))
"""


@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_short_sleeps_are_told_apart(tmp_path, major):
    machine.require_sampler("perf")
    profile, own = launched(tmp_path, machine.node(major), PROGRAMS / "states.js")
    states = states_ms(profile, thread := first_thread(profile))
    # The program's figures for sleep include its waits for a CPU afterwards.
    for state in ("idle", "blocked"):
        assert 0.85 * own[state] - states["queued"] <= states[state], (states, own)
    assert states["idle"] <= 1.05 * own["idle"]
    assert states["blocked"] <= 1.1 * own["blocked"] + states["queued"] + 50
    assert states["unseen"] == 0
    assert sum(states.values()) == pytest.approx(profile.run.wall_ns / 1e6, rel=0.05)
    blocked = profile.showing(Metric.BLOCKED)
    rows = blocked.samples[blocked.samples["thread"] == thread]
    short = [row for row in rows if names(blocked, row) == ["(waits too short to see)"]]
    assert sum(row["count"] for row in short) > 100
    assert rows["value"].sum() / 1e6 >= states["blocked"]


def test_a_thread_that_shares_its_cpu_is_queued(tmp_path, sampler):
    pinned = [machine.program("taskset"), "-c", min(os.sched_getaffinity(0))]
    with ExitStack() as rivals:
        for _ in range(2):
            rivals.enter_context(running(*pinned, "sh", "-c", "while :; do :; done"))
        profile, (_, queued, _) = launched(
            tmp_path, *pinned, sys.executable, "-Sc", SPIN, options=sampler
        )
    totals = [states_ms(profile, thread) for thread in range(len(profile.threads))]
    total = {state: sum(each[state] for each in totals) for state in totals[0]}
    assert queued > 200
    assert total["queued"] == pytest.approx(queued, rel=0.2)
    assert total["blocked"] + total["idle"] < 0.2 * queued


@pytest.fixture
def limited_cgroup():
    """A fifth of a CPU, which it gets however busy the machine is."""
    if (parent := machine.cpu_cgroup()) is None:
        pytest.skip("no cgroup with a CPU limit can be made")
    folder = parent / f"truestack-test-{os.getpid()}"
    folder.mkdir()
    try:
        is_unified = (folder / "cpu.max").exists()
        (folder / ("cpu.max" if is_unified else "cpu.cfs_quota_us")).write_text("20000")
        (folder / ("cpu.weight" if is_unified else "cpu.shares")).write_text("10000")
        yield folder
    finally:
        folder.rmdir()


def test_throttling_is_queued_time_and_its_quota_is_named(tmp_path, limited_cgroup):
    enter = f'echo $$ > {limited_cgroup}/cgroup.procs; exec "$@"'
    profile, _ = launched(tmp_path, "sh", "-c", enter, "sh", sys.executable, "-Sc", SPIN)
    totals = [states_ms(profile, thread) for thread in range(len(profile.threads))]
    queued = sum(each["queued"] for each in totals)
    assert queued > 900
    assert sum(each["blocked"] for each in totals) < 0.2 * queued
    assert profile.run.quota.cpus == 0.2
    assert profile.run.quota.throttled_ns > 500e6


def test_the_limit_that_throttled_is_the_one_named(tmp_path, monkeypatch):
    inner = tmp_path / "service"
    inner.mkdir()
    monkeypatch.setattr(quota, "folders_of", lambda _: [inner, tmp_path, tmp_path.parent])
    for folder, limit in (inner, "50000 100000"), (tmp_path, "200000 100000"):
        (folder / "cpu.max").write_text(f"{limit}\n")
        (folder / "cpu.stat").write_text("usage_usec 9\nnr_throttled 1\nthrottled_usec 7000\n")
    watch = quota.QuotaWatch(os.getpid())
    assert watch.take() == Quota(0.5, 0)
    (tmp_path / "cpu.stat").write_text("throttled_usec 9000\n")
    assert watch.take() == Quota(2, 2_000_000)
    (inner / "cpu.stat").write_text("throttled_usec 8000\n")
    watch.follow()
    shutil.rmtree(inner)
    assert watch.take() == Quota(0.5, 1_000_000)
