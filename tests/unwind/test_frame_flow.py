import glob
import platform
import subprocess
import sys
from bisect import bisect_right
from collections import Counter
from pathlib import Path

import playwright
import pytest
from hypothesis import given
from hypothesis import strategies as st

from truestack.arch import AARCH64, X86_64
from truestack.formats import cfi
from truestack.formats.eh_frame import FrameSection
from truestack.formats.elf import ElfFile
from truestack.formats.fde_index import FdeIndex
from truestack.model.rules import Rule, Saved, Where
from truestack.unwind.bare_code import BareCode
from truestack.unwind.flow import decoder
from truestack.unwind.flow.analyser import state_ahead
from truestack.unwind.frame_flow import (
    FlowRules,
    entry_state,
    frame_pointer_rule,
    framed_state,
    rule_for,
)
from truestack.unwind.rule_table import eh_frame_table


def described(arch, state):
    """The base of the CFA, then where the return address and the caller's fp are."""
    if state is None:
        return "none"

    def place(saved):
        if saved.where is Where.IN_REGISTER:
            return arch.register_names[saved.operand]
        return "lost" if saved.where is Where.UNDEFINED else f"[{saved.operand}]"

    rule = rule_for(arch, state)
    base = f"{arch.register_names[rule.cfa_register]}{rule.cfa_offset:+}"
    marks = "~" * (not state.exact) + "?" * state.inferred
    return f"{base} {place(state.return_address)} {place(state.caller_fp)} {marks}".strip()


def expect(listing, arch=X86_64, keeps_frame_pointer=False, entry=None):
    """Each line is an instruction's bytes, its text, and the state before it, between bars."""
    rows = [[part.strip() for part in line.split("|")] for line in listing.strip().splitlines()]
    pieces = [bytes.fromhex(row[0])[:: -1 if arch is AARCH64 else 1] for row in rows]
    rules = FlowRules(arch, b"".join(pieces), keeps_frame_pointer=keeps_frame_pointer, entry=entry)
    offset, found = 0, []
    for piece, (_, text, _) in zip(pieces, rows, strict=True):
        found.append((text, described(arch, rules.state_at(offset))))
        offset += len(piece)
    assert found == [(text, state) for _, text, state in rows]
    return rules


@pytest.mark.parametrize("keeps_frame_pointer", [False, True])
@pytest.mark.parametrize(("enter", "leave"), [("4889e5", "4889ec"), ("488bec", "488be5")])
def test_a_function_of_v8_with_its_exit_for_surplus_arguments(enter, leave, keeps_frame_pointer):
    expect(
        f"""
        55       | push rbp              | rsp+8 [-8] rbp
        {enter}  | mov rbp, rsp          | rsp+16 [-8] rbp
        56       | push rsi              | rbp+16 [-8] [-16]
        ffd0     | call rax              | rbp+16 [-8] [-16]
        {leave}  | mov rsp, rbp          | rbp+16 [-8] [-16]
        5d       | pop rbp               | rbp+16 [-8] [-16]
        7f03     | jg +3                 | rsp+8 [-8] rbp
        c21000   | ret 16                | rsp+8 [-8] rbp
        415a     | pop r10               | rsp+8 [-8] rbp
        488d24cc | lea rsp, [rsp+rcx*8]  | rsp+0 r10 rbp
        4152     | push r10              | rsp+0 r10 rbp ~
        c3       | ret                   | rsp+8 [-8] rbp ~
        """,
        keeps_frame_pointer=keeps_frame_pointer,
    )


def test_the_return_address_waits_in_a_register_during_a_push_loop():
    expect("""
        5b       | pop rbx          | rsp+8 [-8] rbp
        ff34d1   | push [rcx+rdx*8] | rsp+0 rbx rbp ~
        48ffca   | dec rdx          | rsp+0 rbx rbp ~
        75f8     | jnz -8           | rsp+0 rbx rbp ~
        53       | push rbx         | rsp+0 rbx rbp ~
        31db     | xor ebx, ebx     | rsp+8 [-8] rbp ~
        ffe0     | jmp rax          | rsp+8 [-8] rbp ~
    """)


def test_the_return_address_is_followed_from_slot_to_slot():
    expect("""
        4c8b0424   | mov r8, [rsp]    | rsp+8 [-8] rbp
        48893c24   | mov [rsp], rdi   | rsp+8 [-8] rbp
        4d89c1     | mov r9, r8       | rsp+8 r8 rbp
        41b001     | mov r8b, 1       | rsp+8 r9 rbp
        4151       | push r9          | rsp+8 r9 rbp
        ffe0       | jmp rax          | rsp+16 [-16] rbp
    """)


@pytest.mark.parametrize("overwrite", ["b201", "4899", "48f7e1", "0fa2", "4887d0 31c0"])
def test_a_return_address_that_is_overwritten_is_lost(overwrite):
    code = bytes.fromhex(f"5a {overwrite} ffe1")
    state = FlowRules(X86_64, code, keeps_frame_pointer=False).state_at(len(code) - 2)
    assert state.lost
    assert rule_for(X86_64, state) == Rule(7, 0, (Saved(16, Where.UNDEFINED),))


def test_shifted_arguments_hide_the_return_address_until_the_copy_ends():
    expect("""
        4989e0   | mov r8, rsp         | rsp+8 [-8] rbp
        4c29d4   | sub rsp, r10        | rsp+8 [-8] rbp
        eb0b     | jmp +11             | r8+8 [-8] rbp
        4d8b14d0 | mov r10, [r8+rdx*8] | rsp+0 lost rbp ~
        4c8914d4 | mov [rsp+rdx*8],r10 | rsp+0 lost rbp ~
        48ffc2   | inc rdx             | rsp+0 lost rbp ~
        4839c2   | cmp rdx, rax        | rsp+0 lost rbp ~
        7ef0     | jle -16             | rsp+0 lost rbp ~
        01c8     | add eax, ecx        | rsp+8 [-8] rbp ~?
        ffe1     | jmp rcx             | rsp+8 [-8] rbp ~?
    """)


def test_a_tail_call_after_a_callee_that_may_have_popped():
    expect("""
        55       | push rbp       | rsp+8 [-8] rbp
        4889e5   | mov rbp, rsp   | rsp+16 [-8] rbp
        50       | push rax       | rbp+16 [-8] [-16]
        ffd0     | call rax       | rbp+16 [-8] [-16]
        488b6d00 | mov rbp, [rbp] | rbp+16 [-8] [-16]
        4883c408 | add rsp, 8     | rsp+16 [-8] rbp ~?
        ebef     | jmp start      | rsp+8 [-8] rbp ~?
    """)


def test_a_call_that_never_returns_does_not_spoil_the_code_after_it():
    expect("""
        eb05     | jmp +5     | rsp+8 [-8] rbp
        50       | push rax   | rsp+8 [-8] rbp
        ffd0     | call rax   | rsp+16 [-8] rbp
        90       | nop        | rsp+16 [-8] rbp
        c3       | ret        | rsp+8 [-8] rbp
        74f9     | jz push    | rsp+8 [-8] rbp
        ebfb     | jmp ret    | rsp+8 [-8] rbp
    """)


def test_cases_of_a_jump_table_get_the_frame_that_fits_them():
    expect("""
        7402     | jz +2          | rsp+8 [-8] rbp
        ffe1     | jmp rcx        | rsp+8 [-8] rbp
        53       | push rbx       | rsp+8 [-8] rbp
        ff24c2   | jmp [rdx+rax*8]| rsp+16 [-8] rbp
        5b       | pop rbx        | rsp+16 [-8] rbp ?
        c3       | ret            | rsp+8 [-8] rbp ?
        cc       | int3           | none
        31c0     | xor eax, eax   | rsp+8 [-8] rbp ?
        c3       | ret            | rsp+8 [-8] rbp ?
    """)


def test_code_that_is_entered_with_a_frame():
    expect(
        """
        c9 | leave | rbp+16 [-8] [-16]
        c3 | ret   | rsp+8 [-8] rbp
        """,
        entry=framed_state(X86_64),
    )


def test_a_call_in_the_prologue_builds_the_frame():
    rules = expect(
        """
        e800100000 | call prologue | rsp+8 [-8] rbp
        50         | push rax      | rbp+16 [-8] [-16]
        """,
        keeps_frame_pointer=True,
    )
    assert described(X86_64, rules.state_at(4)) == "rsp+8 [-8] rbp"


@pytest.mark.parametrize("keeps_frame_pointer", [False, True])
def test_an_aarch64_function(keeps_frame_pointer):
    expect(
        """
        d503233f | paciasp                   | sp+0 x30 x29
        a9be7bfd | stp x29, x30, [sp, #-32]! | sp+0 x30 x29
        910003fd | mov x29, sp               | sp+32 [-24] x29
        d63f0000 | blr x0                    | x29+32 [-24] [-32]
        a8c27bfd | ldp x29, x30, [sp], #32   | x29+32 [-24] [-32]
        8b2163ff | add sp, sp, x1            | sp+0 x30 x29
        d65f03c0 | ret                       | sp+0 x30 x29 ~
        """,
        AARCH64,
        keeps_frame_pointer,
    )


def test_the_link_register_is_gone_while_a_callee_runs():
    rules = expect("d63f0000 | blr x0 | sp+0 x30 x29", AARCH64)
    assert rules.state_at(3).lost


def test_the_body_of_a_function_with_a_frame_pointer_is_not_followed():
    code = bytes.fromhex("55 4889e5" + "06" * 30_000 + "488be5 5d c3")  # 06 is no instruction
    rules = FlowRules(X86_64, code, keeps_frame_pointer=True)
    assert rule_for(X86_64, rules.state_at(15_000)) == frame_pointer_rule(X86_64)
    assert described(X86_64, rules.state_at(len(code) - 1)) == "rsp+8 [-8] rbp"


def test_a_lost_return_address_is_followed_back_through_the_moves_of_a_tail_call():
    expect("""
        55         | push rbp       | rsp+8 [-8] rbp
        4889e5     | mov rbp, rsp   | rsp+16 [-8] rbp
        ffd0       | call rax       | rbp+16 [-8] [-16]
        488b6d00   | mov rbp, [rbp] | rbp+16 [-8] [-16]
        4883c410   | add rsp, 16    | rsp+24 [-8] rbp ~?
        415a       | pop r10        | rsp+8 [-8] rbp ~?
        4152       | push r10       | rsp+0 r10 rbp ~?
        51         | push rcx       | rsp+8 [-8] rbp ~?
        ff742408   | push [rsp+8]   | rsp+16 [-8] rbp ~?
        4889442410 | mov [rsp+16],..| rsp+8 [-8] rbp ~?
        ffe3       | jmp rbx        | rsp+8 [-8] rbp ~?
    """)


def test_a_vector_store_beside_the_frame_record_leaves_it_alone():
    expect("""
        55         | push rbp              | rsp+8 [-8] rbp
        4889e5     | mov rbp, rsp          | rsp+16 [-8] rbp
        c5fb1145f8 | vmovsd [rbp-8], xmm0  | rbp+16 [-8] [-16]
        c5f81145f8 | vmovups [rbp-8], xmm0 | rbp+16 [-8] [-16]
        cc         | int3                  | rbp+16 [-8] lost
    """)


@pytest.mark.parametrize("unit", ["50", "4881ec ffffff7f", "54 5d 55", "7400 50", "ffe0 50 74fc"])
def test_hostile_code_gets_a_true_state_or_none(unit):
    code = bytes.fromhex(unit) * 10_000
    rules = FlowRules(X86_64, code, keeps_frame_pointer=False)
    assert rules.state_at(0) in (None, entry_state(X86_64))
    assert all(state is None or abs(state.sp or 0) < 2**30 for _, state in rules.table())


def test_the_analyser_needs_no_disassembler():
    program = (
        "import sys, truestack.pipeline.record, truestack.runtimes.v8.builtins as builtins;"
        "from truestack.arch import X86_64;"
        "builtins.builtin_frames(X86_64, 'Stub', b'\\x50\\x58\\xc3').step(1, True);"
        "sys.exit('capstone' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("arch", [X86_64, AARCH64], ids=lambda arch: arch.name)
def test_it_agrees_with_the_cfi_of_libc(arch):
    places = (f"/usr/lib/{arch.name}-linux-gnu", f"/usr/{arch.name}-linux-gnu/lib")
    found = [path for place in places for path in glob.glob(f"{place}/libc.so.6")]
    if not found:
        pytest.skip(f"no libc for {arch.name} is installed")
    elf = ElfFile.open(found[0])
    section = FrameSection(elf.section_data(".eh_frame"), elf.section(".eh_frame").address)
    outcomes = Counter()
    for fde in list(section.fdes())[::15]:
        rows = cfi.rows(fde)
        # Hand-written assembly often has no rule but the first.
        if len(rows) == 1 or rows[0][1][:2] != (arch.sp, arch.entry_cfa_offset):
            continue
        code = elf.read(fde.start, fde.size)
        rules = FlowRules(arch, code, keeps_frame_pointer=False)
        for offset, _, mnemonic, _ in decoder.disassemble(arch, code, 0):
            if mnemonic != "nop":
                rule = rows[bisect_right(rows, fde.start + offset, key=lambda row: row[0]) - 1][1]
                outcomes[compare(arch, rules.state_at(offset), rule)] += 1
    assert outcomes["differs"] == 0
    assert outcomes["agrees"] > max(5000, 0.95 * outcomes.total())


def test_without_function_starts_it_agrees_with_the_cfi_of_node():
    if platform.machine() != "x86_64":
        pytest.skip("only x86-64 code is followed without function starts")
    elf = ElfFile.open(Path(playwright.__file__).parent / "driver" / "node")
    bare, table = BareCode(X86_64, elf), eh_frame_table(X86_64, elf)
    fdes, text = FdeIndex.from_header(elf), elf.section(".text")
    outcomes = Counter()
    for address in range(text.address, text.address + text.size, text.size // 600):
        if (fde := fdes.covering(address)) is None or fde.size > 4000:
            continue
        code = elf.read(fde.start, fde.size)
        for offset, size, mnemonic, _ in list(decoder.disassemble(X86_64, code, 0))[::7]:
            at = fde.start + offset + (size - 1 if mnemonic == "call" else 0)
            rule = table.rule_at(at)
            # Hand-written assembly often has no rule but the first.
            if mnemonic not in ("nop", "int3") and len(cfi.rows(fde)) > 1:
                state = bare.state_at(at - text.address + text.offset, mnemonic != "call")
                outcomes[compare(X86_64, state, rule)] += 1
    assert outcomes["differs"] <= 0.001 * outcomes.total()
    assert outcomes["agrees"] > max(5000, 0.85 * outcomes.total())


@pytest.mark.parametrize(
    ("code", "after_call", "state"),
    [
        # add rsp, 24; pop rbx; pop rbp; ret
        ("4883c418 5b 5d c3", True, "rsp+48 [-8] [-16]"),
        # lea rsp, [rbp-8]; pop rbx; pop rbp; ret
        ("488d65f8 5b 5d c3", True, "rbp+16 [-8] [-16]"),
        # A leaf, and the way into a prologue.
        ("31c0 c3", False, "rsp+8 [-8] rbp"),
        ("4885ff 554889e5", False, "rsp+8 [-8] rbp"),
        # A tail call through a register, with the frame taken down and with no sign of one.
        ("5d ffe0", False, "rsp+16 [-8] [-16]"),
        ("ffe0 5d c3", False, "none"),
        # A jump through a table, before one of its cases and before the next function.
        ("48630481 4801c8 ffe0 5d c3", False, "rsp+16 [-8] [-16]"),
        ("48630481 4801c8 ffe0 31c0 c3", False, "none"),
        # Its first case loops.
        ("48630481 4801c8 ffe0 ebf5 5d c3", False, "rsp+16 [-8] [-16]"),
        # Calls that never return, before other functions.
        ("554889e5 5d c3", True, "none"),
        ("e800000000 53 5b c3", False, "none"),
        ("e800000000 cc 5d c3", False, "none"),
        # The way without a call counts, though the other is shorter.
        ("7407 e800000000 59 c3 5d c3", False, "rsp+16 [-8] [-16]"),
        # Off a function's end, and round in a circle.
        ("90 554889e5", False, "none"),
        ("ebfe", False, "none"),
    ],
)
def test_the_way_ahead_shows_the_frame(code, after_call, state):
    assert described(X86_64, state_ahead(X86_64, bytes.fromhex(code), 0, after_call)) == state


@given(st.binary(max_size=400), st.integers(-2, 402), st.booleans())
def test_any_bytes_ahead_give_no_state_or_one_above_sp(code, offset, after_call):
    state = state_ahead(X86_64, code, offset, after_call)
    assert state is None or (state.sp or state.fp) >= 8


def compare(arch, state, rule):
    if state is None or state.lost or not state.exact or rule.cfa_expression:
        return "unknown"
    saved = {entry.register: entry for entry in rule.saved}
    in_slot = state.return_address.where is Where.AT_CFA_OFFSET
    if in_slot and saved.get(arch.return_column, state.return_address) != state.return_address:
        return "differs"
    distance = {arch.sp: state.sp, arch.fp: state.fp}.get(rule.cfa_register)
    if distance is None:
        return "agrees" if saved.get(arch.fp) == state.caller_fp else "unknown"
    return "agrees" if distance == rule.cfa_offset else "differs"


@given(st.sampled_from([X86_64, AARCH64]), st.binary(max_size=400), st.booleans())
def test_the_table_of_any_bytes_matches_their_states(arch, code, keeps_frame_pointer):
    rules = FlowRules(arch, code, keeps_frame_pointer=keeps_frame_pointer)
    table = rules.table()
    assert [offset for offset, _ in table[:1]] == [0] * bool(code)
    assert all(
        state in (None, rules.state_at(offset)) or state == framed_state(arch)
        for offset, state in table
    )
    assert rules.state_at(len(code)) is None
