"""Children that outlive the command, or that cannot work while they are traced."""

import os
import re
import shutil
import signal
import sys

import pytest

from tests.support import machine, sandbox
from tests.support.capturing import capture_of, is_traced, require_sampler, running
from tests.support.command import TRUESTACK
from truestack import arch
from truestack.capture.survivors import Survivors
from truestack.model.events import Exited, Forked

# Says its pid, and echoes a line. The command ends only when the daemon is up.
DAEMON = """
import os, sys
up, tell = os.pipe()
if os.fork():
    os.close(tell); os.read(up, 1); os._exit(0)
os.setsid()
if os.fork():
    os._exit(0)
print(os.getpid(), flush=True)
os.close(2); os.close(tell)
print(input())
"""


def test_a_daemon_is_named_and_runs_on_undisturbed(sampler, tmp_path):
    record = [*TRUESTACK, "record", "--sampler", sampler, "-o", tmp_path / "out", "--"]
    with running(*record, sys.executable, "-c", DAEMON) as recorder:
        daemon = int(recorder.stdout.readline())
        said = recorder.stderr.read()
        assert recorder.wait() == 0
        assert not is_traced(daemon)
        assert recorder.communicate("still here\n")[0] == "still here\n"
    assert re.findall(r"\(pid (\d+)\) ran on .*`truestack record -p (\d+)`", said) == [
        (str(daemon), str(daemon))
    ]


def test_a_daemon_in_a_pid_namespace_is_named_by_our_number(sampler):
    unshare = sandbox.own_namespaces()
    command = [*unshare[: unshare.index("--fork")], "sh", "-c", "sleep 600 & exit"]
    (warning,) = capture_of(*command, sampler=sampler).capture.warnings
    pid = int(re.search(r"record -p (\d+)", warning)[1])
    with open(f"/proc/{pid}/status") as status:
        assert f"NSpid:\t{pid}\t1\n" in status.read()
    os.kill(pid, signal.SIGKILL)


def test_as_a_container_s_first_process_we_do_not_advise_attaching(tmp_path):
    command = [*TRUESTACK, "record", "-o", tmp_path / "out", "sh", "-c", "sleep 600 & exit"]
    with running(*sandbox.own_namespaces(), *command) as recorder:
        said = recorder.communicate()[1]
    assert "It ends with truestack" in said
    assert "record -p" not in said


@pytest.mark.parametrize("script", ["true | true", "sleep 600 & kill -9 $!"])
def test_children_that_end_with_the_command_get_no_word(sampler, script):
    assert capture_of("sh", "-c", script, sampler=sampler).capture.warnings == []


def test_a_second_fork_after_the_last_event_is_found():
    with running("sh", "-c", "sleep 600 & echo $!") as middle:
        daemon = int(middle.stdout.readline())
        middle.wait()
        survivors = Survivors(root := os.getpid())
        survivors.follow([Exited(2, root, root), Forked(1, middle.pid, middle.pid, root, root)])
        (warning,) = survivors.warnings()
    assert f"record -p {daemon}`" in warning


def test_a_debugger_can_trace_its_child(sampler, tmp_path):
    strace = [machine.program("strace"), "-o", tmp_path / "calls", "sh", "-c", "exit 3"]
    captured = capture_of("sh", "-c", '"$@"; exit', "sh", *strace, sampler=sampler)
    assert captured.status == 3
    assert "exit_group(3)" in (tmp_path / "calls").read_text()
    assert len(captured.capture.warnings) == (sampler == "ptrace")


@pytest.mark.skipif(arch.host() != arch.X86_64, reason="an exec is repeated on x86-64 only")
def test_a_setuid_child_keeps_its_privileges_under_ptrace(open_folder):
    require_sampler("ptrace")
    if os.geteuid() or os.statvfs(open_folder).f_flag & os.ST_NOSUID:
        pytest.skip("a setuid file cannot be made for another user here")
    owner = sandbox.NOBODY - 1
    program = shutil.copy(shutil.which("id"), open_folder)
    os.chown(program, owner, owner)
    os.chmod(program, 0o4755)
    record = [*TRUESTACK, "record", "--sampler", "ptrace", "-o", "out", "--"]
    command = ["sh", "-c", "./id -u; ./id -r -u; exit 3"]
    with running(*sandbox.unprivileged(), *record, *command, cwd=open_folder) as recorder:
        shown, said = recorder.communicate()
    assert (shown.split(), recorder.returncode) == ([str(owner), str(sandbox.NOBODY)], 3)
    assert said.count("id and its children were not sampled") == 1
