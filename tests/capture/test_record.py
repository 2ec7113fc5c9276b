"""`truestack record` as a user meets it: what the program sees, signals, and bad input."""

import os
import pty
import resource
import signal
import subprocess
from signal import SIGHUP, SIGINT, SIGKILL, SIGSEGV, SIGTERM, SIGUSR1

import pytest

from tests.support import sandbox
from tests.support.capturing import (
    await_cpu_time,
    descendants,
    eventually,
    is_running,
    is_traced,
    running,
    share_with,
)
from tests.support.command import TRUESTACK, truestack
from truestack import store
from truestack.capture import procfs


@pytest.fixture
def record(sampler, tmp_path):
    return [*TRUESTACK, "record", "--sampler", sampler, "-o", tmp_path / "out", "--"]


def status_of(number):
    """A shell shows both as 128 plus the signal."""
    return (-number, 128 + number)


def test_the_program_inherits_what_it_would_without_us(record, tmp_path):
    def prepare():
        signal.signal(SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [SIGUSR1])
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 300))
        os.umask(0o027)

    def seen(*command):
        with open(os.devnull) as extra:
            inherited = {"pass_fds": [extra.fileno()], "preexec_fn": prepare, "input": b"typed"}
            environment = {"PATH": os.defpath, "TMPDIR": str(tmp_path)}
            output = subprocess.check_output(command, env=environment, **inherited)
        return [line for line in output.splitlines() if line.startswith(kept)]

    kept = (b"SigBlk", b"SigIgn", b"Umask", b"Max", b"typed")
    show = ["cat", "/proc/self/status", "/proc/self/limits", "-"]
    assert seen(*record, *show) == seen(*show)
    kept = (b"LC_", b"PATH", b"OPENBLAS", b"OMP", *(b"%d" % digit for digit in range(10)))
    show = ["sh", "-c", "env | sort; ls /proc/self/fd"]
    assert seen(*record, *show) == seen(*show)


@pytest.mark.parametrize("number", [SIGKILL, SIGTERM, SIGSEGV])
def test_a_program_that_dies_leaves_a_named_profile(record, subject, tmp_path, number):
    no_core = sandbox.limiting(resource.RLIMIT_CORE, 0)
    with running(*record, subject, "die", int(number), preexec_fn=no_core) as recorder:
        assert f"(killed by {number.name})" in recorder.communicate()[1]
        assert recorder.wait() in status_of(number)
    assert share_with(tmp_path / "out", "main", "work") > 0.8


@pytest.mark.parametrize(
    ("number", "send"),
    [(SIGINT, os.killpg), (SIGINT, os.kill), (SIGTERM, os.kill), (SIGHUP, os.kill)],
)
def test_a_signal_arrives_once_and_the_profile_is_saved(record, subject, tmp_path, number, send):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    with running(*record, subject, "count", int(number), env=environment) as recorder:
        recorder.stdout.readline()
        family = descendants(recorder.pid)
        send(recorder.pid, number)
        assert (recorder.communicate()[0], recorder.returncode) == ("1\n", 7)
        assert not any(map(is_running, family))
    assert share_with(tmp_path / "out", "main") > 0.8
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["out", "scratch"]


def test_ctrl_c_at_a_terminal(record, subject, tmp_path):
    keyboard, terminal = pty.openpty()
    command = [*record, subject, "count", int(SIGINT)]
    # The first terminal that a session's leader opens becomes its own.
    with running("sh", "-c", 'exec "$@" < "$0"', os.ttyname(terminal), *command) as recorder:
        recorder.stdout.readline()
        os.write(keyboard, b"\x03")
        assert (recorder.communicate()[0], recorder.returncode) == ("1\n", 7)
    os.close(keyboard)
    os.close(terminal)
    assert share_with(tmp_path / "out", "main") > 0.8


def test_the_profile_is_saved_although_the_program_ignores_sigterm(record, subject, tmp_path):
    with running(*record, "sh", "-c", 'trap "" TERM; exec "$0" serve 0', subject) as recorder:
        program = int(recorder.stdout.readline())
        recorder.terminate()
        eventually((tmp_path / "out").exists)
        assert is_running(program)
        recorder.communicate()
        assert recorder.returncode == 0


def test_killing_the_recorder_harms_neither_program_nor_profile(record, subject, tmp_path):
    (tmp_path / "out").write_text("the earlier profile")
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with running(*record, subject, "serve", 3, env=environment) as recorder:
        program = int(recorder.stdout.readline())
        helpers = set(descendants(recorder.pid)) - {program}
        recorder.kill()
        eventually(lambda: not any(map(is_running, helpers)))
        assert not is_traced(program)
        eventually(lambda: {procfs.stat(t).state for t in procfs.threads(program)} <= {"R", "S"})
        recorder.stdin.close()
        eventually(lambda: not is_running(program))
    assert (tmp_path / "out").read_text() == "the earlier profile"


@pytest.mark.usefixtures("may_attach")
@pytest.mark.parametrize("number", [SIGINT, SIGTERM])
def test_a_signal_ends_an_attached_recording_only(sampler, subject, tmp_path, number):
    with running(subject, "serve", 200) as server:
        server.stdout.readline()
        options = ["--sampler", sampler, "-o", tmp_path / "out", "-p", server.pid]
        few_descriptors = sandbox.limiting(resource.RLIMIT_NOFILE, 64, soft_only=True)
        with running(*TRUESTACK, "record", *options, preexec_fn=few_descriptors) as recorder:
            eventually(lambda: procfs.has_signal(recorder.pid, "SigCgt", SIGTERM))
            await_cpu_time(server.pid, 0.4)
            recorder.send_signal(number)
            assert recorder.wait() == 0, recorder.stderr.read()
        server.stdin.close()
        assert server.wait() == 0
    assert share_with(tmp_path / "out", "serve") > 0.9
    assert len(set(store.load(tmp_path / "out").samples["thread"])) == 2


class TestBadInput:
    def refusal(self, *arguments, status, **options):
        result = truestack("record", *arguments, status=status, **options)
        assert result.stdout == ""
        assert 1 <= len(result.stderr.splitlines()) <= 2
        return result.stderr

    def test_a_missing_command_keeps_the_earlier_profile(self, tmp_path):
        truestack("record", "--", "true", cwd=tmp_path)
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        assert "not found" in self.refusal("--", "no-such-command", status=127, cwd=tmp_path)
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before

    def test_a_file_that_is_not_executable(self, tmp_path):
        (tmp_path / "app.js").touch()
        assert "not executable" in self.refusal("--", "./app.js", status=126, cwd=tmp_path)
        assert os.listdir(tmp_path) == ["app.js"]

    @pytest.mark.parametrize("output", ["missing/out", "."])
    def test_an_unwritable_output_is_found_before_the_run(self, tmp_path, output):
        said = self.refusal("-o", output, "--", "touch", "ran", status=125, cwd=tmp_path)
        assert "cannot write" in said
        assert os.listdir(tmp_path) == []

    def test_a_process_that_does_not_exist(self, tmp_path):
        assert "no running process" in self.refusal("-p", 2**22 + 1, status=125, cwd=tmp_path)
        assert os.listdir(tmp_path) == []

    def test_both_samplers_denied(self, tmp_path):
        denied = sandbox.denying("perf_event_open", "ptrace")
        said = self.refusal("--", "touch", "ran", status=125, cwd=tmp_path, preexec_fn=denied)
        assert ["seccomp" in line for line in said.splitlines()] == [True, True]
        assert os.listdir(tmp_path) == []
