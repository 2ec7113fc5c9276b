"""Whatever becomes of the output or of the recorder, the program ends as it would alone."""

import os
import re
import resource
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import sandbox
from tests.support.capturing import eventually, is_traced, running
from tests.support.command import TRUESTACK, truestack
from truestack import store
from truestack.capture import target
from truestack.capture.perf_sampler import PerfSampler
from truestack.capture.ptrace_sampler import PtraceSampler


@pytest.fixture
def places(tmp_path):
    """Options that run a command in tmp_path/work, with tmp_path/spare for temporary files."""
    for name in ("work", "work/dist", "spare"):
        (tmp_path / name).mkdir()
    return {"cwd": tmp_path / "work", "env": os.environ | {"TMPDIR": str(tmp_path / "spare")}}


def assert_saved_elsewhere(said, tmp_path, cause):
    found = re.search(rf"cannot write .*{cause}.*; the profile is saved as (.*)", said)
    assert found, said
    assert list((tmp_path / "spare").iterdir()) == [Path(found[1])]
    assert store.load(Path(found[1])).run.exit_status == 3
    assert stat.S_IMODE(os.stat(found[1]).st_mode) == 0o600
    assert "(exit status 3)" in said


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("rm -r dist", "No such file"),
        ("rm -r dist; touch dist", "Not a directory"),
        ("mkdir dist/out", "it is a folder"),
        ('rm -r "$PWD"', "No such file"),
    ],
)
def test_an_output_that_the_program_takes_away(places, tmp_path, script, cause):
    command = ["--", "sh", "-c", f"{script}; exit 3"]
    result = truestack("record", "-o", "dist/out", *command, status=3, **places)
    assert_saved_elsewhere(result.stderr, tmp_path, cause)


@pytest.mark.parametrize(
    ("script", "cause"),
    [("cat /dev/zero > dist/filler", "No space left"), ("mount -o remount,ro dist", "Read-only")],
)
def test_a_disk_that_stops_taking_files(places, tmp_path, script, cause):
    mounting = ["sh", "-c", 'mount -t tmpfs -o size=256k none dist && "$@"', "sh"]
    command = [*TRUESTACK, "record", "-o", "dist/out", "--", "sh", "-c", f"{script}; exit 3"]
    with running(*sandbox.own_namespaces(), *mounting, *command, **places) as shell:
        assert_saved_elsewhere(shell.communicate()[1], tmp_path, cause)
        assert shell.returncode == 3


def test_a_soft_limit_on_file_sizes_is_the_program_s_alone(places):
    small = sandbox.limiting(resource.RLIMIT_FSIZE, 1024, soft_only=True)
    result = truestack("record", "-o", "out", "sh", "-c", "ulimit -f", preexec_fn=small, **places)
    assert result.stdout == "2\n"
    assert store.load(places["cwd"] / "out").run.exit_status == 0


@pytest.mark.parametrize(("own", "status"), [(3, 3), (0, 125)])
def test_a_profile_that_fits_nowhere_leaves_its_summary(places, tmp_path, own, status):
    small = sandbox.limiting(resource.RLIMIT_FSIZE, 1024)
    result = truestack(
        "record", "sh", "-c", f"exit {own}", status=status, preexec_fn=small, **places
    )
    assert "File too large; the profile is lost" in result.stderr
    assert " wall " in result.stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["dist", "spare", "work"]


def test_a_report_that_cannot_be_written_costs_nothing_else(places):
    command = ["sh", "-c", "mkdir out.html; exit 3"]
    result = truestack("record", "--open", "-o", "out", *command, status=3, **places)
    assert "could not open the report: cannot write out.html" in result.stderr
    assert store.load(places["cwd"] / "out").run.exit_status == 3


FAILING = """
from truestack.cli.main import main
from truestack.pipeline.replay import Replay
def feed(*_): raise {}
Replay.feed = feed
main()
"""


@pytest.mark.parametrize(
    ("error", "cause", "own", "status"),
    [("MemoryError", "ran out of memory", 3, 3), ("KeyError(7)", "KeyError(7)", 0, 125)],
)
def test_the_program_outlasts_a_failure_of_ours(sampler, places, error, cause, own, status):
    program = (
        "import os, signal; signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals());"
        f"print(os.getpid(), flush=True); print(signal.sigwait({{10, 15}}).name); exit({own})"
    )
    command = ["record", "--sampler", sampler, "--", sys.executable, "-c", program]
    with running(sys.executable, "-c", FAILING.format(error), *command, **places) as recorder:
        pid = int(recorder.stdout.readline())
        assert re.search(f"the program runs on: .*{re.escape(cause)}", recorder.stderr.readline())
        eventually(lambda: not is_traced(pid))
        recorder.send_signal(signal.SIGUSR1)
        assert recorder.stdout.read() == "SIGUSR1\n"
        assert recorder.wait() == status
        assert "the recording failed" in recorder.stderr.read()


def test_a_sampler_that_cannot_be_halted_is_a_failure_and_no_hang(sampler, monkeypatch):
    for kind in (PerfSampler, PtraceSampler):
        monkeypatch.setattr(kind, "halt", lambda _: 1 / 0)
    capture = target.start(["sh", "-c", "exit 3"], os.environ, sampler=sampler)
    with pytest.raises(target.RecorderFailure, match="ZeroDivisionError") as failure, capture:
        list(capture.batches())
    assert failure.value.exit_status == 3


def test_a_working_folder_that_is_gone_from_the_start(places, tmp_path):
    command = [*TRUESTACK, "record", "-o", tmp_path / "out", "--", "sh", "-c", "exit 3"]
    leaving = ["sh", "-c", 'rm -r "$PWD"; exec "$@"', "sh"]
    assert subprocess.run([*leaving, *command], check=False, **places).returncode == 3
    assert store.load(tmp_path / "out").run.exit_status == 3
