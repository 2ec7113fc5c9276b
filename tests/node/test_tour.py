"""Many kinds of stack, from one recording on each runtime. V8's Error.stack is the oracle."""

import json
from collections import Counter
from itertools import pairwise

import pytest

from tests.support.machine import NODE_MAJORS
from tests.support.recording import (
    NODE_PROGRAMS,
    UNRESOLVED,
    assert_share,
    line_of,
    place,
    record,
    runtime_command,
    total,
)
from tests.support.runtimes import is_sure
from truestack.model.profile import End
from truestack.store import load

TOUR = NODE_PROGRAMS / "tour"
ODD_NAMES = json.loads((TOUR / "odd_names.json").read_text())


@pytest.fixture(scope="module", params=[*NODE_MAJORS, "deno"])
def runtime(request):
    return request.param


@pytest.fixture(scope="module")
def tour(runtime, tmp_path_factory):
    command = runtime_command(runtime, "--allow-natives-syntax")
    return record(tmp_path_factory.mktemp("tour"), *command, TOUR / "main.js")


def without_probe(stacks):
    """Asking V8 for the true stack takes a time of its own, under the scene's function."""
    return [stack for stack in stacks if "ask" not in stack.names]


def in_scene(tour, name):
    """Leaves out the calls that warm a function up, and the one that asks for the true stack."""
    return [stack for stack in without_probe(tour.through(name)) if "scene" in stack.names]


def agrees(frame, truth):
    """V8's log has no positions for some tiers. A position that is shown must be the true one."""
    _, file, line, column = truth
    unplaced = frame["line"] is None and frame["tier"] in ("sparkplug", "maglev")
    return frame["file"] == file and (unplaced or place(frame)[2:] == (line, column))


def ends_before_and_from_the_first_script(tour):
    profile = load(tour.path)
    stacks = map(profile.stack, profile.samples["stack"])
    in_script = (any(frame.function.kind == "js" for frame in stack) for stack in stacks)
    first = next(index for index, found in enumerate(in_script) if found)
    ends = [End(end) for end in profile.samples["end"]]
    return ends[:first], ends[first:]


def test_stacks_reach_the_entry_and_are_named(tour, runtime):
    ends = [End(end) for end in load(tour.path).samples["end"]]
    if runtime == "deno":
        # It reads its arguments under one frame of 240 KB, and the kernel copies at most 64.
        at_start, ends = ends_before_and_from_the_first_script(tour)
        ends += [end for end in at_start if end is not End.STACK_COPY_ENDED]
    assert ends.count(End.ROOT) >= 0.99 * len(ends), Counter(ends)
    assert_share(tour.stacks, lambda stack: "[unknown]" not in stack.names, 0.995)
    whole = total(stack for stack in tour.stacks if stack.end == "root")
    assert tour.report["complete"] == pytest.approx(whole / total(tour.stacks), abs=0.001)


def test_a_healthy_run_has_no_warning_but_for_lost_samples(tour):
    assert [text for text in tour.report["warnings"] if "lost" not in text] == []


def test_a_chain_inlined_across_files_is_placed_exactly(tour):
    *_, top, mid, leaf = tour.true_stack("inlined")
    loop = line_of(TOUR / "inlinees.js", "for (")

    def exact(stack):
        frames = stack.script[-3:]
        return (
            [place(frame) for frame in frames[:2]] == [top, mid]
            and place(frames[2])[:3] == (*leaf[:2], loop)
            and [frame["inlined"] for frame in frames] == [False, True, True]
            and {frame["tier"] for frame in frames} == {"turbofan"}
        )

    assert_share(in_scene(tour, "top"), exact, 0.9)


@pytest.mark.parametrize("scene", ["inlined", "recursion"])
def test_every_caller_equals_v8s_own_stack_trace(tour, runtime, scene):
    *callers, (innermost, *_) = tour.true_stack(scene)
    if runtime == "deno":
        # It loads CommonJS through a module of its own making, whose lines are not the file's.
        callers[0] = (*callers[0][:2], None, None)

    def equal(stack):
        shown = stack.script[:-1]
        is_placed = runtime == "deno" or all(frame["line"] for frame in shown)
        return is_placed and len(shown) == len(callers) and all(map(agrees, shown, callers))

    assert_share(in_scene(tour, innermost), equal, 0.95)


def test_a_function_inlined_into_itself(tour):
    def exact(stack):
        shown = [(frame["name"], frame["inlined"]) for frame in stack.script[-4:]]
        return shown == [("rally", False), ("ping", False), ("pong", True), ("ping", True)]

    assert_share(in_scene(tour, "rally"), exact, 0.9)


def test_call_and_apply_never_hide_their_caller(tour):
    kin = {"call", "apply"}
    allowed = {
        "startCaller": {"start"},
        "start": {"bar", *kin},
        UNRESOLVED: {"bar", *kin},
        "call": {"bar"},
        "apply": {"bar"},
        "bar": set(),
    }

    def node(frame):
        if frame["kind"] == "js" or frame["name"] == UNRESOLVED:
            return frame["name"]
        name = frame["name"].lower().replace(".", "")
        return next((each for each in kin if name.endswith(f"functionprototype{each}")), None)

    edges = Counter()
    for stack in tour.through("startCaller"):
        path = ["startCaller", *filter(None, map(node, stack.below("startCaller")))]
        for edge in pairwise(path):
            edges[edge] += stack.count
    # A mark may stand in any place, and only marks are bounded by their share.
    assert [edge for edge in edges if edge[1] not in {*allowed[edge[0]], UNRESOLVED}] == []
    assert edges["start", "bar"] > 0
    assert edges["start", "call"] + edges["start", "apply"] > 0
    marks = sum(count for (_, callee), count in edges.items() if callee == UNRESOLVED)
    assert marks < 0.05 * edges["startCaller", "start"]


def test_native_work_sits_under_its_caller(tour):
    def native_leaf(stack):
        user = [frame for frame in stack.frames if frame["kind"] != "kernel"]
        return user[-1]["kind"] == "native" and stack.script_names.count("pbkdf2Sync") == 1

    stacks = tour.through("deriveKey")
    assert_share(stacks, native_leaf, 0.9)
    # Samples that lost their callers are missing from `stacks`, so find them by their leaf.
    hashing = [s for s in tour.stacks if any("sha512" in f["name"].lower() for f in s.frames)]
    assert total([stack for stack in hashing if stack.end != "root"]) <= 0.1 * total(stacks)
    # Deno's leaves have no names, so compare with the scene's CPU time too.
    assert total(stacks) >= 0.6 * 300


def test_a_native_callback_appears_once(tour, runtime):
    if runtime == "deno":
        pytest.skip("Deno's binary has no symbols")

    def is_callback(frame):
        return "CryptoJob<" in frame["name"] and "::Run" in frame["name"]

    stacks = tour.through("deriveKey")
    assert_share(stacks, lambda stack: any(map(is_callback, stack.below("deriveKey"))), 0.9)
    assert_share(stacks, lambda stack: sum(map(is_callback, stack.frames)) <= 1, 1)


def test_garbage_collection_sits_under_the_code_that_set_it_off(tour, runtime):
    if runtime == "deno":
        pytest.skip("Deno's binary has no symbols by which to know its collector")
    collecting = [stack for stack in tour.through("litter") if "(garbage collector)" in stack.names]
    assert total(filter(is_sure, collecting)) >= 5
    for stack in collecting:
        assert stack.names.count("(garbage collector)") == 1
        assert stack.script_names[-2:] == ["scene", "litter"] or not is_sure(stack)
        assert "litter" not in [frame["name"] for frame in stack.below("(garbage collector)")]


def test_a_stack_runs_through_builtins_and_callbacks_to_native_code(tour):
    def whole(stack):
        between = stack.below("sortParsing")[: -len(stack.below("compareParsed")) or None]
        return (
            stack.end == "root"
            and stack.script_names[-2:] == ["sortParsing", "compareParsed"]
            and any("sort" in f["name"].lower() and f["kind"] == "builtin" for f in between)
        )

    stacks = tour.through("compareParsed")
    assert_share(stacks, whole, 0.97)
    assert_share(stacks, lambda stack: stack.frames[-1]["kind"] in ("native", "kernel"), 0.8)


@pytest.mark.parametrize(
    ("scene", "name", "line"),
    [("eval", "evaluated", 3), ("vm", "virtual", 3), ("module", "inModule", 5)],
)
def test_code_that_is_no_commonjs_file(tour, scene, name, line):
    _, file, *_ = tour.true_stack(scene)[-1]
    stacks = without_probe(tour.through(name))
    assert_share(stacks, lambda stack: stack.script_names[-2:] == ["scene", name], 0.95)
    assert_share(stacks, lambda stack: file in (None, stack.frame(name)["file"]), 1)
    placed = [stack for stack in stacks if stack.frame(name)["line"] is not None]
    assert_share(placed, lambda stack: stack.frame(name)["line"] == line, 0.8)


def test_a_regular_expression_is_named_under_its_caller(tour):
    def named(stack):
        expressions = [f["name"] for f in stack.below("matchSlowly") if f["kind"] == "regexp"]
        return len(expressions) == 1 and "^(a+)+b$" in expressions[0]

    assert_share(tour.through("matchSlowly"), named, 0.8)


def test_webassembly_functions_are_named_under_their_caller(tour):
    def named(stack):
        wasm = [f["name"].lstrip("$") for f in stack.below("callWasm") if f["kind"] == "wasm"]
        # V8 logs no inlining for WebAssembly, so a frame that may hide `spin` must say so.
        hidden = wasm[-1:] == ["enter"] and any(f["unsure"] for f in stack.below("callWasm"))
        return stack.end == "root" and (wasm[-2:] == ["enter", "spin"] or hidden)

    assert_share(tour.through("callWasm"), named, 0.85)


def test_odd_names_stay_exact_and_one_frame(tour):
    # The scripts share one file name, so all but one have a checksum after it.
    listed = {
        (row["name"], (row["file"] or "").partition("#")[0]) for row in tour.report["functions"]
    }
    for name in ODD_NAMES:
        assert (name, "/odd, file é😀.js") in listed
        stacks = without_probe(tour.through(name))
        assert_share(stacks, lambda s, n=name: s.script_names[-2:] == ["scene", n], 0.9)


def test_a_hoisted_check_inlined_from_another_file_is_placed_exactly(tour):
    truth = tour.true_stack("hoisted")[:-4:-1]
    assert [name for name, *_ in truth] == ["readX", "twiceX", "sumInLoop"]
    sites = [site for site in tour.deopts["deopts"] if site["function"] == "sumInLoop"]
    assert [[place(frame) for frame in site["stack"]] for site in sites] == [truth]
    assert (sites[0]["kind"], sites[0]["reason"], sites[0]["count"]) == ("eager", "wrong map", 1)
    assert sites[0]["explanation"]


def test_a_deopt_is_shown_with_its_source_line(tour):
    assert "subject.x + 1" in tour.output("deopts")


def test_lines_show_the_source_of_an_inlined_function(tour):
    assert "sum = (sum * 31 + i) % 1009" in tour.output("report", "--lines", "leaf")
