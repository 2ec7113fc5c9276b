"""Runs a JIT through perf record, perf inject and perf script, as perf's own users do."""

import functools
import os
import subprocess

import pytest

from tests.support.machine import program

# Perf sometimes ends every stack of a run at the second of these.
_ENTRIES = ("_start", "__libc_start_call_main")


@functools.cache
def roomy_buffer():
    """Options for perf record, whose own buffer overflows if it waits 60 ms for a CPU."""
    options = ("-m", "4M")
    trial = [program("perf"), "record", "-N", "-e", "cpu-clock:u", *options, "-o", "-", "true"]
    return () if subprocess.run(trial, capture_output=True, check=False).returncode else options


def jit_stacks(folder, *command):
    """The symbols, innermost first, of each sample that is in JIT code. Leaves perf's files."""
    options = {"cwd": folder, "env": os.environ | {"JITDUMPDIR": str(folder)}, "text": True}
    perf = [program("perf"), "--buildid-dir", str(folder / "cache")]
    record = [*perf, "record", "-N", "-e", "cpu-clock:u", "-F", "999", "-k", "mono"]
    record += [*roomy_buffer(), "--call-graph", "dwarf", "-o", "perf.data", "--"]
    if subprocess.run([*record, "true"], capture_output=True, check=False, **options).returncode:
        pytest.skip("perf cannot sample on this machine")
    subprocess.run([*record, *command], check=True, **options)
    subprocess.run(
        [*perf, "inject", "--jit", "-i", "perf.data", "-o", "jit.data"], check=True, **options
    )
    script = [*perf, "script", "-i", "jit.data", "--no-inline", "-F", "ip,sym,dso"]
    samples = [
        sample.strip() for sample in subprocess.check_output(script, **options).split("\n\n")
    ]
    return [
        [line.split()[1] for line in sample.splitlines()]
        for sample in samples
        if "/jitted-" in sample.partition("\n")[0]
    ]


def whole_share(stacks):
    return sum(stack[-1] in _ENTRIES for stack in stacks) / len(stacks)
