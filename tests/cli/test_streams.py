"""Standard streams that are closed, full or broken, and all else that a program inherits."""

import itertools
import os
import signal
import subprocess
import sys

import pytest

from tests.support.capturing import require_sampler, running
from tests.support.command import TRUESTACK
from tests.support.profiles import Sketch
from truestack import store

CLOSINGS = [" ".join(each) for each in itertools.product(("", "<&-"), ("", ">&-"), ("", "2>&-"))]
# Writes down which descriptors it has, without opening a file to find out.
LOOK = (
    "for fd in 0 1 2 3 4 5 6 7 8 9; do test -e /proc/$$/fd/$fd && open=$open$fd; done;"
    'echo "$open" > seen; exit 4'
)


def exhaustively(*values):
    return [pytest.param(value, marks=pytest.mark.exhaustive) for value in values]


def redirected(redirections, *command, **options):
    words = ["sh", "-c", f'exec "$@" {redirections}', "sh", *map(str, command)]
    result = subprocess.run(words, capture_output=True, text=True, input="", check=False, **options)
    assert "Traceback" not in result.stderr
    assert "Exception ignored" not in result.stderr
    return result


@pytest.fixture(params=["perf", "ptrace", "run"])
def starter(request):
    if request.param == "run":
        return [*TRUESTACK, "run", "--"]
    require_sampler(request.param)
    return [*TRUESTACK, "record", "--sampler", request.param, "-o", "out", "--"]


@pytest.fixture
def folder(tmp_path):
    Sketch(warnings=["mind this"]).run_for(5, "main").save(tmp_path / "p")
    return tmp_path


@pytest.mark.parametrize("closing", [CLOSINGS[-1], *exhaustively(*CLOSINGS[1:-1], "2>/dev/full")])
def test_a_program_has_just_the_descriptors_that_we_were_given(starter, closing, tmp_path):
    redirected(closing, "sh", "-c", LOOK, cwd=tmp_path)
    plain = (tmp_path / "seen").read_text()
    (tmp_path / "seen").unlink()
    assert redirected(closing, *starter, "sh", "-c", LOOK, cwd=tmp_path).returncode == 4
    assert (tmp_path / "seen").read_text() == plain
    assert "run" in starter or store.load(tmp_path / "out").run.exit_status == 4


def test_a_program_inherits_signals_priority_and_affinity(starter, tmp_path):
    def prepare():
        for number in (signal.SIGINT, signal.SIGCHLD, signal.SIGTTOU):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGRTMIN])
        os.nice(2)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    def seen(*prefix):
        show = ["cat", "/proc/self/stat", "/proc/self/status", "/proc/self/limits"]
        text = subprocess.check_output(
            [*prefix, *show], preexec_fn=prepare, cwd=tmp_path, text=True
        )
        stat, *lines = text.splitlines()
        kept = ("SigBlk", "SigIgn", "Cpus_allowed", "Max", "NoNewPrivs")
        return stat.split()[17:19], [line for line in lines if line.startswith(kept)]

    assert seen(*starter) == seen()


def test_a_signal_that_our_caller_blocked_reaches_a_program_that_wants_it(starter, tmp_path):
    def block():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])

    program = "import signal; print(flush=True); exit(signal.sigwait({signal.SIGUSR1}).value)"
    with running(*starter, sys.executable, "-c", program, preexec_fn=block, cwd=tmp_path) as ours:
        ours.stdout.readline()
        ours.send_signal(signal.SIGUSR1)
        assert ours.wait(60) == signal.SIGUSR1


def test_a_pipe_that_the_program_closes_is_closed(starter, tmp_path):
    with running(
        *starter, "sh", "-c", "echo ready; exec >&-; read _; exit 4", cwd=tmp_path
    ) as ours:
        assert ours.stdout.read() == "ready\n"
        ours.stdin.close()
        assert ours.wait() == 4


@pytest.mark.parametrize(
    "words",
    [
        "report p",
        *exhaustively(
            "report p --json", "deopts p", "diff p p", "export p -f pprof", "doctor", "--help"
        ),
    ],
)
@pytest.mark.parametrize(("output", "cause"), [(">&-", "Bad file"), (">/dev/full", "No space")])
def test_output_that_cannot_be_written_gets_one_line(folder, words, output, cause):
    result = redirected(output, *TRUESTACK, *words.split(), cwd=folder)
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(f"truestack: standard output: {cause}")


@pytest.mark.parametrize("closing", ["<&- >&- 2>&-", "2>/dev/full"])
def test_a_command_that_needs_no_stream_works_without(folder, closing):
    export = [*TRUESTACK, "export", "p", "-f", "folded", "-o", "out"]
    assert redirected(closing, *export, cwd=folder).returncode == 0
    assert (folder / "out").read_text() == "main 5\n"
    assert redirected(closing, *TRUESTACK, "report", "--no-such-option").returncode == 2


def test_reading_a_closed_input():
    result = redirected("<&-", *TRUESTACK, "report", "-")
    assert result.returncode == 1
    assert "standard input: Bad file descriptor" in result.stderr


def test_a_pipe_without_a_reader_is_left_quietly(folder):
    reader, writer = os.pipe()
    os.close(reader)
    options = {"stdout": writer, "stderr": subprocess.PIPE, "cwd": folder}
    result = subprocess.run([*TRUESTACK, "report", "p"], check=False, **options)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


def test_a_non_blocking_pipe_gets_everything(tmp_path):
    name = "f" * 1_000_000
    Sketch().run_for(1, name).save(tmp_path / "p")
    export = [*TRUESTACK, "export", tmp_path / "p", "-f", "folded"]
    shown = subprocess.check_output(export, preexec_fn=lambda: os.set_blocking(1, False), text=True)
    assert shown == f"{name} 1\n"
