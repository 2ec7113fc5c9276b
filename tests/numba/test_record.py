"""Unchanged Numba and llvmlite programs under `truestack record` and `truestack run`."""

import os
import subprocess
import sys
import sysconfig

import pytest

from tests.support.command import TRUESTACK, truestack
from tests.support.recording import (
    Recording,
    assert_share,
    environment,
    line_of,
    record,
    run_plainly,
    total,
)

PYTHON = sys.executable
NESTED = (PYTHON, "nested.py", "0.3")


def compiled(stack):
    return [each for each in stack.frames if each["kind"] == "python" and each["tier"] == "llvm"]


def names(stack):
    return [frame["name"] for frame in compiled(stack)]


def assert_whole(recording):
    stacks = [each for each in recording.stacks if any(f["tier"] == "llvm" for f in each.frames)]
    assert_share(stacks, lambda stack: stack.end == "root", 0.99)
    assert_share(stacks, lambda stack: not any(frame["unsure"] for frame in stack.frames), 0.99)


def assert_nested(recording, folder):
    script = folder / "nested.py"
    stacks = recording.through("inner")
    assert_whole(recording)
    assert_share(stacks, lambda stack: names(stack) == ["outer", "middle", "inner"], 1)
    assert {frame["file"] for stack in stacks for frame in compiled(stack)} == {str(script)}
    assert {stack.frame("outer")["line"] for stack in stacks} == {line_of(script, "calls middle")}
    return stacks


def test_nested_functions_split_their_lines_in_an_environment_without_truestack(folder):
    python = os.path.realpath(PYTHON)
    env = environment(python, PYTHONPATH=sysconfig.get_path("platlib"))
    if run_plainly(python, "-c", "import truestack", env=env).returncode == 0:
        env = environment(python)
    recording = record(folder, python, "nested.py", "1.5", env=env)
    stacks = assert_nested(recording, folder)
    for text, expected in (("nine tenths", 0.9), ("one tenth", 0.1)):
        line = line_of(folder / "nested.py", text)
        share = total(each for each in stacks if each.frame("middle")["line"] == line)
        assert share / total(stacks) == pytest.approx(expected, abs=0.04)
    assert not recording.warnings("Numba")
    assert "wrapper" not in recording.output("report", "--top-down")
    assert not list(folder.glob("jit-*"))


def test_a_cache_passes_between_profiled_and_plain_runs(folder):
    plain = run_plainly(*NESTED, cwd=folder)
    files = sorted(os.listdir(folder / "__pycache__"))

    kept = record(folder, *NESTED, env=environment(PYTHON, TRUESTACK_KEEP_NUMBA_CACHE="1"))
    assert kept.result.stderr.startswith("loaded")
    assert_share(kept.through("middle"), lambda stack: names(stack)[0] == "outer", 1)
    assert_whole(kept)
    assert kept.warnings("no lines")

    for origin in ("compiled", "loaded"):
        recording = record(folder, *NESTED)
        assert recording.result.stderr.startswith(origin)
        assert recording.result.stdout == plain.stdout
        assert bool(recording.warnings("again")) == (origin == "compiled")
        assert_nested(recording, folder)

    afterwards = run_plainly(*NESTED, cwd=folder)
    assert (afterwards.stdout, afterwards.stderr) == (plain.stdout, "loaded\n")
    assert sorted(os.listdir(folder / "__pycache__")) == files

    moved = folder.rename(folder.with_name("moved"))
    assert_nested(record(moved, *NESTED), moved)


@pytest.fixture(scope="module")
def tour(new_folder):
    folder = new_folder()
    return record(folder, PYTHON, "tour.py"), folder / "tour.py"


@pytest.mark.parametrize(
    "name", ["elementwise", "running", "callback", "Particle.advance", "generating", "debugged"]
)
def test_each_kind_of_function_has_its_name_and_line(tour, name):
    recording, script = tour
    line = line_of(script, f"# in {name.rpartition('.')[2]}")
    stacks = recording.through(name)
    assert_share(stacks, lambda stack: names(stack) == [name], 1)
    # The rest is on the line of the loop.
    assert_share(stacks, lambda stack: stack.frame(name)["line"] == line, 0.4)
    assert_share(stacks, lambda stack: stack.frame(name)["line"] in (line - 1, line), 0.9)


def test_a_ufunc_whose_only_line_llvm_drops_keeps_its_name(tour):
    assert_share(tour[0].through("one_call"), lambda stack: names(stack) == ["one_call"], 1)


def test_what_numba_inlined_before_llvm_keeps_its_frames(tour):
    recording, script = tour
    expected = [
        ("host", line_of(script, "calls closure"), False),
        ("host.<locals>.closure", line_of(script, "calls folded_in"), True),
    ]

    def callers(stack):
        return [(each["name"], each["line"], each["inlined"]) for each in compiled(stack)[:-1]]

    assert_share(recording.through("folded_in"), lambda stack: callers(stack) == expected, 1)


def test_numbas_own_functions_are_not_taken_for_the_users(tour):
    recording, _ = tour
    assert_share(recording.through("allocating"), lambda stack: names(stack) == ["allocating"], 1)
    assert_share(recording.through("recursive"), lambda stack: len(names(stack)) > 5, 0.9)
    assert_whole(recording)
    assert not recording.warnings("Numba")


@pytest.mark.parametrize("layer", ["workqueue", "omp", "tbb"])
def test_parallel_loops_bear_their_functions_name_in_every_thread(folder, layer):
    env = environment(PYTHON, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="3")
    if run_plainly(PYTHON, "-c", "import numba; numba.get_num_threads()", env=env).returncode:
        pytest.skip(f"the threading layer {layer} is not installed")
    recording = record(folder, PYTHON, "parallel.py", env=env)
    assert recording.result.stdout.split()[1] == layer
    call = ("spread", line_of(folder / "parallel.py", "calls term"))
    stacks = recording.through("term")
    assert {(compiled(each)[-2]["name"], compiled(each)[-2]["line"]) for each in stacks} == {call}
    assert len({stack.tid for stack in stacks}) > 1
    assert_whole(recording)


def test_plain_llvmlite_is_named_as_engines_come_and_go(folder):
    recording = record(folder, PYTHON, "plain_llvmlite.py")
    for name in ("first", "second", "bare"):
        stacks = recording.through(f"{name}_loop")
        assert {stack.below(name)[0]["name"] for stack in stacks} == {f"{name}_loop"}
    assert_whole(recording)


def test_a_numpy_function_of_a_scalar_is_on_the_line_that_calls_it(folder):
    recording = record(folder, PYTHON, "scalar_ufuncs.py")
    for name in ("stored", "summed", "power"):
        line = line_of(folder / "scalar_ufuncs.py", f"# {name}")
        in_library = [each for each in recording.through(name) if each.below(name)]
        assert_share(in_library, lambda s, name=name, at=line: s.frame(name)["line"] == at, 0.95)
    assert not recording.warnings("LLVM")


def test_lines_change_neither_machine_code_nor_results(folder):
    plain = run_plainly(PYTHON, "machine_code.py", cwd=folder)
    hooked = truestack("run", "--", PYTHON, "machine_code.py", cwd=folder)
    assert plain.stdout.count("\n") >= 3, plain.stderr
    assert (hooked.stdout, hooked.stderr) == (plain.stdout, plain.stderr)


def test_a_forked_worker_under_run_can_be_attached_to_and_leaves_no_files(folder, tmp_path):
    program = (
        "import os, select, sys; from nested import outer\n"
        "if os.fork(): os.wait(); sys.exit()\n"
        "print(os.getpid(), flush=True)\n"
        "while not select.select([0], [], [], 0)[0]: outer(100_000)"
    )
    (temporary := tmp_path / "tmp").mkdir()
    before, path = set(os.listdir(folder)), tmp_path / "attached.truestack"
    with subprocess.Popen(
        [*TRUESTACK, "run", "--", PYTHON, "-c", program, "0"],
        cwd=folder,
        env=environment(PYTHON, TMPDIR=str(temporary)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as parent:
        parent.stdout.readline()
        truestack("record", "-o", path, "-d", "1", "-p", int(parent.stdout.readline()))
    assert_nested(Recording(path), folder)
    assert set(os.listdir(folder)) - before == {"__pycache__"}
    assert not os.listdir(temporary)


@pytest.mark.parametrize(
    "change",
    [
        "del ir.Module.add_debug_info",
        "ir.DIToken.__init__ = lambda self, _: setattr(self, 'value', 'rejected_by_llvm')",
    ],
)
def test_changed_internals_cost_the_lines_and_not_the_program(folder, change):
    program = f"from llvmlite import ir; {change}; import nested"
    recording = record(folder, PYTHON, "-c", program, "0.3")
    assert float(recording.result.stdout) == pytest.approx(501)
    assert len(recording.warnings("lacks lines")) == 1
    assert recording.through("outer")


def test_libraries_changed_beyond_recognition_cost_warnings(tmp_path):
    (tmp_path / "llvmlite").mkdir()
    (tmp_path / "llvmlite" / "binding.py").write_text("")
    (tmp_path / "numba.py").write_text("import llvmlite.binding")
    (tmp_path / "llvmlite" / "__init__.py").write_text("")
    recording = record(tmp_path, PYTHON, "-c", "import numba; print('ran')")
    assert recording.result.stdout == "ran\n"
    assert len(recording.warnings("lacks names")) == len(recording.warnings("lacks lines")) == 1
