"""V8's frames on both architectures, from a log and stacks that are written out by hand."""

from itertools import count

import pytest

from tests.support import dumps
from tests.support.replays import MS, Taken, batch, new_replay, replayed, stacks
from truestack.arch import AARCH64, X86_64
from truestack.model.events import ANONYMOUS_MEMORY, Mapped
from truestack.pipeline.recorded_target import RecordedTarget

RANGE = 0x100000
ENTRY, TRAMPOLINE, HANDLER, STUB, OPTIMIZED = (RANGE + 0x100 * n for n in range(1, 6))
BYTECODE, HEADER = 0x5000_0040, 63
SP = 0x7F00_0000
BODY = 40
SOURCE = r"// \ud83d\ude00\nfunction leaf(o) { return o.x; }\nfunction top(o) { return leaf(o); }"
LEAF_START, LEAF_LOAD, TOP_START, TOP_CALL = 19, 34, 51, 64

FRAMED = {
    X86_64: bytes.fromhex("55 4889e5" + "90" * 60 + "488be5 5d c3"),
    AARCH64: bytes.fromhex("fd7bbfa9 fd030091" + "1f2003d5" * 14 + "bf030091 fd7bc1a8 c0035fd6"),
}
FRAMELESS = {X86_64: bytes.fromhex("90" * 7 + "c3"), AARCH64: bytes.fromhex("1f2003d5 c0035fd6")}
REGISTERS = {X86_64: ("rip", "rsp", "rbp", "r12", "r9"), AARCH64: ("pc", "sp", "x29", "x20", "x19")}

pytestmark = pytest.mark.parametrize("arch", [X86_64, AARCH64], ids=lambda arch: arch.name)


def profile_of(folder, arch, taken, inlined="S0xa0", later="", dumped=(), padding=0):
    framed, frameless = FRAMED[arch], FRAMELESS[arch]
    optimized = framed[:BODY] + framed[BODY : BODY + 4] * (padding // 4) + framed[BODY:]
    builtins = [
        ("Builtin", "JSEntry", ENTRY, framed),
        ("Builtin", "InterpreterEntryTrampoline", TRAMPOLINE, framed),
        ("BytecodeHandler", "Add", HANDLER, frameless),
        ("Builtin", "LoadIC", STUB, frameless),
    ]
    log = ["v8-version,13,6,0,0,0", f"new,CodeRange,{RANGE:#x},0"]
    log += [f"code-creation,{t},2,1,{at:#x},{len(code)},{n}" for t, n, at, code in builtins]
    log += [
        f"code-creation,JS,9,2,{BYTECODE:#x},20,leaf /a.js:2:14,0xa0,~",
        f"script-source,3,/a.js,{SOURCE}",
        f"code-source-info,{BYTECODE:#x},3,{LEAF_START},38,C0O25C4O{LEAF_LOAD},,",
        f"code-creation,JS,12,3,{OPTIMIZED:#x},{len(optimized)},top /a.js:3:13,0xb0,*",
        f"code-source-info,{OPTIMIZED:#x},3,{TOP_START},74,C0O{TOP_START}C32O{LEAF_LOAD}I0"
        f"C48O{TOP_CALL},F0O{TOP_CALL},{inlined}",
    ]
    (folder / "isolate-0x1-7-v8.log").write_text("\n".join(log) + "\n" + later)
    # The log's clock is only estimated, so a record may seem later than its line.
    loads = [
        dumps.load(f"{t}:{n}", at, code, at, time=1001 if at == STUB else 999)
        for t, n, at, code in builtins
    ]
    loads += dumped
    loads.append(dumps.load("JS:*top /a.js:3:13", OPTIMIZED, optimized, 9, time=3000))
    (folder / "jit-7.dump").write_bytes(dumps.header(machine=arch.elf_machine) + b"".join(loads))
    events = [
        Mapped(1, 7, 0x400000, 0x1000, 0, "/gone/node"),
        Mapped(1, 7, RANGE, 1 << 24, 0, ANONYMOUS_MEMORY),
        Mapped(1, 7, 0x20000, 0x1000, 0, str(folder / "jit-7.dump")),
    ]
    return replayed(events, taken, folder, arch)


def sample(arch, pc, frame, *, called_from=None, bytecode=0, offset=0):
    """`frame` are the words under the frame pointer, and `called_from` is for frameless code."""
    pushed = [called_from] if called_from and arch is X86_64 else []
    words = [*pushed, *frame]
    values = (pc, SP, SP + 8 * len(words), bytecode, offset)
    registers = dict(zip(REGISTERS[arch], values, strict=True)) | {"x30": called_from or 0}
    return Taken(50 * MS, registers, [*words, 0, ENTRY + BODY])


def interpreted(bytecode, offset):
    return [(HEADER + offset) << 32, bytecode - HEADER, 0, 0x11, 0x21]


def shown(profile):
    """Name, line, column and inlining of what is under JSEntry."""
    return [
        [(frame.function.name, frame.line, frame.column, frame.inlined) for frame in stack[2:]]
        for stack in stacks(profile)
    ]


def test_optimized_code_expands_and_a_frameless_stub_keeps_its_caller(tmp_path, arch):
    profile = profile_of(tmp_path, arch, [sample(arch, STUB, [1], called_from=OPTIMIZED + BODY)])
    assert shown(profile) == [
        [("top", 3, 26, False), ("leaf", 2, 29, True), ("LoadIC", None, None, False)]
    ]


def test_a_call_far_beyond_the_last_position_is_unsure(tmp_path, arch):
    near, far = OPTIMIZED + BODY, OPTIMIZED + BODY + 160
    taken = [sample(arch, STUB, [1], called_from=call) for call in (near, far)]
    profile = profile_of(tmp_path, arch, [*taken, sample(arch, far + 4, [1])], padding=160)
    doubts = [stack[2].unsure and stack[2].unsure.code for stack in stacks(profile)]
    assert doubts == [None, "v8-call-without-position", None]


def test_maglev_code_without_a_table_is_unsure(tmp_path, arch):
    start, size = OPTIMIZED + 0x100, len(FRAMED[arch])
    later = f"code-creation,JS,11,4,{start:#x},{size},top /a.js:3:13,0xb0,+\n"
    later += f"code-source-info,{start:#x},3,{TOP_START},74,,,\n"
    profile = profile_of(tmp_path, arch, [sample(arch, start + BODY, [1])], later=later)
    leaf = stacks(profile)[0][-1]
    assert (leaf.function.name, leaf.unsure.code) == ("top", "v8-hides-maglev-inlining")


def test_an_index_that_points_nowhere_is_shown_and_counted(tmp_path, arch):
    profile = profile_of(tmp_path, arch, [sample(arch, OPTIMIZED + BODY, [1])], inlined="")
    assert [name for name, *_ in shown(profile)[0]] == ["top", "(unresolved function)"]
    assert any(warning.startswith("1 ") for warning in profile.run.warnings)


def test_a_running_handlers_registers_win_over_the_stale_slot(tmp_path, arch):
    frame, caller = interpreted(BYTECODE, 0), TRAMPOLINE + BODY
    taken = [
        sample(arch, HANDLER, frame, called_from=caller, bytecode=pointer, offset=HEADER + 4)
        for pointer in (BYTECODE - HEADER, 0x1234)
    ]
    current, clobbered = shown(profile_of(tmp_path, arch, taken))
    assert current == [("leaf", 2, 29, False), ("AddHandler", None, None, False)]
    assert clobbered[0] == ("leaf", 2, 20, False)


def test_bytecode_is_found_where_it_moved_to_and_nowhere_else(tmp_path, arch):
    taken = [
        sample(arch, TRAMPOLINE + BODY, interpreted(at, 4)) for at in (0x6000_0040, 0x7000_0040)
    ]
    profile = profile_of(tmp_path, arch, taken, later=f"code-move,{BYTECODE:#x},0x60000040\n")
    moved, unknown = shown(profile)
    assert (moved, unknown[0][0]) == ([("leaf", 2, 29, False)], "(unresolved function)")


def test_builtins_keep_their_place_when_the_dump_is_read_before_their_lines(
    tmp_path, arch, monkeypatch
):
    find, looks = RecordedTarget.new_files, count()
    monkeypatch.setattr(RecordedTarget, "new_files", lambda *a: find(*a) if next(looks) else [])
    without_code = dumps.load("JS:module /a.js:1:1", STUB, FRAMELESS[arch], 8, time=2000)
    taken = [sample(arch, TRAMPOLINE + BODY, interpreted(BYTECODE, 4))]
    profile = profile_of(tmp_path, arch, taken, dumped=[without_code])
    assert shown(profile) == [[("leaf", 2, 29, False)]]


def test_lines_that_come_a_read_after_their_records_are_no_gap_in_the_log(tmp_path, arch):
    log, dump = tmp_path / "isolate-0x1-7-v8.log", tmp_path / "jit-7.dump"
    log.write_text(f"v8-version,13,6,0,0,0\ncode-creation,Builtin,2,1,{ENTRY:#x},8,JSEntry\n")
    dump.write_bytes(dumps.header(machine=arch.elf_machine))
    events = [
        Mapped(1, 7, 0x400000, 0x1000, 0, "/gone/node"),
        Mapped(1, 7, RANGE, 1 << 24, 0, ANONYMOUS_MEMORY),
        Mapped(1, 7, 0x20000, 0x1000, 0, str(dump)),
    ]
    replay, code = new_replay(tmp_path, arch), FRAMED[arch]
    with log.open("a", buffering=1) as lines, dump.open("ab", buffering=0) as records:
        for n in range(1, 9):
            start, label = OPTIMIZED + 0x100 * n, f"f{n} /a.js:{n}:1"
            records.write(dumps.load(f"JS:*{label}", start, code, n, time=n * MS))
            replay.feed(batch(events if n == 1 else [], until=n * MS, arch=arch))
            lines.write(f"code-creation,JS,12,{n}000,{start:#x},{len(code)},{label},0x{n}0,*\n")
    replay.feed(batch(taken=[sample(arch, start + BODY, [1])], arch=arch))
    assert not [each for each in replay.finish(0).run.warnings if "inspector" in each]


def test_a_deopt_in_an_inlined_function(tmp_path, arch):
    line = (
        f"code-deopt,9,64,{OPTIMIZED:#x},0,{LEAF_LOAD},deopt-eager,"
        "</a.js:2:29> inlined at </a.js:3:26>,wrong map\n"
    )
    profile = profile_of(tmp_path, arch, [sample(arch, OPTIMIZED + BODY, [1])], later=line)
    (deopt,) = profile.deopts
    assert (deopt.function.name, deopt.kind, deopt.time_ns) == ("top", "eager", 9000)
    assert [(f.function.name, f.line, f.column) for f in deopt.stack] == [
        ("leaf", 2, 29),
        ("top", 3, 26),
    ]
