"""Programs that are killed, recurse deeply, churn code, lose their source or already run."""

import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from benchmarks.workloads import PROGRAMS
from tests.support import machine
from tests.support.command import TRUESTACK, truestack
from tests.support.recording import NODE_PROGRAMS, Recording, assert_share, record, total


@contextlib.contextmanager
def started(*command):
    """Gives the process, and the pid that the Node program in it prints when it is ready."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, text=True, start_new_session=True
    ) as process:
        try:
            yield process, int(process.stdout.readline())
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def wait_for_cpu(pid, seconds):
    def used():
        ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11]
        return int(ticks) / os.sysconf("SC_CLK_TCK")

    target = used() + seconds
    while used() < target:
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("major", "ending"), [(20, signal.SIGINT), (24, signal.SIGTERM), (26, signal.SIGKILL)]
)
def test_a_stuck_regexp_ended_by_a_signal(major, ending, tmp_path):
    recording = Recording(tmp_path / "stuck.truestack")
    command = [machine.node(major), NODE_PROGRAMS / "stuck.js"]
    with started(*TRUESTACK, "record", "-o", recording.path, "--", *command) as (recorder, pid):
        wait_for_cpu(pid, 0.3)
        os.kill(pid, ending)
        assert recorder.wait() in (-ending, 128 + ending)

    def named(stack):
        return any(f["kind"] == "regexp" and "(a+)+b" in f["name"] for f in stack.below("validate"))

    assert_share(recording.through("validate"), named, 0.9)
    assert "% in /^(a+)+b$/" in recording.output("report")


@pytest.mark.parametrize(
    ("sampler", "depth", "is_within_reach"),
    [("perf", 2000, True), ("ptrace", 6000, True), ("perf", 50_000, False)],
)
def test_deep_recursion_is_whole_or_marked(sampler, depth, is_within_reach, tmp_path):
    machine.require_sampler(sampler)
    node = [machine.node_preferring(22), "--stack-size=7000"]
    recording = record(
        tmp_path, *node, PROGRAMS / "recursion.js", depth, 0.6, options=["--sampler", sampler]
    )

    def honest(stack):
        if stack.end == "root":
            return stack.names.count("descend") == depth and "(truncated)" not in stack.names
        return stack.names[0] == "(truncated)" and stack.names.count("(truncated)") == 1

    assert_share(recording.through("work"), honest, 0.99)
    whole = [stack for stack in recording.through("work") if stack.end == "root"]
    assert bool(whole) == is_within_reach
    # Only what the kernel did not copy is joined.
    assert all(bool(stack.frames[0]["unsure"]) == (sampler == "perf") for stack in whole)
    cut = total(stack for stack in recording.stacks if stack.end != "root")
    assert recording.report["complete"] == pytest.approx(
        1 - cut / total(recording.stacks), abs=0.001
    )


def test_code_at_a_reused_address_gets_its_own_name(tmp_path):
    recording = record(
        tmp_path, machine.node_preferring(22), "--expose-gc", PROGRAMS / "churn.js", 1.5
    )

    def generations(stack):
        return re.findall(r"\b(outer|inner)(\d+)", " ".join(stack.script_names))

    def one_generation(stack):
        number = generations(stack)[0][1]
        return generations(stack) in ([("outer", number)], [("outer", number), ("inner", number)])

    stacks = [stack for stack in recording.stacks if generations(stack)]
    assert len({generations(stack)[0] for stack in stacks}) > 20
    assert_share(stacks, one_generation, 0.99)


def test_a_script_with_a_bom_and_crlf_that_deletes_itself(tmp_path):
    lines = [
        "\ufeff// 😀",
        "require('fs').unlinkSync(__filename); const used = () => process.cpuUsage().user;",
        "function gone(sum) {",
        "  for (const end = used() + 4e5; used() < end; )"
        " for (let i = 0; i < 1e6; i++) sum = (sum * 31 + i) % 1009;",
        "}",
        "/* 😀 */ gone(1);",
    ]
    (tmp_path / "gone.js").write_bytes("\r\n".join(lines).encode())
    # Baseline code has no lines here, and lasts for as long as the optimizer's thread waits.
    recording = record(tmp_path, machine.node_preferring(22), "--no-sparkplug", "gone.js")

    def placed(stack):
        caller, gone = stack.script[-2:]
        return (caller["line"], caller["column"], gone["name"]) == (6, 10, "gone")

    assert_share(recording.through("gone"), placed, 0.95)
    assert_share(recording.through("gone"), lambda stack: stack.frame("gone")["line"] == 4, 0.7)
    assert "gone" in recording.output("report")


@pytest.mark.parametrize("prepared", [True, False])
def test_attaching_to_a_warm_server(prepared, tmp_path):
    recording = Recording(tmp_path / "attached.truestack")
    launcher = [*TRUESTACK, "run", "--"] if prepared else []
    with started(*launcher, machine.node_preferring(26), NODE_PROGRAMS / "family/waiting.js") as (
        server,
        pid,
    ):
        truestack("record", "-p", pid, "-d", 1, "-o", recording.path)
        wait_for_cpu(pid, 0.05)
        server.stdin.close()
        assert server.wait() == 0

    busy = recording.through("serve")
    tids = {stack.tid for stack in busy}
    assert sum(total(s for s in busy if s.tid == tid) >= 60 for tid in tids) == 2
    assert recording.warnings("truestack run") == []
    assert any("truestack run" in note for note in recording.report["notes"]) != prepared
