"""Every thread and process that a Node program starts is followed, and named from its own code."""

import shlex
import shutil
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.machine import NODE_MAJORS
from tests.support.recording import (
    NODE_PROGRAMS,
    assert_share,
    environment,
    record,
    runtime_command,
    total,
)
from tests.support.runtimes import RATE
from tests.support.sandbox import own_namespaces

FAMILY = NODE_PROGRAMS / "family"
HOT = FAMILY / "hot.js"
WORKERS = {"worker1", "worker2", "worker_same_flags", "worker_no_flags"}
PROCESSES = {"main", "spawn", "spawn_sync", "exec_file_sync", "shell", "grandchild"} | {
    "fork",
    "fork_no_flags",
    "cluster1",
    "cluster2",
}


def announced(recording):
    """The pid of each member that ran, by its own word."""
    rows = [line.split() for line in recording.result.stdout.split("\n")]
    return {row[0]: int(row[1]) for row in rows if len(row) == 2 and row[1].isdigit()}


def thread_of(recording, member):
    (thread,) = {(stack.pid, stack.tid) for stack in recording.through(f"hot_{member}")}
    return thread


@pytest.fixture(scope="module", params=[*NODE_MAJORS, "deno"])
def runtime(request):
    return request.param


@pytest.fixture(scope="module")
def family(runtime, tmp_path_factory):
    command = runtime_command(runtime)
    # At the full rate, ten at once can fill the recorder's buffer, and it then merges samples.
    return record(tmp_path_factory.mktemp("family"), *command, FAMILY / "main.js", options=RATE)


def test_each_process_is_named_from_its_own_code(family):
    pids = announced(family)
    for member in PROCESSES:
        assert thread_of(family, member) == (pids[member], pids[member])


def test_each_worker_is_under_its_own_thread(family):
    pid = announced(family)["main"]
    threads = {thread_of(family, member) for member in WORKERS}
    assert {each for each, _ in threads} == {pid}
    assert len({tid for _, tid in threads} - {pid}) == len(WORKERS)


def test_the_family_has_whole_stacks_and_nobody_escapes(family, runtime):
    # While Deno starts, its native stack is deeper than the kernel will copy.
    stacks = family.through("hot") if runtime == "deno" else family.stacks
    assert_share(stacks, lambda stack: stack.end == "root", 0.99)
    assert_share(family.stacks, lambda stack: stack.end in ("root", "stack-copy-ended"), 0.99)
    assert [text for text in family.report["warnings"] if "lost" not in text] == []


def test_npm_test(tmp_path):
    npm = Path(machine.node_preferring(22)).with_name("npm")
    if not npm.exists():
        pytest.skip(f"{npm} is not installed")
    env = environment(npm, npm_config_update_notifier="false", npm_config_cache=str(tmp_path))
    recording = record(tmp_path, npm, "test", cwd=FAMILY, env=env)
    assert thread_of(recording, "npm_test")[0] == announced(recording)["npm_test"]


def test_node_copied_under_another_name_and_started_by_a_shell(tmp_path):
    node = Path(machine.node_preferring(24)).resolve()
    (tmp_path / "bin").mkdir()
    # A shared build finds its libraries relative to itself.
    (tmp_path / "lib").symlink_to(node.parents[1] / "lib")
    copy = shutil.copy(node, tmp_path / "bin" / "my-service")
    recording = record(tmp_path, "/bin/sh", "-c", f"'{copy}' '{HOT}' copied; true")
    assert thread_of(recording, "copied")[0] == announced(recording)["copied"]


def test_a_process_that_escapes_is_sampled_and_named_in_a_warning(tmp_path):
    node = machine.node_preferring(22)
    script = f"env -i '{node}' '{HOT}' escaped; '{node}' '{HOT}' followed"
    recording = record(tmp_path, "/bin/sh", "-c", script)
    pids = announced(recording)
    assert total(stack for stack in recording.stacks if stack.pid == pids["escaped"]) >= 20
    assert len(recording.warnings(str(pids["escaped"]))) == 1
    assert recording.warnings(str(pids["followed"])) == []
    assert str(pids["escaped"]) in recording.result.stderr


def test_two_containers_whose_programs_are_both_pid_1(tmp_path):
    start = shlex.join([*own_namespaces(), machine.node_preferring(26), str(HOT)])
    recording = record(tmp_path, "/bin/sh", "-c", f"{start} left & {start} right; wait")
    assert announced(recording) == {"left": 1, "right": 1}
    assert thread_of(recording, "left")[0] != thread_of(recording, "right")[0]
