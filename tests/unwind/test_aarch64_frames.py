"""Frames of Node and glibc on AArch64 whose like x86-64 does not have."""

import pytest

from tests.support import dumps
from tests.support.replays import Taken, ends, paths, replayed
from truestack.arch import AARCH64
from truestack.model.events import ANONYMOUS_MEMORY, Mapped
from truestack.model.profile import End
from truestack.runtimes.v8.code import ProcessContext, Stub, regexp_frame

LEAF, ODD, CALLER, ENTRY = 0x10000, 0x11000, 0x12000, 0x13000
SP = 0x7F00_0000
NOPS = bytes.fromhex("1f2003d5") * 16
# The caller counts from sp, as GCC's code does, so it is found only if sp comes out exact.
CFI = {LEAF: "", CALLER: "0e10 9e01", ENTRY: "071e"}
CALLER_FRAME = [0, ENTRY + 8]


def with_cfi(name, address, cfi, return_column):
    cie = dumps.AARCH64_CIE.replace(b"\x1e", bytes([return_column]))
    tables = dumps.tables(len(NOPS), bytes.fromhex(cfi), cie=cie)
    return dumps.unwinding(*tables, time=1) + dumps.load(name, address, NOPS, address, time=1)


def walk(folder, odd_cfi, stack, odd_column=30, **registers):
    names = {LEAF: "leaf", ODD: "odd", CALLER: "caller", ENTRY: "entry"}
    loads = [
        with_cfi(names[at], at, cfi, odd_column if at == ODD else 30)
        for at, cfi in {**CFI, ODD: odd_cfi}.items()
    ]
    dump = folder / "jit-7.dump"
    dump.write_bytes(dumps.header(machine=AARCH64.elf_machine) + b"".join(loads))
    events = [
        Mapped(0, 7, LEAF, 0x4000, 0, ANONYMOUS_MEMORY),
        Mapped(0, 7, 1 << 20, 1, 0, str(dump)),
    ]
    sample = Taken(10, {"pc": LEAF, "sp": SP, "x30": ODD + 8, **registers}, stack)
    return replayed(events, [sample], folder, AARCH64)


@pytest.mark.parametrize(
    ("cfi", "stack"),
    [
        pytest.param("9e00", [CALLER + 8, ENTRY + 8], id="DirectCEntry, in its caller's frame"),
        pytest.param(
            "0e20 111e7f", [0, 0, 0, 0, 0, CALLER + 8, *CALLER_FRAME], id="_dl_runtime_resolve"
        ),
    ],
)
def test_a_link_that_is_kept_above_the_cfa(tmp_path, cfi, stack):
    profile = walk(tmp_path, cfi, stack)
    assert (paths(profile), ends(profile)) == (["entry caller odd leaf"], [End.ROOT])


def test_a_return_column_of_its_own_as_in_rawmemchr(tmp_path):
    profile = walk(tmp_path, "", CALLER_FRAME, odd_column=15, x15=CALLER + 8)
    assert (paths(profile), ends(profile)) == (["entry caller odd leaf"], [End.ROOT])


def test_a_frame_that_is_its_own_caller_ends_the_walk(tmp_path):
    profile = walk(tmp_path, "9e00", [ODD + 8])
    assert (paths(profile), ends(profile)) == (["(truncated) odd leaf"], [End.BAD_FRAME])


def test_a_regexp_that_has_called_out_gives_its_caller_the_right_sp():
    # stp x19, x20, [sp, #-16]!; stp x29, x30, [sp, #-16]!; mov x29, sp; ...; blr x0; ...
    code = bytes.fromhex("f353bfa9 fd7bbfa9 fd030091") + NOPS + bytes.fromhex("00003fd6") + NOPS
    around = ProcessContext(AARCH64, None, lambda _: code, set())
    rule = (
        Stub(around, ODD, len(code), regexp_frame("a")).step(len(code) - len(NOPS) - 1, False).rule
    )
    assert (rule.cfa_register, rule.cfa_offset) == (AARCH64.fp, 32)
