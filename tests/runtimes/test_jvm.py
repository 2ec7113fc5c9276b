"""Java methods: through our agent, and through the JVM's perf map."""

import signal
import subprocess

import pytest

from tests.support import machine
from tests.support.capturing import running
from tests.support.command import TRUESTACK
from tests.support.recording import assert_share, line_of, record, total
from tests.support.runtimes import (
    PROGRAMS,
    RATE,
    assert_path,
    attach,
    is_sure,
    of_kind,
    perf_map_of,
    record_unprivileged,
)
from truestack import store
from truestack.model.frames import Owner

SOURCE = PROGRAMS / "Scenes.java"
JAVA = ["jit"]
TO_LEAF = ("Scenes.main", "Scenes.inlining", "Scenes.middle", "Scenes.leaf")


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """What follows `java`."""
    folder = tmp_path_factory.mktemp("classes")
    subprocess.run([machine.program("javac"), "-d", folder, SOURCE], check=True)
    return ["-cp", folder, "Scenes"]


def test_a_killed_jvm_has_interpreted_compiled_and_inlined_methods(tmp_path, scenes, sampler):
    command = [machine.program("java"), *scenes, "inlining", "tinyCalls", "collecting", "killed"]
    recording = record(tmp_path, *command, options=sampler, status=-signal.SIGKILL)
    assert_path(recording, JAVA, *TO_LEAF, at_least=0.95)
    hot, call = line_of(SOURCE, "the hot line"), line_of(SOURCE, "calls leaf")

    def is_inlined_at_its_line(stack):
        leaf, middle = stack.frame("Scenes.leaf"), stack.frame("Scenes.middle")
        return leaf["inlined"] and (leaf["line"], middle["line"]) == (hot, call)

    assert_share(recording.through("Scenes.leaf"), is_inlined_at_its_line, 0.5)
    assert recording.through("Scenes.main")[0].frame("Scenes.main")["tier"] == "interpreter"
    in_area = [each for each in recording.stacks if "".join(of_kind(each, "jit")).endswith("area")]
    assert_share(in_area, lambda s: of_kind(s, "jit")[-2] == "Scenes.dispatch" or not is_sure(s), 1)
    assert total(each for each in recording.stacks if "(garbage collector)" in each.names)
    assert any(each.owner is Owner.COMPILER for each in store.load(recording.path).functions)
    assert recording.report["complete"] >= 0.98
    assert recording.report["warnings"] == []
    assert not any(perf_map_of(stack.pid).exists() for stack in recording.stacks)


@pytest.mark.exhaustive
@pytest.mark.parametrize("jdk", ["jdk11", "jdk21", "jdk25"])
def test_each_jvm_whose_method_ids_are_read(tmp_path, jdk):
    (java,) = machine.installed(f"{jdk}/bin/java") or [pytest.skip(f"{jdk} is not installed")]
    subprocess.run([f"{java}c", "-d", tmp_path, SOURCE], check=True)
    recording = record(tmp_path, java, "-cp", tmp_path, "Scenes", "inlining", options=RATE)
    assert_path(recording, JAVA, *TO_LEAF, at_least=0.95)
    assert recording.through("Scenes.main")[0].frame("Scenes.main")["tier"] == "interpreter"
    assert recording.report["warnings"] == []


def test_the_program_and_the_jdks_tools_print_what_they_always_do(tmp_path, scenes):
    java, javac = machine.program("java"), machine.program("javac")
    script = f'{{ {javac} -version; {java} -version; {java}; {java} "$@"; }} 2>&1'
    command = ["sh", "-c", script, "sh", *scenes, "hello"]
    plain = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "hello" in plain.stdout
    recording = record(tmp_path, *command, options=("-F", 49), status=plain.returncode)
    assert recording.result.stdout == plain.stdout
    assert [path.name for path in tmp_path.iterdir()] == [recording.path.name]


def test_attaching_under_run(tmp_path, scenes):
    with running(*TRUESTACK, "run", "--", machine.program("java"), *scenes, "serving") as server:
        server.stdout.readline()
        assert_path(attach(tmp_path, server.pid), JAVA, *TO_LEAF, at_least=0.95)


def test_attaching_to_an_unprepared_jvm_says_what_to_do_and_that_works(tmp_path, scenes):
    with running(
        machine.program("java"), "-XX:+PreserveFramePointer", *scenes, "serving"
    ) as server:
        server.stdout.readline()
        assert attach(tmp_path, server.pid).warnings(f"jcmd {server.pid} Compiler.perfmap")
        jcmd = [machine.program("jcmd"), str(server.pid), "Compiler.perfmap"]
        subprocess.run(jcmd, capture_output=True, check=True)
        try:
            recording = attach(tmp_path, server.pid)
        finally:
            perf_map_of(server.pid).unlink()
    assert_share(recording.stacks, lambda stack: "Scenes." in "".join(stack.names), 0.8)
    assert not any(is_sure(stack) for stack in recording.stacks if of_kind(stack, "jit"))
    assert recording.report["complete"] >= 0.98
    assert recording.warnings("inlined")


def test_a_map_that_comes_only_at_exit_still_names_the_samples(tmp_path, scenes):
    flags = ["+UnlockDiagnosticVMOptions", "+DumpPerfMapAtExit", "+PreserveFramePointer"]
    # A map names no inlined method, and a fast machine would soon inline this one.
    flags.append("CompileCommand=dontinline,Scenes::middle")
    java = [machine.program("java"), *(f"-XX:{flag}" for flag in flags)]
    command = ["env", "-u", "LD_PRELOAD", *java, *scenes, "inlining"]
    recording = record(tmp_path, *command, options=RATE)
    perf_map_of(recording.stacks[0].pid).unlink()
    assert_share(recording.through("Scenes.middle"), lambda stack: stack.end == "root", 0.98)


def test_an_ordinary_user_gets_the_same(anyones_folder, scenes):
    recording = record_unprivileged(anyones_folder, machine.program("java"), *scenes, "inlining")
    assert_path(recording, JAVA, *TO_LEAF, at_least=0.95)
