"""Shells, wrappers and resting workers wait too, and must not hide the program's own waits."""

import json

from tests.support import machine
from tests.support.recording import record

HELD = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 600)"


def blocked(recording, *options):
    output = recording.output("export", "-f", "jsonl", "--metric", "blocked", "-o", "-", *options)
    return [json.loads(line) for line in output.splitlines()]


def test_a_wait_for_a_native_child_counts_once(tmp_path):
    program = "function ask() { child_process.execSync('sleep 0.6; true') }; setTimeout(ask, 50)"
    recording = record(tmp_path, "sh", "-c", '"$@"; true', "sh", machine.node(), "-e", program)
    rows = blocked(recording)
    (pid,) = {row["pid"] for row in rows if any(f["name"] == "ask" for f in row["frames"])}
    assert sum(row["weight_ms"] for row in rows if row["pid"] != pid) < 100
    helpers = blocked(recording, "--label", "waiting=in a helper")
    assert len({row["pid"] for row in helpers if row["weight_ms"] > 500} - {pid}) == 3


def test_a_wrapper_gives_way_to_its_program(tmp_path):
    child = "['-e', 'setTimeout(() => {}, 3000)']"
    wrapper = f"function start() {{ child_process.spawnSync(process.execPath, {child}) }}; start()"
    report = record(tmp_path, machine.node(), "-e", wrapper).report
    assert report["main_thread"]["idle_ms"] > 2500
    assert "start" not in [x["function"] for x in report["findings"] if x["code"] == "sync-call"]


def test_a_resting_worker_is_not_the_summarys_stall(tmp_path):
    worker = f"function rest() {{ {HELD} }}; setTimeout(rest, 200)"
    program = f"new worker_threads.Worker({worker!r}, {{ eval: true }})"
    recording = record(tmp_path, machine.node(), "-e", program)
    assert max(each["duration_ms"] + each["error_ms"] for each in recording.report["stalls"]) > 590
    assert " in rest" in recording.output("report", "--stalls")
    assert " in rest" not in recording.output("report").partition("Stalls")[2]
