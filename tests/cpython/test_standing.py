"""`stacks` on threads that stand still, against the stacks that Python itself sees."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import machine, sandbox
from tests.support.capturing import descendants, eventually, running
from tests.support.command import TRUESTACK, truestack
from tests.support.recording import line_of
from tests.support.stacks import main_thread, names, stacks_of, stuck
from truestack.capture import procfs
from truestack.capture.now.calls import wait_of

PROGRAMS = Path(__file__).with_name("programs")
SCENES = PROGRAMS / "scenes.py"
EMBEDDER = """#include <Python.h>
int main(int count, char **words) { return Py_BytesMain(count, words); }"""


def places(thread):
    frames = [each for each in thread["frames"] if each["kind"] == "python"]
    return [[each["name"], each["file"], each["line"]] for each in frames]


def is_sure(thread):
    return thread["end"] == "root" and not any(frame["unsure"] for frame in thread["frames"])


def await_all_standing(pid):
    """A thread that waits for the GIL may not have reached its line yet."""

    def is_standing(tid):
        return (wait := wait_of(tid)) is not None and wait.name != "futex"

    eventually(lambda: all(map(is_standing, procfs.threads(pid))))


def assert_as_python_sees_them(*command, pid_of=lambda pid: pid, **options):
    """Gives the threads by scene."""
    with running(*command, PROGRAMS / "standing.py") as process:
        said = json.loads(process.stdout.readline() or pytest.fail(process.stderr.read()))
        await_all_standing(pid := pid_of(process.pid))
        threads = stacks_of(pid, **options)["threads"]
        by_own_id = {int(procfs.status(each["tid"])["NSpid"].split()[-1]): each for each in threads}
    assert len(said) == 8
    for scene, (tid, stack) in said.items():
        assert places(by_own_id[tid]) == stack, scene
        assert is_sure(by_own_id[tid]), scene
    return {scene: by_own_id[tid] for scene, (tid, _) in said.items()}


def test_every_function_file_and_line_is_as_python_sees_it(python):
    order = names(assert_as_python_sees_them(python)["in_a_callback"])
    sorts = next(index for index, name in enumerate(order) if "sort" in name)
    assert order.index("in_a_callback") < sorts < order.index("in_a_callback.<locals>.compare")


def test_the_interpreter_of_the_tests_whose_code_may_be_in_a_library():
    assert_as_python_sees_them(sys.executable)


def test_our_own_trampolines_show_no_function_twice():
    assert_as_python_sees_them(*TRUESTACK, "run", "--", machine.python("3.13"))


@pytest.mark.parametrize(("option", "name"), [("perf", "perf-{}.map"), ("perf_jit", "jit-{}.dump")])
def test_nor_do_pythons(option, name):
    with stuck(machine.python("3.14"), "-X", option, SCENES, "serving", state="R") as process:
        try:
            tid = max(procfs.threads(process.pid), key=lambda each: each != process.pid)
            eventually(lambda: (wait := wait_of(tid)) and wait.name == "clock_nanosleep")
            [thread] = [each for each in stacks_of(process.pid)["threads"] if each["tid"] == tid]
        finally:
            Path("/tmp", name.format(process.pid)).unlink()
    assert names(thread, "python")[-3:] == ["Thread._bootstrap_inner", "Thread.run", "resting"]
    assert places(thread)[-1][2] == line_of(SCENES, "# the rest")


def test_in_another_pid_namespace():
    command = [*sandbox.own_namespaces(), machine.python("3.13")]
    assert_as_python_sees_them(*command, pid_of=lambda pid: descendants(pid)[-1])


@pytest.mark.exhaustive
def test_a_static_interpreter_without_any_symbol(tmp_path):
    archives = sorted(Path("/usr/lib").glob("python3.11/config-*/libpython3.11.a"))
    archive = archives[0] if archives else pytest.skip("libpython3.11.a is not installed")
    command = [machine.program("cc"), "-static", "-s", "-I/usr/include/python3.11", "-o", "app"]
    command += ["-x", "c", "-", "-x", "none", archive, "-lm", "-lz", "-lexpat"]
    subprocess.run(command, input=EMBEDDER.encode(), cwd=tmp_path, capture_output=True, check=True)
    with stuck(tmp_path / "app", "-S", SCENES, "serving", state="R") as process:
        thread = main_thread(stacks_of(process.pid), process.pid)
    assert [name for name, _, _ in places(thread)] == ["<module>", "serving", "burn"]


@pytest.mark.parametrize("python", ["3.11", "3.14"], indirect=True)
def test_a_subinterpreter_is_called_by_the_main_one(python):
    with stuck(python, SCENES, "in_a_subinterpreter", state="S") as process:
        eventually(lambda: (wait := wait_of(process.pid)) and wait.name == "clock_nanosleep")
        thread = main_thread(stacks_of(process.pid), process.pid)
    assert names(thread, "python") == ["<module>", "in_a_subinterpreter", "<module>", "inside"]
    assert is_sure(thread)


@pytest.mark.usefixtures("ptrace")
def test_a_running_thread_is_stopped_and_that_is_said():
    with stuck(sys.executable, SCENES, "serving", state="R") as process:
        document, text = stacks_of(process.pid), truestack("stacks", process.pid).stdout
    thread = main_thread(document, process.pid)
    assert places(thread)[1] == ["serving", str(SCENES), line_of(SCENES, "# the serving call")]
    assert (thread["state"], document["note_codes"]) == ("running", ["stopped-for-python"])
    assert "note: running threads were stopped" in text
    assert "_PyEval" not in text


def test_where_it_may_not_be_stopped_it_keeps_its_native_frames():
    machine.require_sampler("perf")
    with stuck(sys.executable, SCENES, "serving", state="R") as process:
        document = stacks_of(process.pid, preexec_fn=sandbox.denying("ptrace"))
    assert "_PyEval_EvalFrameDefault" in names(main_thread(document, process.pid))
    assert (document["warning_codes"][0], document["notes"]) == ("python-not-stopped", [])


def test_without_process_vm_readv():
    assert_as_python_sees_them(sys.executable, preexec_fn=sandbox.denying("process_vm_readv"))
