"""Where an agent fails open, the profile says so: no stale name is sure, and the cause is true."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.capturing import running
from tests.support.command import TRUESTACK, truestack
from tests.support.recording import (
    NODE_PROGRAMS,
    UNRESOLVED,
    Recording,
    assert_share,
    environment,
    record,
    runtime_command,
    total,
)
from tests.support.runtimes import PROGRAMS, RATE, assert_path, attach, is_sure, of_kind
from tests.support.scenes import play
from tests.support.unharmed import build_32_bit, limited

GENERATIONS = Path(__file__).with_name("programs") / "generations.js"
HOT = NODE_PROGRAMS / "family" / "hot.js"
SPIN = """
import time
def spin():
    end = time.process_time() + 0.3
    while time.process_time() < end: sum(range(999))
"""


def recorded_on(stage, *command, options=()):
    stage.record_options = options
    assert stage.run("perf", command, {}).status == 0
    return Recording(stage.folder / "profile.truestack")


def assert_no_stale_name_is_sure(recording):
    stacks = recording.through("ArrayPrototypeFindLast")
    stale = [f for stack in stacks for f in stack.frames if re.fullmatch(r"old\d+", f["name"])]
    assert [frame for frame in stale if not frame["unsure"]] == []
    return stacks


@pytest.fixture(autouse=True)
def _perf():
    machine.require_sampler("perf")


@pytest.mark.parametrize("major", [20, 22, 26])
@pytest.mark.parametrize(
    ("trouble", "sampler", "cause"),
    [
        ("fileSizeLimit", "perf", "RLIMIT_FSIZE"),
        ("fileSizeLimit", "ptrace", "RLIMIT_FSIZE"),
        ("closedDescriptors", "perf", "closed the descriptor"),
    ],
)
def test_names_come_from_memory_once_the_log_ends(tmp_path, major, trouble, sampler, cause):
    machine.require_sampler(sampler)
    command = [machine.node(major), "--expose-gc", GENERATIONS, trouble, "hold"]
    recording = play(tmp_path, "launched", *command, sampler=sampler)
    assert_no_stale_name_is_sure(recording)
    recording.assert_true("young")
    before = [stack for stack in recording.through("runOld") if stack.frame("runOld")["line"]]
    assert_share(before, lambda stack: not stack.frame("runOld")["unsure"], 0.8)
    (warning,) = recording.report["warnings"]
    assert cause in warning
    assert "named from its memory" in warning


def test_where_memory_is_not_read_names_are_marked_once_the_log_ends(tmp_path):
    command = [*runtime_command("deno", "--expose-gc"), GENERATIONS, "fileSizeLimit"]
    # The limit would kill Deno when it writes its cache.
    recording = record(tmp_path, "sh", "-c", 'trap "" XFSZ; exec "$@"', "sh", *command)
    assert_share(assert_no_stale_name_is_sure(recording), lambda stack: not is_sure(stack), 1)
    assert ["memory" in each for each in recording.warnings("RLIMIT_FSIZE")] == [False]


@pytest.mark.usefixtures("small_disk")
def test_a_full_disk_is_named_as_the_cause(stage):
    recording = recorded_on(
        stage, machine.node_preferring(22), "--expose-gc", GENERATIONS, "fullDisk"
    )
    assert_no_stale_name_is_sure(recording)
    (warning,) = recording.report["warnings"]
    assert "disk" in warning


@pytest.mark.parametrize("tiers", [[], ["--max-opt=0"]], ids=["every-tier", "interpreter"])
def test_names_come_from_memory_while_v8s_own_profiler_suspends_the_log(tmp_path, tiers):
    command = [machine.node_preferring(22), "--expose-gc", *tiers, GENERATIONS, "inspector", "hold"]
    recording = play(tmp_path, "launched", *command)
    assert_no_stale_name_is_sure(recording)
    recording.assert_true("young")
    assert recording.warnings("inspector")


def test_without_trouble_the_young_are_named_and_sure(tmp_path):
    recording = record(tmp_path, machine.node_preferring(22), "--expose-gc", GENERATIONS, "none")
    young = [s for s in assert_no_stale_name_is_sure(recording) if "young" in "".join(s.names)]
    assert_share(young, is_sure, 0.9)
    assert recording.report["warnings"] == []


def test_hidden_files_stay_under_their_cap_and_a_later_recording_says_so(tmp_path):
    program = """
        for (let i = 0; i < 3000; i++) new Function(`/* ${'x'.repeat(5000)} */ return ${i}`)();
        function serve() { console.log('ready'); for (;;); }
        serve();"""
    run = [*TRUESTACK, "run", "--max-size", "6M", "--", machine.node(), "-e", program]
    with running(*run) as server:
        server.stdout.readline()
        descriptors = list(Path(f"/proc/{server.pid}/fd").iterdir())
        hidden = [each.stat() for each in descriptors if each.stat().st_nlink == 0]
        recording = attach(tmp_path, server.pid)
    assert 5 << 20 < sum(each.st_size for each in hidden) <= 6 << 20
    stacks = [stack for stack in recording.stacks if stack.script]
    assert_share(stacks, lambda stack: is_sure(stack) and stack.script_names[-1] == "serve", 0.9)
    (warning,) = recording.report["warnings"]
    assert "--max-size" in warning


@pytest.mark.parametrize(("limit", "cause"), [("-f 0", "RLIMIT_FSIZE"), ("-n 32", "RLIMIT_NOFILE")])
def test_a_limit_from_the_start_is_named_as_the_cause(tmp_path, limit, cause):
    recording = record(tmp_path, *limited(limit, machine.node(), HOT, "limited"))
    (warning,) = recording.report["warnings"]
    assert cause in warning
    assert "truestack record" not in warning


@pytest.mark.usefixtures("as_root")
def test_a_worker_keeps_its_names_after_privileges_are_dropped(tmp_path):
    program = """
        process.setuid(65534);
        const spin = 'function inWorker() { for (let i = 0; i < 4e8; i++); } inWorker()';
        new (require('worker_threads').Worker)(spin, { eval: true });"""
    recording = record(tmp_path, machine.node(22), "-e", program)
    assert recording.through("inWorker")
    assert recording.report["warnings"] == []


@pytest.mark.usefixtures("as_root")
def test_a_user_who_cannot_read_our_library_is_told_that(stage):
    place = stage.use_copy_of_truestack("private")
    spin = "for (let i = 0; i < 1e9; i++);"
    recording = recorded_on(stage, "setpriv", "--reuid=65534", machine.node(), "-e", spin)
    (warning,) = recording.warnings("logging flags")
    assert f"cannot read {place}" in warning


def test_a_32_bit_programs_files_are_not_said_to_be_missing(tmp_path, build):
    source = "int main(void) { for (volatile int turn = 0; turn < 1e8; turn++); }"
    warnings = record(tmp_path, build_32_bit(build, source)).warnings("without its binary")
    assert ["not a 64-bit" in each and "not found" not in each for each in warnings] == [True]


def test_a_cleared_environment_is_not_told_to_use_record(tmp_path):
    (warning,) = record(tmp_path, "env", "-i", machine.node(), HOT, "bare").report["warnings"]
    assert "LD_PRELOAD" in warning
    assert "truestack record" not in warning


def test_an_installation_with_a_space_in_its_path_gives_names(stage):
    stage.use_copy_of_truestack("my tools")
    assert recorded_on(stage, machine.node(), HOT, "spaced").through("hot_spaced")


@pytest.mark.parametrize("shifted", ["program", "recorder"])
@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_a_time_namespace_costs_no_names(tmp_path, shifted, sampler):
    machine.require_sampler(sampler)
    user = ["--map-root-user"] if os.geteuid() else []
    unshare = [machine.program("unshare"), *user, "--time", "--fork", "--monotonic", "90000"]
    if not machine.succeeds(*unshare, "true"):
        pytest.skip("time namespaces cannot be made here")
    path = tmp_path / "shifted.truestack"
    recorder = [*TRUESTACK, "record", "-o", path, "--sampler", sampler, "-F", "999", "--"]
    parts = (recorder, unshare) if shifted == "program" else (unshare, recorder)
    command = [*parts[0], *parts[1], machine.node(), "--expose-gc", GENERATIONS, "none"]
    subprocess.run(command, capture_output=True, check=True)
    recording = Recording(path)
    assert_no_stale_name_is_sure(recording)
    assert total(recording.through("runYoung")) > total(recording.stacks) / 4
    assert recording.report["warnings"] == []


def test_a_later_run_removes_the_folder_of_a_killed_recorder_and_no_other(tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    env = {**os.environ, "TMPDIR": str(temporary)}
    waiting = ["--", "sh", "-c", 'echo "$TRUESTACK_FOLDER"; exec cat']
    with (
        running(*TRUESTACK, "record", "-o", tmp_path / "a", *waiting, env=env) as killed,
        running(*TRUESTACK, "record", "-o", tmp_path / "b", *waiting, env=env) as alive,
    ):
        folders = [Path(each.stdout.readline().strip()) for each in (killed, alive)]
        killed.send_signal(signal.SIGKILL)
        killed.wait()
        assert sorted(temporary.iterdir()) == sorted(folders)
        truestack("record", "-o", tmp_path / "c", "--", "true", env=env)
        assert list(temporary.iterdir()) == folders[1:]


def in_python(tmp_path, program, *options, version="3.13", **env):
    python = machine.python(version)
    command = [python, *options, "-c", SPIN + program]
    return record(tmp_path, *command, options=RATE, env=environment(python, **env))


def test_a_python_daemon_keeps_its_names_after_closing_every_descriptor(tmp_path):
    recording = in_python(tmp_path, "import os; os.closerange(3, 5000); spin()")
    assert_path(recording, ["python"], "<module>", "spin")
    assert recording.report["warnings"] == []


def test_a_python_function_that_cannot_be_named_shows_as_a_gap(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    recording = in_python(tmp_path, f"{limit}; spin()")
    stacks = recording.through(UNRESOLVED)
    assert_share(stacks, lambda stack: of_kind(stack, "python") == ["<module>"], 0.9)
    assert_share(stacks, lambda stack: stack.end == "root", 0.98)
    (warning,) = recording.report["warnings"]
    assert "RLIMIT_FSIZE" in warning


def test_python_is_marked_once_its_recursion_has_ended_the_naming(tmp_path):
    deep = "import sys; sys.setrecursionlimit(10**6); f = lambda n: n and f(n - 1); f(50_000)"
    recording = in_python(tmp_path, f"{deep}; spin()")
    assert_share(recording.through("builtin_sum"), lambda stack: not is_sure(stack), 1)
    (warning,) = recording.report["warnings"]
    assert "deep" in warning


@pytest.mark.parametrize("version", ["3.12", "3.14", "3.15"])
def test_recursion_to_pythons_own_limit_keeps_the_names(tmp_path, version):
    recording = in_python(tmp_path, "f = lambda n: n and f(n - 1); f(980); spin()", version=version)
    assert_path(recording, ["python"], "<module>", "spin")


@pytest.mark.parametrize(
    ("options", "env", "cause"),
    [(["-S"], {}, "-S"), (["-I"], {}, "-I"), ([], {"PYTHONPERFSUPPORT": "0"}, "PYTHONPERFSUPPORT")],
)
def test_python_without_names_is_told_why(tmp_path, options, env, cause):
    (warning,) = in_python(tmp_path, "spin()", *options, **env).report["warnings"]
    assert cause in warning
    assert "truestack record" not in warning


def test_a_ban_on_new_code_is_named_as_the_cause(tmp_path):
    ban = """import ctypes, os, sys
assert ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (65, 1, 0, 0, 0))) == 0
os.execv(sys.argv[1], sys.argv[1:])"""
    wrapper = [sys.executable, "-c", ban]
    if not machine.succeeds(*wrapper, "/bin/true"):
        pytest.skip("this kernel has no PR_SET_MDWE")
    recording = record(tmp_path, *wrapper, machine.python("3.13"), "-c", f"{SPIN}spin()")
    assert recording.warnings("executable memory")


def test_a_program_may_set_pythonpath_as_it_likes(tmp_path):
    command = ["env", "PYTHONPATH=.", machine.python("3.13"), PROGRAMS / "scenes.py", "chain"]
    assert record(tmp_path, *command, options=RATE).through("chain")


@pytest.mark.parametrize(
    ("limit", "options", "cause"),
    [("-f 300", [], "RLIMIT_FSIZE"), ("-c 0", ["-XX:ArchiveClassesAtExit=app.jsa"], "archive")],
)
def test_java_without_names_is_told_why(tmp_path, java_class, limit, options, cause):
    recording = record(tmp_path, *limited(limit, machine.program("java"), *options, *java_class))
    (warning,) = recording.report["warnings"]
    assert cause in warning
    assert "truestack record" not in warning
