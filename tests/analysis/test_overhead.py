"""The profiler's own work is never shown as the program's."""

import subprocess
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.capturing import require_sampler
from tests.support.profiles import (
    NODE,
    Sketch,
    internal,
    js,
    kernel,
    named_stacks,
    native,
    profile_of,
)
from tests.support.recording import record
from truestack import agents, store
from truestack.analysis.deopts import deopt_sites
from truestack.analysis.folding import fold
from truestack.analysis.hotspots import hotspots
from truestack.analysis.lines import function_lines
from truestack.analysis.owners import owner_split, tier_split
from truestack.analysis.pairing import comparable
from truestack.model.frames import TRUNCATED, UNRESOLVED, Owner
from truestack.runtimes.catalog import classify
from truestack.runtimes.cpython.owners import python_frame

PRELOAD = f"{agents.FOLDER}/{agents.PRELOAD_NAME}"
HOOK = "<truestack hook>"


def v8(name):
    return classify([native(f"v8::internal::{name}", NODE)])[0]


def ours(name):
    return classify([native(name, PRELOAD)])[0]


def python(name, file="/app/app.py"):
    return python_frame(name, file, 1)


COMPILE, LOG = v8("Compiler::Compile"), v8("V8FileLogger::CodeCreateEvent")
LINE_ENDS = v8("Script::InitLineEndsInternal<v8::internal::Isolate>")
EVALUATE = ours("evaluate")
IMPORTLIB = python("_find_and_load", "<frozen importlib._bootstrap>")


@pytest.mark.parametrize(
    ("stack", "folded"),
    [
        (("a", COMPILE, LOG, native("fflush"), ours("write_log"), kernel("sys")), "a;(profiler)"),
        (("a", COMPILE, v8("PerfJitLogger::LogRecordedBuffer")), "a;(profiler)"),
        (("a", v8("Heap::CollectGarbage"), v8("V8FileLogger::CodeMoveEvent")), "a;(profiler)"),
        (("a", LOG, v8("Compiler::CollectSourcePositions")), "a;(profiler)"),
        (("a", v8("Deoptimizer::New"), v8("Deoptimizer::TraceDeoptBegin")), "a;(profiler)"),
        (("a", COMPILE, v8("Factory::ProcessNewScript"), LINE_ENDS), "a;(profiler)"),
        (("a", v8("Isolate::CaptureAndSetErrorStack"), LINE_ENDS), "a"),
        (("a", v8("PreParser::ParseStatementListAndLogFunction")), "a;(compiler)"),
        ((COMPILE, LOG), "(profiler)"),
        ((TRUNCATED, LOG, native("write")), "(truncated);(profiler)"),
        ((python("f"), EVALUATE, native("malloc")), "f;(profiler)"),
        ((python("f"), EVALUATE, python("g"), native("malloc")), "f;g;malloc"),
        ((python("f"), EVALUATE, UNRESOLVED, native("read")), "f;(unresolved function);read"),
        ((python("f"), python("_import_agent", HOOK), EVALUATE, IMPORTLIB), "f;(profiler)"),
        ((python("f"), python("_Loader.exec_module", HOOK), python("g")), "f;g"),
        (("a", ours("execvp"), ours("guarded.part.0"), native("execve")), "a;execve"),
        (("a", ours("guarded"), ours("suits_program_at"), native("open")), "a;(profiler)"),
        (("a", ours("open_descriptor"), native("open")), "a;open"),
    ],
)
def test_what_is_the_profilers(stack, folded):
    profile = profile_of({stack: 2, ("other", LOG): 1})
    assert named_stacks(fold(profile)) == {folded: 2, "other;(profiler)": 1}
    expected = 3 if folded.endswith("(profiler)") else 1
    assert owner_split(profile)[Owner.PROFILER].samples == expected
    charged = {row.function.name: row.charged.samples for row in hotspots(profile)}
    assert charged["(profiler)"] == expected


def test_what_an_interposed_function_calls_is_the_programs():
    listing = subprocess.check_output([machine.program("nm"), "-D", "--defined-only", PRELOAD])
    exported = [line.split()[-1] for line in listing.decode().splitlines()]
    interposed = [name for name in exported if "truestack" not in name]
    assert "execve" in interposed
    assert {ours(name).function.owner for name in interposed} == {Owner.RUNTIME}


def test_a_comparison_leaves_the_profiler_out_where_both_sides_tell_it_apart():
    little, much = (profile_of({("a",): 5, ("a", LOG): logging}) for logging in (1, 40))
    assert [len(each.samples) for each in comparable(little, much)] == [5, 5]
    unmarked = profile_of({("a",): 45})
    assert [len(each.samples) for each in comparable(unmarked, much)] == [45, 45]


def test_a_doubt_among_the_profilers_frames_stays():
    guess = native("write")._replace(unsure="a guess")
    folded = fold(profile_of({("a", COMPILE, LOG, guess): 1}))
    caller, marker = folded.stack(folded.samples["stack"][0])
    assert (caller.unsure, marker.unsure.arguments) == (None, {"doubt": "a guess"})


def test_no_line_tier_or_deopt_is_charged_with_it():
    slow = js("f", 3, tier="interpreter")
    made = Sketch().compiled("f").deopt("f").run_for(2, slow)
    made.run_for(3, slow, internal("Optimize", Owner.COMPILER)).run_for(4, slow, COMPILE, LOG)
    profile = made.compiled("f").build()
    (site,) = deopt_sites(profile)
    assert site.samples == 5
    assert tier_split(profile)["interpreter"].samples == 2
    found = function_lines(fold(profile), slow.function, None, [])
    assert (found.self.samples, found.profiler.samples, found.total.samples) == (2, 4, 9)


def test_a_short_node_program(tmp_path):
    require_sampler("perf")
    program = "for (let i = 0; i < 3000; i++) new Function(`return ${i}`)()"
    recording = record(tmp_path, machine.node(), "-e", program)
    profile = store.load(Path(recording.path))
    logging = sum(
        any("Logger::CodeCreateEvent" in frame.function.name for frame in profile.stack(node))
        for node in profile.samples["stack"]
    )
    report = recording.report
    (row,) = [each for each in report["functions"] if each["owner"] == "profiler"]
    assert row["name"] == "(profiler)"
    assert 0 < logging <= row["self"] == report["owners"]["profiler"]["samples"]
    assert not [each for each in report["functions"] if "Logger" in each["name"]]
