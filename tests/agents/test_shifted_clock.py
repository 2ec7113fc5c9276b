"""A program in a time namespace keeps its names, even if it ends before the recorder sees it."""

import os

import pytest

from tests.support import machine
from tests.support.recording import NODE_PROGRAMS, Recording, assert_share
from tests.support.runtimes import is_sure
from truestack import store
from truestack.capture import procfs
from truestack.pipeline.record import record


@pytest.mark.parametrize(("sampler", "seconds"), [("perf", -20), ("ptrace", 90_000)])
def test_a_program_that_has_ended_is_still_on_its_own_clock(
    tmp_path, monkeypatch, sampler, seconds
):
    machine.require_sampler(sampler)
    user = ["--map-root-user"] if os.geteuid() else []
    unshare = [machine.program("unshare"), *user, "--time", "--fork", f"--monotonic={seconds}"]
    if not machine.succeeds(*unshare, "true"):
        pytest.skip("time namespaces cannot be made here")
    monkeypatch.setattr(procfs, "monotonic_offset", lambda _: None)
    command = [*unshare, machine.node(), str(NODE_PROGRAMS / "family" / "hot.js"), "shifted"]
    profile = record(command, sampler=sampler, rate_hz=999)
    assert all(0 <= each.time_ns < profile.run.wall_ns for each in profile.compilations)
    store.save(profile, path := tmp_path / "shifted.truestack")
    assert_share(Recording(path).through("hot_shifted"), is_sure, 0.9)
