"""The builder must give the tables that the GNU assembler makes from the same facts."""

import subprocess

import pytest

from tests.support import machine
from tests.support.readelf_frames import our_table, readelf_fdes, table
from truestack.emit import Cfi, Code, EmitError
from truestack.formats.eh_frame import FrameSection

X86_STEPS = [
    (1, lambda c: c.push("rbp"), "def_cfa_offset 16; offset rbp, -16"),
    (4, lambda c: c.set_frame(), "def_cfa_register rbp"),
    (5, lambda c: c.push("rbx"), "offset rbx, -24"),
    (9, lambda c: c.adjust_stack(4000).save("r12", 8), "offset r12, -4016"),
    (10, lambda c: c.push("rbx").pop("rbx").push("rax").pop("rcx"), ""),
    (100, lambda c: c.remember_state().restore("r12"), "remember_state; restore r12"),
    (400, lambda c: c.leave_frame(8), "def_cfa rsp, 24"),
    (70000, lambda c: c.pop("rbx"), "def_cfa_offset 16; restore rbx"),
    (70001, lambda c: c.pop("rbp").ret(), "def_cfa_offset 8; restore rbp"),
    (70002, lambda c: c.restore_state(), "restore_state"),
    (70004, lambda c: c.save_in("r13", "r10"), "register r13, r10"),
    (70006, lambda c: c.save("r14", 4032), "offset r14, 8"),
]
AARCH64_STEPS = [
    (4, lambda c: c.push("fp", "lr"), "def_cfa_offset 16; offset x29, -16; offset x30, -8"),
    (8, lambda c: c.adjust_stack(32), "def_cfa_offset 48"),
    (12, lambda c: c.set_frame("x29", 32), "def_cfa x29, 16"),
    (16, lambda c: c.save("d8", 0).save("x19", 8), "offset d8, -48; offset x19, -40"),
    (400, lambda c: c.restore("d8").restore("x19"), "restore d8; restore x19"),
    (4000, lambda c: c.adjust_stack(-32), ""),
    (4004, lambda c: c.pop("x29", "x30").ret(), "def_cfa sp, 0; restore x29; restore x30"),
]


@pytest.mark.parametrize(("name", "steps"), [("x86_64", X86_STEPS), ("aarch64", AARCH64_STEPS)])
def test_rules_equal_the_assemblers(tmp_path, name, steps):
    cfi, source = Cfi(name), ["f: .cfi_startproc"]
    for offset, step, directives in steps:
        step(cfi.at(offset))
        source += [f".org {offset}", *(f".cfi_{each}" for each in directives.split("; ") if each)]
    size = steps[-1][0] + 4
    text = "\n".join([*source, f".org {size}", ".cfi_endproc", ""])
    command = [machine.program(f"{name}-linux-gnu-as"), "-o", tmp_path / "f.o"]
    subprocess.run(command, input=text, text=True, check=True)
    ((_, start, end, rows),) = readelf_fdes(tmp_path / "f.o")

    data = Code("f", bytes(size), cfi).unwinding_data()
    (fde,) = FrameSection(data, size + -size % 8).fdes()
    assert (fde.start, fde.size) == (start, end)
    assert our_table(fde) == table(rows, fde.cie.return_column)


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda c: c.pop("rax"), "more is taken off the stack"),
        (lambda c: c.push("rbx").push("rbp").pop("rbx"), "slot of rbp is released"),
        (lambda c: c.push("rbx").adjust_stack(-8), "slot of rbx is released"),
        (lambda c: c.push("rbx").ret(), "at the return at offset 0, rbx is still saved"),
        (lambda c: c.adjust_stack(24).ret(), "24 bytes are still on the stack"),
        (lambda c: c.set_frame("r10").ret(), "r10 is still the frame register"),
        (lambda c: c.restore("rbx"), "was not saved"),
        (lambda c: c.push("rbx").save("rbx", -8), "saved twice"),
        (lambda c: c.push("rbx").save("r12", 0), "over the slot of rbx"),
        (lambda c: c.save("r12", 0), "over the return address"),
        (lambda c: c.save("r12", -3), "not aligned"),
        (lambda c: c.set_frame(), "before it is saved"),
        (lambda c: c.set_frame("rax", 16), "in the caller's stack"),
        (lambda c: c.set_frame("rsp"), "cannot be the frame register"),
        (lambda c: c.leave_frame(), "without set_frame"),
        (lambda c: c.restore_state(), "without remember_state"),
        (lambda c: c.at(5).at(4), "goes back from offset 5 to 4"),
        (lambda c: c.push("x19"), "no register 'x19'"),
        (lambda c: c.push("rbx", "rbp"), "cannot push or pop 2"),
        (lambda c: Cfi("aarch64").at(2), "no instruction can start at offset 2"),
        (lambda c: Cfi("riscv"), "use x86_64 or aarch64"),
        (lambda c: Code("f", bytes(4), c.at(5).push("rax").pop("rax")), "past the code's end at 4"),
        (lambda c: Code("f", bytes(4), c.remember_state()), "without restore_state"),
        (lambda c: Code("f", bytes(4), c.at(1).push("rbp")), "at the end, rbp is still saved"),
    ],
)
def test_misuse_names_its_cause(misuse, cause):
    with pytest.raises(EmitError, match=cause):
        misuse(Cfi("x86_64"))


def test_a_function_may_declare_that_it_has_no_epilogue():
    assert Code("f", bytes(4), Cfi("x86_64").at(1).push("rbp").never_returns()).has_unwinding
