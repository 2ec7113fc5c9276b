"""Records with perf, injects with truestack, and reads the result with perf again."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.command import truestack
from tests.support.machine import program
from tests.support.stock_perf import roomy_buffer

_ROOT = Path(__file__).parents[2]
# Perf sometimes ends every stack of a run at the second of these.
_ENTRIES = ("_start", "__libc_start_call_main")


def perf(folder, *arguments, check=True, **options):
    command = [program("perf"), "--buildid-dir", folder / "cache", *arguments]
    environment = os.environ | {"PYTHONPATH": str(_ROOT), "DEBUGINFOD_URLS": ""}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"} | options
    result = subprocess.run(command, cwd=folder, env=environment, check=False, **options)
    assert not check or result.returncode == 0, result.stderr
    return result


def record(folder, *command, options=("-k", "mono", "--call-graph", "dwarf")):
    """Leaves perf.data in the folder, and returns what the command printed."""
    options = (*roomy_buffer(), *options)
    start = ("record", "-N", "-e", "cpu-clock:u", "-F", "999", *options, "-o", "perf.data", "--")
    result = perf(folder, *start, *command, check=False)
    if result.returncode and perf(folder, *start, "true", check=False).returncode:
        pytest.skip("perf cannot sample in this way on this machine")
    assert result.returncode == 0, result.stderr
    return result.stdout


def inject(folder):
    return truestack("inject", "-j", "-i", "perf.data", "-o", "jit.data", cwd=folder).stderr


def stacks(folder, file="jit.data", **options):
    """Each sample's symbols, innermost first."""
    result = perf(folder, "script", "-i", file, "--no-inline", "-F", "ip,sym", **options)
    if "out of order" in result.stderr:
        # Perf itself records such events if a CPU stalls between stamping one and writing it.
        assert "out of order" in perf(folder, "script", "-i", "perf.data", "-F", "tid").stderr
    samples = (sample.strip("\n").splitlines() for sample in result.stdout.split("\n\n"))
    return [[line.split(None, 1)[1] for line in sample] for sample in samples if sample]


def whole_share(samples):
    return sum(sample[-1] in _ENTRIES for sample in samples) / len(samples)
