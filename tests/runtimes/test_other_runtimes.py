"""Runtimes that tell of their code in a jitdump or a perf map, each on one known call graph."""

import os
import re
import signal
from pathlib import Path

import pytest

from tests.support import guests, machine
from tests.support.capturing import running
from tests.support.command import TRUESTACK, truestack
from tests.support.guests import CHAINS, PHP_JIT, quiet_environment
from tests.support.recording import UNRESOLVED, assert_share, line_of, record, total
from tests.support.runtimes import RATE, assert_path, is_sure, of_kind

pytestmark = pytest.mark.exhaustive

CHAIN = ("outer", "middle", "churn")
DOTNET_CHAIN = ("Chain::Main", "Chain::Outer", "Chain::Middle")
# Any other doubt takes the place of this one.
DOTNET_INLINING = "dotnet-may-hide-inlined"


def recorded(folder, *command, options=(), **variables):
    env = quiet_environment(command[0], **variables)
    recording = record(folder, *command, options=(*RATE, *options), env=env)
    guests.remove_files_of(recording)
    return recording


def require_x86_64():
    if os.uname().machine != "x86_64":
        pytest.skip("this is for x86-64")


def assert_marked(stacks, code):
    """A perf map's own doubts, which depend on when it was read, take the place of this one."""
    doubts = {stack.frame("churn")["unsure_code"] for stack in stacks}
    assert code in doubts
    assert all(doubts)


def test_bun_has_true_paths_when_it_compiles_each_function_alone(tmp_path, sampler):
    apart = {"BUN_JSC_useLLInt": "0", "BUN_JSC_maximumInliningDepth": "1"}
    command = guests.program("bun"), CHAINS / "chain.js"
    recording = recorded(tmp_path, *command, options=sampler, **apart)
    stacks = recording.through("churn")
    assert_share(stacks, lambda s: s.end == "root" and tuple(of_kind(s, "js")[-3:]) == CHAIN, 0.95)
    assert {stack.frame("churn")["tier"] for stack in stacks} <= {"baseline", "dfg", "ftl"}


def test_bun_marks_what_it_interprets_and_what_may_hide_inlined_functions(tmp_path):
    # `outer` can then never be compiled, and the others always are.
    (allowed := tmp_path / "allowed.txt").write_text("middle\nchurn\n")
    command = guests.program("bun"), CHAINS / "chain.js"
    recording = recorded(tmp_path, *command, BUN_JSC_jitAllowlist=str(allowed))

    def is_marked(stack):
        caller, middle = stack.frames[stack.names.index("middle") - 1], stack.frame("middle")
        is_alone = "churn" in stack.names or middle["tier"] == "baseline"
        return (
            stack.end == "root"
            and (caller["name"], caller["unsure_code"]) == (UNRESOLVED, "bun-interpreted")
            and (is_alone or middle["unsure_code"] == "bun-hides-inlining")
        )

    assert_share(recording.through("middle"), is_marked, 0.95)


def test_a_dump_that_buns_user_asks_for_is_read_and_kept(tmp_path):
    own = {"BUN_JSC_useJITDump": "1", "BUN_JSC_jitDumpDirectory": str(tmp_path)}
    recording = recorded(tmp_path, guests.program("bun"), CHAINS / "chain.js", **own)
    assert_share(recording.stacks, lambda stack: set(stack.names) & set(CHAIN), 0.5)
    (dump,) = tmp_path.glob("jit-*.dump")
    assert b"churn" in dump.read_bytes()


@pytest.fixture(scope="module")
def dotnet_chain(tmp_path_factory):
    return guests.compile_csharp(CHAINS / "Chain.cs", tmp_path_factory.mktemp("dotnet"))


def test_dotnet_has_true_paths_also_after_on_stack_replacement(tmp_path, dotnet_chain):
    require_x86_64()
    recording = recorded(tmp_path, *dotnet_chain)
    for loop in ("Chain::Churn", "Chain::Endless"):
        assert_path(recording, ["jit"], *DOTNET_CHAIN, loop, at_least=0.95, but_for=DOTNET_INLINING)
        assert_share(recording.through(loop), lambda s, f=loop: "OSR" in s.frame(f)["tier"], 0.5)
    assert not recording.warnings("no names")
    frames = [frame for stack in recording.stacks for frame in stack.frames if frame["tier"]]
    assert all(f["unsure"] for f in frames if re.search("Optimized|PreJIT", f["tier"]))
    # The callers run once, and so stay in the tier that inlines nothing.
    assert_share(
        recording.through("Chain::Churn"), lambda s: not s.frame("Chain::Outer")["unsure"], 0.95
    )


def test_dotnets_precompiled_methods_have_names(tmp_path, dotnet_chain):
    # Without tiers, the library's code is never compiled anew.
    recording = recorded(tmp_path, *dotnet_chain, DOTNET_TieredCompilation="0")
    # About one sample in twenty is unsure.
    assert_path(
        recording, ["jit"], *DOTNET_CHAIN, "Chain::Sort", at_least=0.8, but_for=DOTNET_INLINING
    )
    assert_share(
        recording.through("Chain::Sort"),
        lambda stack: any(frame["tier"] == "PreJIT" for frame in stack.frames),
        0.5,
    )


@pytest.mark.parametrize("has_own_folder", [False, True])
def test_dotnets_map_names_what_its_dump_lacks(tmp_path, dotnet_chain, has_own_folder):
    own = {"DOTNET_PerfMapEnabled": "1", "DOTNET_TieredCompilation": "0"}
    own |= {"DOTNET_PerfMapJitDumpPath": str(tmp_path)} if has_own_folder else {}
    recording = recorded(tmp_path, *dotnet_chain, **own)
    path = [*DOTNET_CHAIN, "Chain::Churn"]
    stacks = recording.through("Chain::Churn")

    def is_true(stack):
        return stack.end == "root" and of_kind(stack, "jit")[:4] == path

    assert_share(stacks, lambda stack: is_true(stack) or not is_sure(stack, DOTNET_INLINING), 1)
    assert_share(stacks, is_true, 0.98)
    assert bool(list(tmp_path.glob("perf-*.map"))) == has_own_folder


def test_julia_has_true_paths_and_lines(tmp_path):
    source = CHAINS / "chain.jl"
    recording = recorded(tmp_path, guests.program("julia"), "--startup-file=no", source)
    assert_path(recording, ["jit"], *CHAIN, at_least=0.95)
    calls = [line_of(source, "+= middle("), line_of(source, "churn(count) + 1")]
    assert_share(
        recording.through("churn"),
        lambda stack: (
            [stack.frame(name)["line"] for name in CHAIN[:2]] == calls
            and stack.frame("churn")["file"] == str(source)
        ),
        0.95,
    )
    loop = line_of(source, "sum = mix("), line_of(source, "@inline mix")
    assert_share(
        recording.through("mix"),
        lambda stack: (
            (stack.frame("churn")["line"], stack.frame("mix")["line"]) == loop
            and stack.frame("mix")["inlined"]
            and stack.frame("mix")["file"] == str(source)
        ),
        0.95,
    )


def test_julias_own_dump_gives_true_paths_whatever_it_holds_for_code(tmp_path):
    own = {"ENABLE_JITPROFILING": "1", "JITDUMPDIR": str(tmp_path)}
    command = guests.program("julia"), "--startup-file=no", CHAINS / "chain.jl"
    stacks = recorded(tmp_path, *command, **own).through("churn")
    assert_share(stacks, lambda s: s.end == "root" and tuple(of_kind(s, "jit")[:3]) == CHAIN, 0.95)
    # `mix` is inlined in it, which the dump does not tell.
    assert_marked(stacks, "julia-may-hide-inlined")
    (dump,) = tmp_path.glob(".debug/jit/*/*.dump")
    listing, findings = truestack("dump", dump).stdout, truestack("check", dump).stdout
    assert ("blank-code" in findings) == (" 0  0000 " in listing)


# Each prints its pid, and then stays in `churn`.
ENDLESS = {
    "bun": ([], "console.log(`${process.pid}`); (function churn(x) { for (;;) x = x * 3 % 7 })(1)"),
    "julia": ([], "println(getpid()); flush(stdout); churn() = while time() > 0 end; churn()"),
    "escript": (
        [],
        "#!\n-mode(compile).\nchurn() -> churn().\n"
        'main(_) -> io:format("~s~n", [os:getpid()]), churn().\n',
    ),
    "php": (
        [*PHP_JIT, "-dopcache.jit_debug=0x20"],
        '<?php function churn($x) { for (;;) $x = $x * 3 % 7; } echo getmypid(), "\\n"; churn(1);',
    ),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_top_keeps_up_with_a_runtime_that_has_stopped_compiling(tmp_path, name):
    """At this rate, samples that waited for the dump's next record would wait until the end."""
    machine.require_sampler("ptrace" if machine.refusal("perf") else "perf")
    program, (options, source) = guests.program(name), ENDLESS[name]
    (script := tmp_path / ("endless.js" if name == "bun" else "endless")).write_text(source)
    top = *TRUESTACK, "top", "-d", 60, "-F", 19, "--", program, *options, script
    with running(*top, env=quiet_environment(program, ERL_FLAGS="+JPperf true")) as process:
        is_end_or_name = re.compile(r" wall · |% .*churn").search
        line = next(filter(is_end_or_name, process.stderr))
        os.kill(pid := int(process.stdout.readline()), signal.SIGKILL)
        process.communicate(timeout=60)
    guests.remove_files_of_process(pid)
    assert "churn" in line


def test_yjit_has_whole_stacks_that_say_where_rubys_callers_are(tmp_path):
    source = CHAINS / "chain.rb"
    stacks = recorded(tmp_path, guests.ruby(), "--yjit-perf", source).through("churn")
    assert_share(stacks, lambda stack: stack.end == "root" and "main" in stack.names, 0.95)
    assert_marked(stacks, "ruby-callers-on-own-stack")
    assert {stack.frame("churn")["file"] for stack in stacks} == {str(source)}


@pytest.mark.parametrize("switch", ["0x10", "0x20"], ids=["map", "dump"])
def test_php_has_names_that_say_where_their_callers_are(tmp_path, switch):
    command = guests.program("php"), *PHP_JIT, f"-dopcache.jit_debug={switch}"
    stacks = recorded(tmp_path, *command, CHAINS / "chain.php").through("churn")
    assert_share(stacks, lambda stack: stack.end == "root" and "main" in stack.names, 0.95)
    assert_marked(stacks, "php-callers-on-own-stack")


def test_erlang_has_true_paths_and_lines_on_its_own_stacks(tmp_path):
    require_x86_64()
    source = CHAINS / "chain.erl"
    recording = recorded(tmp_path, guests.program("escript"), source, ERL_FLAGS="+JPperf true")
    path = ["chain:main/1", "chain:outer/1", "chain:middle/1", "chain:churn/2"]
    stacks, line = recording.through(path[-1]), line_of(source, "middle(100000)")
    assert_share(stacks, lambda s: is_sure(s) and of_kind(s, "jit")[-4:] == path, 0.95)
    assert_share(stacks, lambda stack: stack.frame(path[1])["line"] == line, 0.95)
    in_c = [stack for stack in recording.stacks if stack.end != "root"]
    assert_share(in_c, lambda stack: stack.end == "no-unwind-info", 0.8)


@pytest.mark.parametrize(
    ("name", "arguments", "says"),
    [
        ("ruby", ["--yjit", "chain.rb"], "--yjit-perf"),
        ("escript", ["chain.erl"], "+JPperf true"),
        ("php", [*PHP_JIT, "chain.php"], "opcache.jit_debug=0x10"),
        ("luajit", ["chain.lua"], "LUAJIT_USE_PERFTOOLS"),
        ("pypy3", ["chain.py"], "PyPy"),
    ],
    ids=["ruby", "erlang", "php", "luajit", "pypy"],
)
def test_the_warning_gives_the_switch_or_says_that_there_is_none(tmp_path, name, arguments, says):
    program = guests.ruby() if name == "ruby" else guests.program(name)
    recording = recorded(tmp_path, program, *arguments[:-1], CHAINS / arguments[-1])
    assert recording.warnings(says)
    nameless = recording.through("[unknown]")
    assert not total(filter(is_sure, nameless))
    if name in ("luajit", "pypy3"):
        assert_share(nameless, lambda stack: stack.end == "no-unwind-info", 0.95)


def test_doctor_tries_each_and_gives_the_switches(tmp_path):
    machine.require_sampler("ptrace" if machine.refusal("perf") else "perf")
    expected = {
        "bun": ": names;",
        "dotnet": ": names;",
        "julia": ": names and lines;",
        "ruby": "--yjit-perf",
        "escript": "+JPperf true",
        "php": "opcache.jit_debug=0x10",
        "luajit": "LUAJIT_USE_PERFTOOLS",
        "pypy3": "no switch",
    }
    for name in expected:
        (tmp_path / name).symlink_to(guests.program(name))
    # Erlang's scripts need these.
    for tool in (
        Path(guests.program("escript")).with_name("erl"),
        *map(machine.program, ("dirname", "basename", "sed")),
    ):
        (tmp_path / Path(tool).name).symlink_to(tool)
    shown = truestack("doctor", env=os.environ | guests.QUIET | {"PATH": str(tmp_path)}).stdout
    rows = {row[9:24].strip(): " ".join(row.split()) for row in re.split(r"\n(?=\S)", shown)}
    for name, says in expected.items():
        assert says in rows[name]
