"""`stacks` on programs whose stacks are known, and which can tell whether they were disturbed."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

import truestack as api
from tests.support import machine, sandbox
from tests.support.capturing import await_cpu_time, eventually, is_traced, running
from tests.support.command import TRUESTACK, truestack
from tests.support.stacks import await_state, gdb_frames, main_thread, names, stacks_of, stuck
from truestack.capture import procfs
from truestack.capture.now import copying, stops
from truestack.capture.now.stopper import Request
from truestack.capture.now.thread_copy import StackBounds
from truestack.pipeline import watchdog

SOURCE = Path(__file__).parent / "programs/stuck.c"
DEEP = 3000


@pytest.fixture(scope="module")
def program():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        flags = ["-O1", "-g", "-w", "-U_FORTIFY_SOURCE", "-pthread", "-fno-omit-frame-pointer"]
        subprocess.run([machine.program("cc"), *flags, SOURCE, "-o", f"{folder}/stuck"], check=True)
        yield f"{folder}/stuck"


def own(thread):
    return [(f["name"], f["line"]) for f in thread["frames"] if f["file"] == str(SOURCE)]


def path(thread):
    assert thread["end"] == "root"
    assert not any(frame["unsure"] for frame in thread["frames"])
    return [name for name, _ in own(thread)]


def switches(pid):
    return [procfs.status(tid, "voluntary", "nonvoluntary") for tid in procfs.threads(pid)]


@pytest.mark.parametrize(
    "way", [("read", 3), ("epoll",), ("switch",), ("alloca-pause",)], ids=lambda x: x[0]
)
def test_frames_and_lines_are_those_of_gdb(program, way):
    with stuck(program, *way, state="S") as process:
        threads = stacks_of(process.pid)["threads"]
        theirs = gdb_frames(process.pid)
    defined = re.findall(r"^\w.*?(\w+)\(", SOURCE.read_text(), re.MULTILINE)
    assert {thread["tid"] for thread in threads} == set(theirs)
    for thread in threads:
        assert path(thread)
        in_source = [each for each in theirs[thread["tid"]] if each[0] in defined]
        assert own(thread) == in_source


@pytest.mark.parametrize(
    ("way", "state", "leaf"),
    [("epoll", "idle", "event_loop"), ("receive", "blocked", "timed_receive")],
)
def test_a_waiting_thread_is_not_even_woken(program, way, state, leaf):
    with stuck(program, way, state="S") as process:
        before = switches(process.pid)
        thread = main_thread(stacks_of(process.pid), process.pid)
        assert switches(process.pid) == before
    assert (thread["state"], thread["held"], path(thread)) == (state, None, ["main", leaf])


def test_a_running_thread(program, only):
    with stuck(program, "spin", 1, state="R") as process:
        document = stacks_of(process.pid, **only)
        process.send_signal(signal.SIGUSR1)
        assert process.wait() == 0
    [thread] = document["threads"]
    assert (thread["pid"], thread["thread"], thread["state"]) == (process.pid, "stuck", "running")
    assert path(thread) == ["main", "descend", "descend", "spin"]
    assert document["warnings"] == []


@pytest.mark.parametrize(("way", "state"), [("spin", "R"), ("read", "S")])
def test_a_deep_stack_is_whole(program, way, state):
    machine.require_sampler("ptrace")
    with stuck(program, way, DEEP, state=state) as process:
        thread = main_thread(stacks_of(process.pid), process.pid)
        text = truestack("stacks", process.pid).stdout
    assert path(thread)[:-1] == ["main", *["descend"] * (DEEP + 1)]
    assert f"the last frame, {DEEP:,} times more" in text
    assert len(text.splitlines()) < 20


def test_where_a_running_thread_cannot_be_copied_the_cause_is_named(program):
    denied = sandbox.denying("perf_event_open", "ptrace")
    with stuck(program, "spin", 0, state="R") as process:
        document = stacks_of(process.pid, preexec_fn=denied)
    [thread] = document["threads"]
    assert (thread["state"], thread["end"], thread["frames"]) == ("running", "no-stack", [])
    assert "--cap-add SYS_PTRACE" in document["warnings"][0]


def test_a_call_that_a_stop_might_disturb_is_left_alone_at_the_cost_of_its_callers(program):
    with stuck(program, "alloca-read", state="S") as process:
        before = switches(process.pid)
        thread = main_thread(stacks_of(process.pid), process.pid)
        assert switches(process.pid) == before
    assert thread["end"] == "register-unknown"
    assert names(thread)[:2] == ["(truncated)", "variable_frame"]


def test_a_stopped_process_stays_stopped_and_its_parent_hears_nothing(program):
    with stuck(program, "spin", 0, state="R") as process:
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        thread = main_thread(stacks_of(process.pid), process.pid)
        eventually(lambda: not is_traced(process.pid))
        await_state(process.pid, "T")
        assert not os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WCONTINUED | os.WNOHANG)
        process.send_signal(signal.SIGCONT)
        await_cpu_time(process.pid, 0.01)
    assert (thread["state"], thread["held"]) == ("blocked", "stopped")
    assert path(thread) == ["main", "descend", "spin"]


def test_uninterruptible_sleep_and_a_child(program):
    with stuck(program, "vfork", state="D") as process:
        parent, child = stacks_of(process.pid)["threads"]
    assert (parent["state"], parent["held"]) == ("blocked", "uninterruptible")
    assert path(parent) == ["main", "await_child"]
    assert child["pid"] != parent["pid"]


def test_stops_cut_no_call_short(program):
    machine.require_sampler("ptrace")
    with stuck(program, "restless", state="R") as process:
        requests = stops.Stops()
        copies = 0
        while copies < 100 and process.poll() is None:
            requests.ask(Request(process.pid, StackBounds([], 0)))
            [reply] = eventually(lambda: list(requests.replies()))
            copies += reply.copy is not None
        requests.close()
        process.communicate("end\n")
    assert process.returncode == 0


def test_killing_us_in_the_midst_of_a_stop_harms_nothing(program):
    machine.require_sampler("ptrace")
    script = (
        "import os, sys; from truestack.capture.now import stops, thread_copy\n"
        "asking, bounds = stops.Stops(), thread_copy.StackBounds([], 0)\n"
        "while True:\n"
        "    asking.ask(stops.Request(int(sys.argv[1]), bounds))\n"
        "    while not list(asking.replies()): pass\n"
    )
    with stuck(program, "restless", state="R") as process:
        for _ in range(3):
            with running(sys.executable, "-c", script, process.pid):
                eventually(lambda: is_traced(process.pid) or process.poll() is not None)
            eventually(lambda: not is_traced(process.pid))
        process.communicate("end\n")
    assert process.returncode == 0


def test_a_read_that_hangs_leaves_the_states(program, monkeypatch):
    never = threading.Event()
    monkeypatch.setattr(watchdog, "_MOST_SECONDS_ASLEEP", 0.25)
    monkeypatch.setattr(copying, "wait_of", lambda tid: never.wait() and sys.exit())
    with stuck(program, "read", 0, state="S") as process:
        document = api.stacks(process.pid)
    never.set()
    assert [(t["state"], t["end"]) for t in document["threads"]] == [("blocked", "no-stack")]
    assert document["warning_codes"] == ["stacks-read-hangs"]


def test_the_text_folds_a_pool_and_shows_source(program):
    with stuck(program, "epoll", state="S") as process:
        text = truestack("stacks", process.pid).stdout
        everything = truestack("stacks", process.pid, "--internals").stdout
    assert text.index("Main thread  idle") < text.index("3 threads  blocked")
    assert text.count(" pooled ") == 1
    assert "│ epoll_wait(epoll_create1(0), &event, 1, 600000);" in text
    assert " _start " in everything
    assert " _start " not in text


def test_names_that_a_program_chooses_stay_inert():
    rename = "open('/proc/self/comm', 'w').write('\\x1b[2Jx'); print(flush=True); input()"
    with stuck(sys.executable, "-c", rename, "\x1b]0;title\a", state="S") as process:
        text = truestack("stacks", process.pid).stdout
    assert "[2Jx" in text
    assert "\x1b" not in text


def test_python_by_the_api_and_by_the_id_of_a_thread():
    script = "import threading as t; t.Thread(target=input).start(); print(flush=True)"
    with stuck(sys.executable, "-c", script, state="S") as process:
        threads = api.stacks(max(procfs.threads(process.pid)))["threads"]
    assert [(each["pid"], each["end"]) for each in threads] == [(process.pid, "root")] * 2
    assert "Py_RunMain" in names(threads[0])


def test_an_ordinary_user(program):
    user = sandbox.unprivileged()
    with (
        stuck(*user, program, "spin", DEEP, state="R") as process,
        running(*user, *TRUESTACK, "stacks", process.pid, "--json") as asking,
    ):
        [thread] = json.loads(asking.communicate()[0])["threads"]
    assert path(thread)[0] == "main"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a second user")
def test_another_users_process(program):
    with (
        stuck(program, "read", 0, state="S") as process,
        running(*sandbox.unprivileged(), *TRUESTACK, "stacks", process.pid) as asking,
    ):
        shown, said = asking.communicate()
    assert (asking.returncode, shown) == (1, "")
    assert f"process {process.pid} belongs to user 0" in said


def test_only_the_programs_own_dwarf_is_indexed(program, tmp_path):
    with stuck(program, "read", 0, state="S") as process:
        thread = main_thread(
            stacks_of(process.pid, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)}), process.pid
        )
    assert {frame["file"] for frame in thread["frames"] if frame["line"]} == {str(SOURCE)}


def test_no_such_process():
    assert "no running process" in truestack("stacks", 2**22 + 1, status=1).stderr
    with pytest.raises(api.TruestackError, match="no running process"):
        api.stacks(2**22 + 1)
    with pytest.raises(ValueError, match="above 0"):
        api.stacks(0)
