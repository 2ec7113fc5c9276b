"""Python functions among the native frames."""

import ast
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import machine
from tests.support.capturing import running
from tests.support.command import TRUESTACK, truestack
from tests.support.recording import Recording, assert_share, environment, line_of, record
from tests.support.runtimes import (
    PROGRAMS,
    RATE,
    assert_path,
    attach,
    perf_map_of,
    record_unprivileged,
)
from truestack import store
from truestack.arch import AARCH64, X86_64
from truestack.model.frames import Owner
from truestack.model.rules import Where
from truestack.runtimes.cpython import definitions, owners, trampolines

SCENES = PROGRAMS / "scenes.py"
PYTHON = ["python"]
CHAIN = ("<module>", "chain", "Shape.area", "Shape.area.<locals>.nested")


def test_threads_that_start_new_functions_at_once_all_have_names(tmp_path):
    program = """
import threading, time
barrier = threading.Barrier(8)
source = "def work():\\n end = time.thread_time() + 0.002\\n while time.thread_time() < end: pass"
def run():
    for _ in range(25):
        exec(source, scope := {"time": time})
        barrier.wait()
        scope["work"]()
for _ in range(8):
    threading.Thread(target=run).start()
"""
    recording = record(tmp_path, machine.python("3.14t"), "-c", program, options=RATE)
    recording.through("work")
    assert [stack for stack in recording.stacks if "(unresolved function)" in stack.names] == []


@pytest.mark.parametrize(
    ("version", "sampler"),
    [("3.12", "perf"), ("3.13", "ptrace"), ("3.14", "perf"), ("3.14t", "perf"), ("3.15", "perf")],
    indirect=["sampler"],
)
def test_calls_threads_forks_and_a_kill(tmp_path, version, sampler):
    scenes = ["forking", "chain", "through_c", "threads", "collecting", "killed"]
    command = [machine.python(version), SCENES, *scenes]
    recording = record(tmp_path, *command, options=sampler, status=-signal.SIGKILL)
    assert_path(recording, PYTHON, *CHAIN)
    assert_path(recording, PYTHON, "<module>", "through_c", "sort_key")
    assert_path(recording, PYTHON, "<module>", "forking", "in_child")
    assert_path(recording, PYTHON, "<module>", "forking", "after_fork")
    assert_path(recording, PYTHON, "<module>", "killed")
    assert_share(recording.through("in_thread"), lambda stack: "Thread.run" in stack.names, 1)
    assert_share(recording.through("collecting"), lambda s: "(garbage collector)" in s.names, 0.6)
    assert recording.report["complete"] >= 0.98
    assert recording.report["warnings"] == []
    assert not any(perf_map_of(stack.pid).exists() for stack in recording.stacks)
    assert [path.name for path in tmp_path.iterdir()] == [recording.path.name]


def test_reports_read_as_python(tmp_path):
    recording = record(tmp_path, machine.python("3.13"), SCENES, "threads", "compressing")
    functions = {each.name: each for each in store.load(recording.path).functions}
    spin = functions["spin"]
    assert (spin.file, spin.line) == (str(SCENES), line_of(SCENES, "def spin"))
    assert (spin.owner, functions["Thread.run"].owner) == (Owner.OWN, Owner.RUNTIME)
    assert_share(recording.through("compressing"), lambda stack: "deflate" in stack.names, 0.5)
    tree = recording.output("report", "--top-down")
    assert "in_thread" in tree
    assert "_PyEval" not in tree


@pytest.mark.parametrize("options", [("-X", "perf"), ()])
def test_a_map_that_the_user_asked_for_is_left(tmp_path, options):
    python = machine.python("3.13")
    env = environment(python) if options else environment(python, PYTHONPERFSUPPORT="1")
    recording = record(tmp_path, python, *options, SCENES, "chain", options=RATE, env=env)
    perf_map_of(recording.result.stdout.strip()).unlink()
    assert_path(recording, PYTHON, *CHAIN)


def test_without_the_preloaded_library_nothing_is_switched_on(tmp_path):
    command = ["env", "-u", "LD_PRELOAD", machine.python("3.13"), SCENES, "chain"]
    recording = record(tmp_path, *command, options=RATE)
    assert recording.warnings("not in its LD_PRELOAD")
    assert not perf_map_of(recording.result.stdout.strip()).exists()


def test_pythons_own_jit_stays_on_and_silent(tmp_path):
    python = machine.python("3.14")
    env = environment(python, PYTHON_JIT="1")
    recording = record(tmp_path, python, SCENES, "chain", options=RATE, env=env)
    assert "RuntimeWarning" not in recording.result.stderr
    assert recording.warnings("PYTHON_JIT")


def test_an_old_python_is_warned_of_only_where_it_took_time(tmp_path):
    if sys.version_info >= (3, 12):
        pytest.skip("the tests do not run on Python 3.11")
    recording = record(tmp_path, sys.executable, SCENES, "chain", options=RATE)
    assert recording.warnings("Python 3.11 cannot name")
    assert recording.report["complete"] >= 0.98
    brief = f"{sys.executable} -S -c pass; i=0; while [ $i -lt 200000 ]; do i=$((i + 1)); done"
    assert record(tmp_path, "sh", "-c", brief, options=RATE).report["warnings"] == []


def test_a_brief_new_python_is_not_warned_of(tmp_path):
    assert record(tmp_path, machine.python("3.13"), "-c", "import json").report["warnings"] == []


def test_attaching_to_a_forked_worker_under_run(tmp_path):
    command = [machine.python("3.13"), SCENES, "serving_in_child"]
    with running(*TRUESTACK, "run", "--", *command) as server:
        worker = server.stdout.readline().strip()
        assert_path(attach(tmp_path, worker), PYTHON, "<module>", "serving_in_child", "serving")
        assert not perf_map_of(server.pid).exists()
        assert not perf_map_of(worker).exists()


def test_attaching_with_perf_to_an_unprepared_python_says_how_to_start_it(tmp_path):
    machine.require_sampler("perf")
    with running(machine.python("3.13"), SCENES, "serving") as server:
        recording = attach(tmp_path, server.stdout.readline().strip(), "--sampler", "perf")
    assert recording.warnings("truestack run")
    assert recording.report["complete"] >= 0.98


@pytest.mark.parametrize(("option", "name"), [("perf", "perf-{}.map"), ("perf_jit", "jit-{}.dump")])
def test_importing_what_perf_recorded(tmp_path, option, name):
    data, path = tmp_path / "perf.data", tmp_path / "imported.truestack"
    perf = [machine.program("perf"), "record", "-N", "-k", "mono", "-F", "499", "-o", data]
    command = [machine.python("3.13"), "-X", option, SCENES, "chain"]
    perf += ["--call-graph", "dwarf,16384"]
    if not machine.succeeds(*perf, "true"):
        pytest.skip("perf cannot record here")
    ran = subprocess.run([*perf, *command], capture_output=True, check=True)
    try:
        truestack("import", data, "-o", path)
    finally:
        Path("/tmp", name.format(int(ran.stdout))).unlink()
    assert_path(Recording(path), PYTHON, *CHAIN)


def test_an_ordinary_user_gets_the_same(anyones_folder):
    recording = record_unprivileged(anyones_folder, machine.python("3.13"), SCENES, "chain")
    assert_path(recording, PYTHON, *CHAIN)


@pytest.mark.parametrize("module", ["argparse", "typing", "functools", "doctest", "threading"])
def test_start_lines_agree_with_the_parser(module):
    text = Path(__import__(module).__file__).read_text()
    expected = {"<module>": 1}
    pending = [("", ast.parse(text))]
    while pending:
        prefix, node = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            name = prefix + node.name
            expected[name] = None if name in expected else node.lineno
            prefix = name + ("." if isinstance(node, ast.ClassDef) else ".<locals>.")
        pending += [(prefix, child) for child in ast.iter_child_nodes(node)]
    assert definitions.start_lines(text) == expected
    assert definitions.start_lines(text.replace("\n", "\r\n")) == expected


@given(st.lists(st.sampled_from(["def f", "class C", "\n", " ", "'", '"""', "(", ")", "\\", "#"])))
def test_any_text_gives_only_lines_that_hold_a_definition(pieces):
    lines = "".join(pieces).split("\n")
    for name, line in definitions.start_lines("".join(pieces)).items():
        assert name == "<module>" or line is None or name.split(".")[-1] in lines[line - 1]


@pytest.mark.parametrize("arch", [X86_64, AARCH64])
def test_every_known_trampoline_has_its_return_address_on_the_stack_during_the_call(arch):
    call = bytes.fromhex("ffd1" if arch is X86_64 else "60003fd6")
    for code in trampolines.known_shapes(arch).values():
        step = trampolines.step_in(arch, code, code.index(call) + len(call) - 1)
        assert step.rule.cfa_offset == 16
        assert (arch.return_column, Where.AT_CFA_OFFSET, -8) in step.rule.saved


@pytest.mark.parametrize(
    ("file", "owner"),
    [
        ("/app/lib/python_tools/main.py", Owner.OWN),
        ("<string>", Owner.OWN),
        ("<frozen importlib._bootstrap>", Owner.RUNTIME),
        ("/usr/lib64/python3.13t/json/decoder.py", Owner.RUNTIME),
        ("/app/.venv/lib/python3.13/site-packages/flask/app.py", Owner.DEPENDENCY),
        ("/usr/lib/python3/dist-packages/yaml/parser.py", Owner.DEPENDENCY),
    ],
)
def test_whose_a_file_is(file, owner):
    assert owners.file_owner(file) is owner
