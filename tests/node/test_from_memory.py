"""Each kind of code, named from the memory of a Node that was started with nothing."""

import shutil

import pytest

from benchmarks.profilers import profiler_for
from benchmarks.real.judge import Verdict
from benchmarks.real.scoring import score
from tests.support import machine
from tests.support.recording import assert_share, line_of, run_plainly
from tests.support.runtimes import is_sure, of_kind
from tests.support.scenes import MAIN, SCENES, play, scene_environment

MAJORS = (20, 22, 24, 25, 26)
CHAIN = ["outer", "middle", "inner"]
OPTIMIZERS = ("maglev", "turbofan")


@pytest.fixture(scope="module", params=MAJORS)
def major(request):
    return request.param


@pytest.fixture(scope="module")
def attached(major, tmp_path_factory):
    scenes = ["builtins", "scripts", "wasm", "tiers"]
    return play(tmp_path_factory.mktemp("scenes"), "attached", machine.node(major), MAIN, *scenes)


def assert_tiers(played, major):
    loop = line_of(SCENES / "chain.js", "for (")
    # The builds of earlier versions lack Maglev.
    for tier in ("interpreter", "sparkplug", "turbofan", *(["maglev"] if major >= 24 else [])):
        expected = [(name, tier, name != "outer" and tier in OPTIMIZERS) for name in CHAIN]

        def has_chain(stack, expected=expected):
            return [(f["name"], f["tier"], f["inlined"]) for f in stack.script[-3:]] == expected

        def is_in_loop(stack, has_chain=has_chain):
            return has_chain(stack) and stack.script[-1]["line"] == loop and is_sure(stack)

        played.assert_true(tier)
        assert_share(played.held_surely(tier), has_chain, 1)
        running = played.through(f"run_{tier}")
        running = [s for s in running if "outer" in s.names and "hold" not in s.names]
        running = [s for s in running if "repeat" in s.names]
        if tier == "maglev" and major == 24:
            assert_share(running, lambda stack, f=has_chain: f(stack) or not is_sure(stack), 0.9)
        else:
            assert_share(running, is_in_loop, 0.8)


def test_each_tier_has_its_lines_and_inlined_calls(attached, major):
    assert_tiers(attached, major)


@pytest.mark.parametrize("how", ["passive", "launched"])
def test_so_it_has_in_a_program_that_we_start(major, how, tmp_path):
    played = play(tmp_path, how, machine.node(major), MAIN, "tiers")
    assert_tiers(played, major)
    assert played.report["warnings"] == []


def test_only_deopts_are_said_to_be_lacking(attached):
    assert "Deopts need V8's log" in attached.said
    assert [each for each in attached.report["warnings"] if "WebAssembly" not in each] == []
    stacks = [stack for stack in attached.stacks if "wasm" not in stack.names]
    assert_share(stacks, lambda stack: "[unknown]" not in stack.names, 0.99)


def test_callbacks_of_builtins(attached):
    attached.assert_true("sort", "reviver", "constructor", "generator")
    stacks = attached.held_surely("sort")
    assert_share(stacks, lambda stack: "ArrayPrototypeSort" in of_kind(stack, "builtin"), 1)


def test_native_work_is_under_its_builtin(attached):
    def is_parsing(stack):
        return is_sure(stack) and any("JsonParse" in f["name"] for f in stack.below("parseOften"))

    assert_share(attached.through("parseOften"), is_parsing, 0.7)


def test_a_compiled_regular_expression_has_its_pattern(attached):
    def is_named(stack):
        return is_sure(stack) and ["^(a+)+é$" in x for x in of_kind(stack, "regexp")] == [True]

    assert_share(attached.through("matchOften"), is_named, 0.7)


@pytest.mark.parametrize(
    "scene",
    ["eval", "sourceURL", "Function", "offsets", "context", "wrapped", "latin1", "utf16", "module"],
)
def test_code_that_is_no_commonjs_file(attached, scene):
    attached.assert_true(scene)


def test_source_text_that_is_in_no_file(attached):
    assert "(function 計算𠮷(hold)" in attached.output("report", "--lines", "計算𠮷")


def test_webassembly_is_marked_and_the_javascript_around_it_is_true(attached):
    stacks = attached.held("wasm")
    assert_share(stacks, lambda stack: attached.is_true(stack, "wasm") and stack.end == "root", 1)
    assert_share(stacks, lambda stack: "[unknown]" in [f["name"] for f in stack.below("wasm")], 1)

    def is_marked(stack):
        is_rooted = stack.end == "root" and stack.script_names[-3:] == [
            "wasm",
            "repeat",
            "callWasm",
        ]
        return is_rooted and stack.names[-1] == "[unknown]"

    assert_share(attached.through("callWasm"), is_marked, 0.7)


def test_under_a_debugger_and_with_coverage(major, tmp_path):
    played = play(tmp_path, "attached", machine.node(major), MAIN, "inspected")
    played.assert_true("debugger", "coverage", "breakpoints")


def test_workers_in_turn_never_get_each_others_names(major, tmp_path):
    played = play(tmp_path, "attached", machine.node(major), MAIN, "workers")
    played.assert_true("worker0", "worker2", "worker4")
    turns = {}
    for stack in played.stacks:
        for frame in stack.script:
            if frame["name"].startswith(("turn", "held_worker")) and not frame["unsure"]:
                turns.setdefault(stack.tid, set()).add(frame["name"][-1])
    assert all(len(each) == 1 for each in turns.values()), turns
    assert len(set.union(*turns.values())) == len(turns)


@pytest.mark.parametrize("tool", ["esbuild", "tsx"])
def test_source_maps(tool, tmp_path):
    node, source = machine.node(), shutil.copy(SCENES / "typed.ts", tmp_path)
    if tool == "esbuild":
        esbuild = machine.npm_package("esbuild") / "bin" / "esbuild"
        options = ["--minify", "--format=cjs", "--sourcemap", "--outfile=out.d/small.js"]
        env = scene_environment(node)
        assert run_plainly(esbuild, source, *options, cwd=tmp_path, env=env).returncode == 0
        words = ["out.d/small.js"]
    else:
        words = [machine.npm_package("tsx") / "dist" / "cli.mjs", source]
    env = scene_environment(node, TSX_DISABLE_CACHE="1", TMPDIR=str(tmp_path))
    played = play(tmp_path, "attached", node, *words, SCENES / "stage.js", env=env)
    original = [(x, source, line_of(SCENES / "typed.ts", f"// {x}")) for x in ("measure", "weigh")]

    def is_original(stack):
        return [(f["name"], f["file"], f["line"]) for f in stack.script[-2:]] == original

    assert_share(played.held_surely("typed"), is_original, 1)
    assert "stage.hold(name) + 1; // weigh" in played.output("report", "--lines", "weigh")


@pytest.mark.parametrize(("version", "how"), [(20, "launched"), (24, "attached"), (26, "passive")])
def test_the_callers_in_a_real_compiler(version, how, tmp_path):
    machine.npm_package("typescript")
    result = score(profiler_for(how), machine.node(version), "compiler", tmp_path, 200)
    wrong = [case for case in result.cases if case.verdict in (Verdict.WRONG, Verdict.WRONG_LINE)]
    # Of the rest, those that were read late are marked or have no name.
    assert len(wrong) <= 2, wrong[:1]
    assert result.count(Verdict.EXACT) >= 100
