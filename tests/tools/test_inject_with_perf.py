"""Stock perf records, and judges what `inject` makes of the recording."""

import json
import platform
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.command import TRUESTACK, truestack
from tests.support.injecting import inject, perf, record, stacks, whole_share

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the test JIT is for x86-64")

PACKED_JIT = (sys.executable, "-S", Path(__file__).parent / "programs/packed_jit.py")
FIRST, SECOND = ["leaf", "middle", "outer"], ["leaf2", "middle2", "outer2"]
DWARF = ("--call-graph", "dwarf")
MONO = ("-k", "mono")


def assert_whole(samples, path=FIRST):
    ours = [sample for sample in samples if sample[0] == path[0]]
    assert len(ours) > 30
    assert all(sample[:3] == path for sample in ours)
    assert whole_share(ours) >= 0.99


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder")
    record(folder, *PACKED_JIT, "late-lines")
    inject(folder)
    return folder


def test_packed_code_unwinds_where_perfs_own_injection_fails(packed):
    assert_whole(stacks(packed))
    assert len(list(packed.glob("jit-*.so"))) == 1
    perf(packed, "inject", "-j", "-i", "perf.data", "-o", "stock.data")
    assert whole_share([each for each in stacks(packed, "stock.data") if each[0] == "leaf"]) < 0.5


def test_no_sample_is_lost_and_perf_report_reads_it(packed):
    def samples(file):
        return perf(packed, "script", "-i", file, "-G", "-F", "tid,time,ip").stdout

    assert samples("jit.data") == samples("perf.data") != ""
    report = perf(packed, "report", "-i", "jit.data", "--stdio", "-g", "none", "-s", "sym")
    assert re.search(r"% +\[\.\] middle\b", report.stdout)


def test_lines_are_true_although_the_dump_has_them_late(packed):
    fields = ("-F", "ip,sym,srcline", "--max-stack", "3", "--no-inline")
    output = perf(packed, "script", "-i", "jit.data", *fields).stdout
    lines = Counter(re.findall(r"\w+\.toy:\d+", output))
    assert {line for line, _ in lines.most_common(3)} == {
        "leaf.toy:2",
        "middle.toy:102",
        "outer.toy:202",
    }


def test_pipes_work_on_both_sides(packed):
    with (packed / "perf.data").open("rb") as source:
        command = [*TRUESTACK, "inject", "-i", "-", "-o", "-"]
        with subprocess.Popen(command, stdin=source, stdout=subprocess.PIPE) as process:
            assert_whole(stacks(packed, "-", stdin=process.stdout))


@pytest.mark.parametrize(
    "habits",
    [
        "descending move",
        "mprotect empty-dump",
        "no-tables no-marker",
        "wrong-cfi wall-clock",
        "late-records early-close",
        "two-sizes header-first padding same-index version-2 wrong-pid",
    ],
)
def test_faults_are_repaired(tmp_path, habits):
    record(tmp_path, *PACKED_JIT, *habits.split())
    assert ("is empty; it is skipped" in inject(tmp_path)) == ("empty-dump" in habits)
    assert_whole(stacks(tmp_path))


@pytest.mark.parametrize("habit", ["reuse", "shifted-reuse", "fork"])
def test_each_generation_of_code_has_its_own_names_and_rules(tmp_path, habit):
    record(tmp_path, *PACKED_JIT, habit)
    inject(tmp_path)
    samples = stacks(tmp_path)
    assert_whole(samples)
    assert_whole(samples, SECOND)
    leaves = [sample[0] for sample in samples if sample[0].startswith("leaf")]
    assert leaves == sorted(leaves)


@pytest.mark.parametrize(
    "options",
    [
        (*MONO, *DWARF, "-z"),
        (*MONO, *DWARF, "--threads"),
        (*MONO, *DWARF, "--sample-identifier"),
        DWARF,
    ],
    ids=["compressed", "folder", "ids", "another clock"],
)
def test_other_ways_to_record(tmp_path, options):
    record(tmp_path, *PACKED_JIT, options=options)
    assert ("-k mono" in inject(tmp_path)) == (options == DWARF)
    assert_whole(stacks(tmp_path))


def test_truestack_reads_the_result_too(tmp_path):
    record(tmp_path, *PACKED_JIT, "reuse")
    inject(tmp_path)
    output = truestack("export", tmp_path / "jit.data", "-f", "jsonl", "-o", "-").stdout
    rows = [json.loads(line) for line in output.splitlines()]
    for path in (FIRST, SECOND):
        ours = [row for row in rows if row["frames"][-1]["name"] == path[0]]
        assert {row["end"] for row in ours} == {"root"}


@pytest.mark.parametrize("major", [20, 26])
def test_node(tmp_path, major):
    source = """
        function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        for (const start = process.cpuUsage(); process.cpuUsage(start).user < 4e5; )
            [3, 1, 2, 18].sort((a, b) => fib(a) - fib(b) + fib(20));
    """
    options = (*MONO, "--call-graph", "dwarf,32768")
    # The faster the machine, the likelier it is that the loop is optimized, perhaps with its sort.
    flags = ("--perf-prof", "--no-use-osr")
    record(tmp_path, machine.node(major), *flags, "-e", source, options=options)
    inject(tmp_path)
    ours = [sample for sample in stacks(tmp_path) if re.match("JS:.*fib", sample[0])]
    assert len(ours) > 30
    assert whole_share(ours) >= 0.97
    assert sum("Builtin:ArrayPrototypeSort" in sample for sample in ours) >= 0.97 * len(ours)


def test_cpython_after_a_fork(tmp_path):
    source = (
        "import os, time\n"
        "if (child := os.fork()) == 0: os._exit(0)\n"
        "os.wait()\n"
        "def later():\n"
        "    end = time.process_time() + 0.25\n"
        "    while time.process_time() < end: sum(range(10**5))\n"
        "later(); print(child, os.getpid())"
    )
    pids = record(tmp_path, machine.python("3.14"), "-X", "perf_jit", "-c", source).split()
    try:
        inject(tmp_path)
        ours = [sample for sample in stacks(tmp_path) if "py::later:<string>" in sample]
    finally:
        for path in (path for pid in pids for path in Path("/tmp").glob(f"jit-{pid}[-.]*")):
            path.unlink()
    assert len(ours) > 30
    assert whole_share(ours) >= 0.97
