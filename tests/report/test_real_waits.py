"""What the reports say of real programs' waiting, against what those measure of themselves."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.command import truestack

TURNS = Path(__file__).with_name("turns.js")
QUERIES = """\
const query = () => new Promise((resolve) => setTimeout(resolve, 10));
async function listRows(rows) {
  await query();
  for (let row = 0; row < rows; row++) await query();
}
let left = 10;
(function next() {
  if (left--) listRows(Number(process.argv[2])).then(() => setImmediate(next));
})();
"""
# Prints the milliseconds for which the kernel says that it was queued.
SPIN = """\
import time
while time.process_time() < 0.5: pass
print(int(open("/proc/self/schedstat").read().split()[1]) / 1e6)
"""


def report(path, *options):
    return json.loads(truestack("report", path, "--json", *options).stdout)


@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_each_stall_has_its_cause_its_function_and_a_filter_that_works(tmp_path, major):
    path = tmp_path / "p.truestack"
    took = json.loads(truestack("record", "-o", path, "--", machine.node(major), TURNS).stdout)
    document = report(path)
    stalls = [each for each in document["stalls"] if each["function"] in ("compute", "runChild")]
    assert [each["cause"] for each in stalls] == list(took)
    for stall in stalls:
        assert stall["duration_ms"] + stall["error_ms"] >= took[stall["cause"]]
    blocking = stalls[0]
    assert (blocking["function"], blocking["callee"]) == ("runChild", "execFileSync")
    opened = report(path, *shlex.split(blocking["filter"]))
    assert (opened["metric"], opened["stalls"]) == ("blocked", [blocking])
    found = {(each["code"], each["function"]) for each in document["findings"]}
    assert found >= {("sync-call", "runChild"), ("stall", "compute")}


def test_the_gate_catches_a_new_query_in_a_loop(tmp_path):
    (tmp_path / "queries.js").write_text(QUERIES)
    for name, rows in (("before", 0), ("again", 0), ("after", 10)):
        command = (machine.program("node"), "queries.js", rows)
        truestack("record", "--async", "-o", name, "--", *command, cwd=tmp_path)
    gate = ("--metric", "awaited", "--fail-above", "10")
    truestack("diff", "before", "again", *gate, cwd=tmp_path)
    assert "listRows" in truestack("diff", "before", "after", *gate, cwd=tmp_path, status=1).stdout

    def loops(name):
        found = report(tmp_path / name)["findings"]
        return [(f["line"], f["arguments"]["turns"]) for f in found if f["code"] == "serial-awaits"]

    assert (loops("before"), loops("after")) == ([], [(4, 10)])


def test_a_program_that_shares_its_cpu_is_starved(tmp_path):
    pinned = (machine.program("taskset"), "-c", str(min(os.sched_getaffinity(0))), sys.executable)
    with subprocess.Popen([*pinned, "-c", "while True: pass"]) as rival:
        try:
            result = truestack("record", "-o", tmp_path / "p", "--", *pinned, "-c", SPIN)
        finally:
            rival.kill()
    assert "starved of CPU" in result.stderr
    document = report(tmp_path / "p")
    assert document["main_thread"]["queued_ms"] == pytest.approx(float(result.stdout), rel=0.25)
    assert document["condition"] == "starved"
