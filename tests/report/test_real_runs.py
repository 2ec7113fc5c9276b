"""The reports on real recordings, against what the programs measure of themselves."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.recording import record

DEOPT_LOOP = Path(__file__).with_name("deopt_loop.js")
TWO_LOOPS = """\
static volatile unsigned long sink;
__attribute__((noinline)) void work(void) {
  for (long i = 0; i < 90000; i++) sink = sink * 3 + i;
  for (long i = 0; i < 10000; i++) sink = sink * 3 + i;
}
int main(void) {
  for (int i = 0; i < 3000; i++) work();
}
"""


@pytest.mark.parametrize("workload", ["arithmetic", "builtins"])
@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_a_deopt_loop_ranks_first_with_about_the_cost_that_it_measures(tmp_path, major, workload):
    node = (machine.node(major), "--allow-natives-syntax", "--no-use-osr")
    recording = record(tmp_path, *node, DEOPT_LOOP, workload)
    first = recording.deopts["deopts"][0]
    assert (first["function"], first["loop"]) == (workload, True)
    assert f" in {workload}, {first['reason']} at " in recording.result.stderr
    assert 0.5 <= float(recording.result.stdout) / first["cost_ms"] <= 2


def test_the_lines_of_a_c_program(tmp_path):
    (tmp_path / "loops.c").write_text(TWO_LOOPS)
    subprocess.run([machine.program("cc"), "-O1", "-g", "loops.c"], cwd=tmp_path, check=True)
    recording = record(tmp_path, tmp_path / "a.out")
    document = json.loads(recording.output("report", "--lines", "work", "--json"))
    hottest = max(document["lines"], key=lambda row: row["self"])
    assert hottest["text"] == TWO_LOOPS.splitlines()[2]
    assert 0.75 < hottest["self"] / document["function"]["self"] < 0.98
    assert recording.output("report", "--top-down").splitlines()[1].split()[-2] == "main"
