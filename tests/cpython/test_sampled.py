"""Recordings of Python programs whose true paths are known."""

import json
import sys
from pathlib import Path

import pytest

from tests.support import machine, sandbox
from tests.support.command import truestack
from tests.support.recording import Recording, Stack, assert_share, line_of, record, total
from tests.support.runtimes import is_sure, of_kind
from tests.support.stacks import stuck
from truestack import store

PROGRAMS = Path(__file__).with_name("programs")
GRAPH, SCENES = PROGRAMS / "graph.py", PROGRAMS / "scenes.py"
WAYS_IN = {
    ("<module>", "main", "touring"),
    ("<module>", "main", "in_fork", "touring"),
    ("Thread._bootstrap", "Thread._bootstrap_inner", "Thread.run", "in_thread", "touring"),
}


def path_of(stack):
    return [(each["name"], each["line"]) for each in stack.frames if each["kind"] == "python"]


def blocked(recording):
    text = recording.output("export", "-f", "jsonl", "--metric", "blocked", "-o", "-")
    rows = map(json.loads, text.splitlines())
    return [Stack(*(row[field] for field in Stack._fields)) for row in rows]


def assert_true_paths(recording):
    """A sample without any Python frame counts as wrong, unless Python is starting or ending."""
    true_paths = {tuple(map(tuple, path)) for path in json.loads(recording.result.stdout)}

    def is_true(stack):
        path, names = path_of(stack), of_kind(stack, "python")
        inside = names.index("touring") + 1 if "touring" in names else 0
        is_known = len(path) == inside or tuple(path[inside:]) in true_paths
        return is_sure(stack) and tuple(names[:inside]) in WAYS_IN and is_known

    def counts(stack):
        is_outside = "touring" not in stack.names and is_sure(stack)
        has_lost_all = "_PyEval_EvalFrameDefault" in stack.names and not path_of(stack)
        return has_lost_all or not is_outside

    assert_share(filter(counts, recording.stacks), is_true, 0.99)
    for way in ("in_fork", "in_thread", "compare", "awaited", "delegating", "Größe.大きさ"):
        assert any(way in stack.names for stack in recording.stacks), way
    # A sample may hit the code that libffi makes for the callback, of which there is a warning.
    assert recording.warnings("Python") == []


@pytest.mark.parametrize("python", ["3.11", "3.12", "3.14t", "3.15"], indirect=True)
def test_99_percent_of_paths_and_lines_are_true(tmp_path, python, ptrace):
    assert_true_paths(record(tmp_path, python, GRAPH, 1.5, options=[*ptrace, "--passive"]))


@pytest.mark.exhaustive
def test_so_they_are_among_trampolines(tmp_path, ptrace):
    assert_true_paths(record(tmp_path, machine.python("3.13"), GRAPH, 1.5, options=ptrace))


@pytest.fixture(scope="module", params=["3.11", "3.14"])
def scenes(request, tmp_path_factory):
    machine.require_sampler("ptrace")
    python = sys.executable if request.param == "3.11" else machine.python(request.param)
    command = [python, SCENES, "churning", "deep", "too_deep", "napping_in_a_thread"]
    options = ["--sampler", "ptrace", "-F", 499, "--passive"]
    return record(tmp_path_factory.mktemp("scenes"), *command, options=options)


def test_code_at_a_reused_address_has_its_own_name_file_and_line(scenes):
    called = [
        (stack, frame)
        for stack in scenes.stacks
        for frame in stack.frames
        if is_sure(stack) and frame["name"].startswith("f1") and frame["kind"] == "python"
    ]
    assert len({frame["name"] for _, frame in called}) >= 10
    for stack, frame in called:
        number = int(frame["name"][1:])
        assert frame["file"] == f"<{number}>"
        assert frame["line"] in (number - 99, number - 98, None)
        assert ("odd" if number % 2 else "even") in stack.names
    assert int(scenes.result.stdout) >= 3  # functions for each address


def test_a_deep_recursion_is_whole(scenes):
    def is_whole(stack):
        return is_sure(stack) and stack.names.count("descend") == 3001 and "deep" in stack.names

    assert_share(scenes.through("at_the_bottom"), is_whole, 1)


def test_one_that_is_too_deep_keeps_its_innermost_frames_and_says_so(scenes):
    stacks = [each for each in scenes.stacks if "at_the_very_bottom" in each.names]
    assert stacks
    for stack in stacks:
        assert (stack.end, stack.names[0]) == ("too-deep", "(truncated)")
        assert stack.names.count("descend") > 8000


def assert_the_nap_has_its_line(recording):
    paths = [path_of(stack) for stack in blocked(recording)]
    assert any(path[-1:] == [("napping", line_of(SCENES, "# the nap"))] for path in paths), paths


def test_blocked_time_has_functions_and_lines(scenes):
    assert_the_nap_has_its_line(scenes)


@pytest.mark.exhaustive
def test_numbas_frames_keep_their_place(tmp_path, ptrace):
    pytest.importorskip("numba")
    script = PROGRAMS / "compiled.py"
    recording = record(tmp_path, sys.executable, script, options=[*ptrace[:2], "-F", 299])

    def runs(*path):
        def holds(stack):
            shown = [each["name"] for each in stack.frames if each["file"] == str(script)]
            return is_sure(stack) and shown[:3] == list(path[:3]) and shown[-1] == path[-1]

        return holds

    calling = [each for each in recording.through("caller") if "outer" in each.names]
    assert {each.frame("caller")["line"] for each in calling} == {line_of(script, "# calls outer")}
    assert {each.frame("outer")["tier"] for each in calling} == {"llvm"}
    for callee in ("inner", "called_back"):
        stacks = [each for each in calling if callee in each.names]
        assert_share(stacks, runs("<module>", "caller", "outer", callee), 0.95)


@pytest.mark.exhaustive
class TestTheChoiceOfSampler:
    @pytest.fixture(autouse=True)
    def _both(self, ptrace):
        machine.require_sampler("perf")

    @pytest.fixture
    def server(self):
        with stuck(sys.executable, SCENES, "serving", state="R") as process:
            yield process.pid

    def attach(self, folder, pid, *options, **run_options):
        arguments = ["-o", folder / "out", "-d", 1, "-F", 499, *options, "-p", pid]
        return Recording(folder / "out", truestack("record", *arguments, **run_options))

    def test_attaching_takes_ptrace_and_says_so(self, tmp_path, server):
        recording = self.attach(tmp_path, server)
        run = store.load(recording.path).run
        assert (run.sampler, run.warnings) == ("ptrace", [])
        assert "ptrace-for-python" in [note.code for note in run.notes]
        assert "sampling with ptrace" in recording.result.stderr
        place = ("serving", line_of(SCENES, "# the serving call"))
        assert_share(recording.stacks, lambda stack: place in path_of(stack), 0.99)
        resting = ("resting", line_of(SCENES, "# the rest"))
        assert any(resting in path_of(stack) for stack in blocked(recording))

    def test_unless_another_is_asked_for(self, tmp_path, server):
        recording = self.attach(tmp_path, server, "--sampler", "perf")
        assert store.load(recording.path).run.sampler == "perf"
        assert recording.warnings("`--sampler ptrace`")

    def test_or_it_is_refused(self, tmp_path, server):
        recording = self.attach(tmp_path, server, preexec_fn=sandbox.denying("ptrace"))
        assert store.load(recording.path).run.sampler == "perf"
        assert "sampling with perf" in recording.result.stderr

    def test_or_python_names_its_functions_itself(self, tmp_path):
        with stuck(machine.python("3.13"), "-X", "perf", SCENES, "serving", state="R") as process:
            try:
                run = store.load(self.attach(tmp_path, process.pid).path).run
            finally:
                Path(f"/tmp/perf-{process.pid}.map").unlink()
        assert run.sampler == "perf"
        assert "python-has-no-lines" in [note.code for note in run.notes]

    def test_a_command_is_not_stopped_but_its_waits_have_lines(self, tmp_path):
        recording = record(
            tmp_path, sys.executable, SCENES, "busy", "napping", options=["--passive"]
        )
        assert store.load(recording.path).run.sampler == "perf"
        assert recording.warnings("`--sampler ptrace`")
        assert total(each for each in recording.stacks if path_of(each)) == 0
        assert_the_nap_has_its_line(recording)

    def test_top_takes_ptrace(self, server):
        result = truestack("top", "-p", server, "-d", 1.5)
        assert "burn" in result.stdout
        assert "sampling with ptrace" in result.stderr + result.stdout

    @pytest.mark.parametrize("options", [[], ["--sampler", "ptrace"]], ids=["auto", "ptrace"])
    def test_watch_takes_it_only_when_asked(self, tmp_path, server, options):
        pytest.importorskip("duckdb")
        truestack("watch", "--to", tmp_path, "--every", 0.5, "-d", 1.5, *options, "-p", server)
        text = truestack("report", tmp_path).stdout
        assert ("burn" in text) == bool(options)
