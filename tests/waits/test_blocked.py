"""Blocked time, against programs that time their own waits."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import playwright
import pytest

from tests.support import machine, sandbox
from tests.support.capturing import running
from tests.support.command import TRUESTACK, truestack
from tests.support.recording import record
from tests.support.waits import (
    PROGRAMS,
    blocked_ms,
    first_thread,
    is_for_work,
    launched,
    names,
    states_ms,
    unwatched_ms,
)
from truestack import store
from truestack.model.metrics import Metric
from truestack.model.reasons import as_reason
from truestack.pipeline.record import Windowing, recording

OFFICIAL_NODE = Path(playwright.__file__).parent / "driver" / "node"
FOR_EVER = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)"


def all_waits(profile):
    """With those for work, which `samples` leaves out."""
    return profile.all_samples[profile.all_samples["metric"] == Metric.BLOCKED]


def assert_waits_are_found(profile, waits):
    assert set(waits) == {"onAtomics", "onChild", "onFile", "inWorker"}
    found = {function: blocked_ms(profile, function) for function in waits}
    # Without records of switches, the ends of a wait are known only from looks at its thread.
    error = unwatched_ms(profile) if profile.run.sampler == "ptrace" else 0
    for function, wait in waits.items():
        least, most = 0.9 * wait["asleep"] - error, 1.1 * wait["took"] + error
        assert least <= found[function] <= most, (found, waits)
    assert sum(found.values()) >= 0.95 * sum(wait["asleep"] for wait in waits.values()) - error


@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_each_wait_of_node_is_under_its_function(tmp_path, sampler, major):
    command = machine.node(major), PROGRAMS / "blocking.js"
    assert_waits_are_found(*launched(tmp_path, *command, options=sampler))


@pytest.mark.exhaustive
@pytest.mark.parametrize("options", [[], ["--passive"]], ids=["logged", "passive"])
def test_the_official_build(tmp_path, options):
    command = OFFICIAL_NODE, PROGRAMS / "blocking.js"
    assert_waits_are_found(*launched(tmp_path, *command, options=options))


@pytest.mark.exhaustive
def test_an_ordinary_user(tmp_path, sampler):
    tmp_path.chmod(0o777)
    path = tmp_path / "waits.truestack"
    command = [*sandbox.unprivileged(), *TRUESTACK, "record", "-o", path, *sampler, "--"]
    command += [machine.node(), PROGRAMS / "blocking.js"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout
    assert_waits_are_found(store.load(path), json.loads(output))


def test_python_sleeps_locks_and_pools(tmp_path, sampler):
    command = machine.python("3.13"), PROGRAMS / "waiting.py"
    profile, waits = launched(tmp_path, *command, options=sampler)
    for function in ("in_sleep", "in_pool", "on_lock"):
        assert 0.9 * 1000 <= blocked_ms(profile, function) <= 1.1 * waits[function]
    blocked = profile.showing(Metric.BLOCKED)
    resting = [row for row in all_waits(blocked) if names(blocked, row).count("_worker")]
    assert {is_for_work(blocked, row) for row in resting if "in_pool" in names(blocked, row)} == {
        False
    }
    assert sum(row["value"] for row in resting if is_for_work(blocked, row)) > 300e6
    # asyncio's poll is idle time.
    assert states_ms(profile, first_thread(profile))["idle"] > 400
    assert blocked_ms(profile, "_run_once") < 100


@pytest.mark.parametrize(
    ("program", "state"),
    [
        ("socketserver.TCPServer(('127.0.0.1', 0), None).serve_forever(9)", "idle"),
        ("socket.create_server(('127.0.0.1', 0)).accept()", "idle"),
        ("select.epoll().poll()", "idle"),
        ("async def job(): select.epoll().poll()\nasyncio.run(job())", "blocked"),
        ("subprocess.run(['sleep', '0.9'], capture_output=True); os._exit(0)", "blocked"),
    ],
    ids=["socketserver", "accept", "own-loop", "in-a-coroutine", "child"],
)
def test_a_python_server_is_idle_only_while_it_waits_for_work(tmp_path, program, state):
    start = "import asyncio, os, select, signal, socket, socketserver, subprocess\n"
    start += "signal.signal(signal.SIGALRM, lambda *_: os._exit(0)); signal.alarm(1)\n"
    profile = store.load(record(tmp_path, machine.python("3.13"), "-c", start + program).path)
    states = states_ms(profile, first_thread(profile))
    assert states[state] > 0.8 * (states["idle"] + states["blocked"]) > 300


@pytest.mark.parametrize("runtime", ["node", "deno", "java"])
def test_a_runtimes_resting_threads_are_not_blocked(tmp_path, runtime):
    (tmp_path / "Rest.java").write_text(
        "class Rest { public static void main(String[] a) throws Exception { Thread.sleep(900); } }"
    )
    script = "crypto.subtle.digest('SHA-256', new Uint8Array(9)); setTimeout(() => {}, 900)"
    arguments = {"node": ["-e", script], "deno": ["eval", script], "java": ["Rest.java"]}[runtime]
    profile = store.load(record(tmp_path, machine.program(runtime), *arguments).path)
    blocked = profile.showing(Metric.BLOCKED)
    long_waits = [row for row in all_waits(blocked) if row["value"] > 700e6]
    held_up = [names(blocked, row) for row in long_waits if not is_for_work(blocked, row)]
    assert len(long_waits) - len(held_up) >= 2
    assert ["Rest.main" in stack for stack in held_up] == [True] * (runtime == "java")


def test_a_wait_that_began_before_the_recording(tmp_path, sampler):
    program = f"function stuck() {{ console.log(); {FOR_EVER} }}; setTimeout(stuck, 1)"
    path = tmp_path / "stuck.truestack"
    with running(machine.node(), "-e", program) as process:
        process.stdout.readline()
        truestack("record", "-o", path, *sampler, "-d", 1, "-p", process.pid)
    profile = store.load(path)
    assert profile.metric is Metric.CPU
    assert (
        900 < states_ms(profile, first_thread(profile))["blocked"] <= profile.run.wall_ns / 1e6 + 20
    )
    assert blocked_ms(profile, "uv_run") > 900
    # The turn that never ends is a stall too.
    assert profile.stalls["span_ns"].max() > 900e6


def test_each_window_has_its_piece_of_a_long_wait(capfd):
    """The wait lasts until two windows have cut it, however late the recorder is with those."""
    program = (
        "import signal, time\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])\n"
        "def rest(): signal.sigtimedwait([signal.SIGUSR1], 60)\n"
        "start = time.monotonic(); rest(); print(1000 * (time.monotonic() - start))"
    )
    windows, pids = [], []

    def pieces():
        return [ms for window in windows if (ms := blocked_ms(window, "rest"))]

    def deliver(window):
        windows.append(window)
        if len(pieces()) == 2 and pids:
            os.kill(pids.pop(), signal.SIGUSR1)

    with recording(
        [str(machine.python("3.13")), "-c", program],
        windowing=Windowing(0.5, deliver),
        on_start=lambda capture, _: pids.append(capture.pid),
    ) as (last, _):
        windows.append(last)
    took = float(capfd.readouterr().out)
    assert len(pieces()) >= 2
    assert took - 10 < sum(pieces()) <= sum(window.run.wall_ns for window in windows) / 1e6


def test_waits_that_cannot_be_read_are_counted_and_explained(tmp_path):
    machine.require_sampler("perf")
    denial = sandbox.denying("process_vm_readv")
    profile = store.load(record(tmp_path, "sleep", 0.5, preexec_fn=denial).path)
    blocked = profile.showing(Metric.BLOCKED)
    longest = blocked.samples[blocked.samples["value"].argmax()]
    assert names(blocked, longest) == ["(stack not seen)"]
    assert longest["value"] > 490e6
    assert "waits-unread" in [as_reason(note).code for note in profile.run.notes]


@pytest.mark.exhaustive
def test_hundreds_of_threads(tmp_path, sampler):
    program = (
        "import threading, time\n"
        "def rest(): time.sleep(2)\n"
        "for _ in range(300): threading.Thread(target=rest).start()"
    )
    path = record(tmp_path, machine.python("3.13"), "-c", program, options=sampler).path
    assert blocked_ms(store.load(path), "rest") > 0.95 * 300 * 2000


def test_waits_can_be_left_out(tmp_path):
    program = "import time; time.sleep(0.1)"
    profile = store.load(
        record(tmp_path, sys.executable, "-c", program, options=["--no-waits"]).path
    )
    assert Metric.BLOCKED not in profile.metrics
    assert not len(profile.stretches)
