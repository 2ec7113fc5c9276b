"""The program runs as it does without us, and what gets in our way is named."""

import json
import subprocess

import pytest

from tests.support import machine
from tests.support.machine import NODE_MAJORS
from tests.support.recording import (
    NODE_PROGRAMS,
    assert_share,
    environment,
    record,
    run_plainly,
    runtime_command,
)

HOT = NODE_PROGRAMS / "family" / "hot.js"

# Stands in for a V8 that does not know --log-deopt. V8 removes the arguments that it knows.
OLD_V8 = r"""
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
const char *_ZN2v82V810GetVersionEv(void) { return "9.4.146.26"; }
void _ZN2v82V823SetFlagsFromCommandLineEPiPPcb(int *count, char **arguments, _Bool remove) {
    if (strcmp(arguments[1], "--log-deopt") != 0) *count = 1;
}
int main(void) {
    struct stat status;
    fstat(fileno(fopen("/dev/null", "r")), &status);
    fdopen(open("/dev/null", O_RDONLY), "r");
    while (clock() < CLOCKS_PER_SEC / 10) continue;
    puts("ran");
    return 0;
}
"""


@pytest.mark.parametrize("runtime", [*NODE_MAJORS, "deno"])
def test_output_status_and_folders_are_as_without_us(runtime, tmp_path):
    work, temporary = tmp_path / "work", tmp_path / "temporary"
    work.mkdir()
    temporary.mkdir()
    # A compiler in another thread may finish too late for there to be a deopt.
    start = runtime_command(runtime, "--no-concurrent-recompilation")
    command = [*start, NODE_PROGRAMS / "visible.js", "an argument", "--flag"]
    env = environment(command[0], TMPDIR=str(temporary), NODE_OPTIONS="--no-deprecation")
    options = {"cwd": work, "env": env, "input": "typed\n"}
    plain = run_plainly(*command, **options)
    assert (plain.returncode, plain.stderr) == (3, "on stderr\n")

    recording = record(tmp_path, *command, status=3, **options)

    assert recording.result.stdout == plain.stdout
    assert recording.result.stderr.count("on stderr\n") == 1
    assert [*work.iterdir(), *temporary.iterdir()] == []
    assert recording.deopts["events"] > 0


@pytest.mark.parametrize("major", [20, 26])
def test_cpu_prof_still_works_and_is_named_in_a_warning(major, tmp_path):
    recording = record(tmp_path, machine.node(major), "--cpu-prof", HOT, "both")
    assert len(recording.warnings("--cpu-prof")) == 1
    (written,) = tmp_path.glob("*.cpuprofile")
    nodes = json.loads(written.read_text())["nodes"]
    assert "hot_both" in {node["callFrame"]["functionName"] for node in nodes}


def test_the_inspectors_profiler_is_named_in_a_warning(tmp_path):
    recording = record(tmp_path, machine.node(22), NODE_PROGRAMS / "inspected.js")
    assert len(recording.warnings("inspector")) == 1


def test_the_users_own_v8_log_stays_where_they_expect_it(tmp_path):
    record(tmp_path, machine.node(22), "--prof", HOT, "ticked")
    (log,) = tmp_path.glob("isolate-*-v8.log")
    assert b"\ntick," in log.read_bytes()


@pytest.mark.parametrize("major", [20, 26])
def test_a_start_up_snapshot_serves_with_and_without_us(major, tmp_path):
    main = "require('v8').startupSnapshot.setDeserializeMainFunction(() => console.log('woke'))"
    (tmp_path / "entry.js").write_text(main)
    node = [machine.node(major), "--snapshot-blob", tmp_path / "start.blob"]
    record(tmp_path, *node, "--build-snapshot", "entry.js")
    assert run_plainly(*node).stdout == "woke\n"
    assert record(tmp_path, *node).result.stdout == "woke\n"


@pytest.mark.parametrize("major", [22, 24, 26])
def test_one_recording_fills_the_compile_cache_for_the_next(major, tmp_path):
    node, cache = machine.node(major), tmp_path / "compiled"
    env = environment(node, NODE_COMPILE_CACHE=str(cache), NODE_DEBUG_NATIVE="COMPILE_CACHE")
    for _ in range(2):
        recording = record(tmp_path, node, NODE_PROGRAMS / "family" / "hot.js", "cached", env=env)
    assert len(list(cache.iterdir())) == 1
    assert "was accepted" in recording.result.stderr
    stacks = recording.through("hot_cached")
    assert_share(stacks, lambda stack: "hot" in stack.names and stack.frame("hot")["line"], 0.95)


def test_a_flag_that_the_runtime_lacks_is_left_out_and_named(tmp_path):
    compile_it = [machine.program("cc"), "-rdynamic", "-o", tmp_path / "old", "-x", "c", "-"]
    subprocess.run(compile_it, input=OLD_V8, text=True, check=True)
    recording = record(tmp_path, tmp_path / "old")
    assert recording.result.stdout == "ran\n"
    assert "--log-deopt" in recording.result.stderr


def test_on_node_24_precise_says_what_it_changed(tmp_path):
    command = [machine.node(24), "--max-opt=2", HOT, "maglev"]
    precise = record(tmp_path, *command, options=["--precise"])
    stacks = precise.through("hot_maglev")
    assert_share(stacks, lambda stack: not stack.frame("hot_maglev")["unsure"], 0.95)
    doubts = {stack.frame("hot_maglev")["unsure_code"] for stack in stacks}
    assert "v8-hides-maglev-inlining" not in doubts
    assert (
        "maglev"
        in precise.result.stderr.replace("hot_maglev", "").lower().partition("--precise")[2]
    )
