import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import machine
from truestack.tools.check.run import check
from truestack.tools.dump_file import DumpFile

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="these faults are of x86-64")

FIBONACCI = "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); } fib(35);"
FORKING = """
import os, sys
if sys.argv[1:]:
    if (child := os.fork()) == 0:
        os._exit(0)
    os.wait()
    print(child)
def later(): pass
later()
print(os.getpid())
"""
WASM = """
import wasmtime
config = wasmtime.Config()
config.profiler = "jitdump"
wasmtime.Module(wasmtime.Engine(config), '(module (func (export "f") (result i32) i32.const 1))')
"""


def findings(path):
    return {finding.code: finding for finding in check(DumpFile(path)).findings}


def errors(found):
    return [code for code, finding in found.items() if finding.severity == "error"]


def dump_of(folder, *command):
    environment = os.environ | {"JITDUMPDIR": str(folder)}
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    (path,) = folder.glob("jit-*.dump")
    return path


def python_findings(version, *arguments):
    """For each process, in the order in which they ended."""
    command = [machine.python(version), "-X", "perf_jit", "-c", FORKING, *arguments]
    environment = os.environ | {"PYTHON_PERF_JIT_SUPPORT": "1"}
    pids = subprocess.check_output(command, env=environment, text=True).split()
    paths = [Path(f"/tmp/jit-{pid}.dump") for pid in pids]
    try:
        return [findings(path) for path in paths]
    finally:
        for path in paths:
            path.unlink(missing_ok=True)


@on_x86
@pytest.mark.parametrize("major", [20, 26])
def test_v8_has_late_lines_and_one_wrong_epilogue(tmp_path, major):
    flags = ("--perf-prof", "--no-concurrent-recompilation")
    found = findings(dump_of(tmp_path, machine.node(major), *flags, "-e", FIBONACCI))
    assert errors(found) == ["cfi-mismatch"]
    examples = found["cfi-mismatch"].examples
    assert any("fib" in example.function for example in examples)
    assert all("the return address in r10 (2 instr" in example.message for example in examples)
    assert "64 bytes late" in found["line-bias"].examples[0].message


@pytest.mark.parametrize("version", ["3.13", "3.14", "3.15"])
def test_cpython_is_sound_until_it_forks(version):
    (alone,) = python_findings(version)
    assert [finding.severity for finding in alone.values()] in ([], ["note"], ["note"] * 2)
    child, parent = python_findings(version, "fork")
    assert (errors(child), errors(parent)) == (["empty-dump"], ["fork-repeat"])


def test_wasmtime_only_lacks_unwinding(tmp_path):
    pytest.importorskip("wasmtime")
    assert list(findings(dump_of(tmp_path, sys.executable, "-c", WASM))) == ["no-unwinding"]


def test_the_example_jit_is_faultless(tmp_path):
    path = dump_of(tmp_path, sys.executable, "-m", "truestack.demo", "--seconds", "0.1")
    result = check(DumpFile(path))
    assert result.findings == []
    assert result.coverage.compared_bytes > 0.9 * result.coverage.bytes > 0


def test_the_corpus_has_errors_only_where_it_is_damaged():
    rows = [
        line.split("\t") for line in (machine.corpus() / "expected.tsv").read_text().split("\n")
    ]
    rows = [row for row in rows if row[0].startswith("jitdump/")]
    assert rows
    for name, measure, expected, *_ in rows:
        result = check(DumpFile(machine.corpus() / name))
        assert result.has_errors == (measure == "damaged"), name
        assert measure == "damaged" or result.loads == int(expected), name
