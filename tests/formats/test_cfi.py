import contextlib
import itertools
import os
import random
import struct
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from tests.support import machine
from tests.support.readelf_frames import our_table, readelf_fdes, table
from truestack.errors import FormatError
from truestack.formats import cfi, cfi_lookup
from truestack.formats.eh_frame import Cie, Fde, FrameSection, header_table, parse_header
from truestack.model.rules import Rule, Saved, Where

# Set TRUESTACK_EVERY_FDE to compare all of a large binary, which takes a minute.
SAMPLE = 10**9 if os.environ.get("TRUESTACK_EVERY_FDE") else 4000
X86_CIE = Cie(0, "zR", 1, -8, 16, 0x03, bytes.fromhex("0c0708 9001"))
RETURN_ADDRESS = Saved(16, Where.AT_CFA_OFFSET, -8)

EVERY_OPERATION = """
f:  .cfi_startproc
    .cfi_personality 0x1b, f
    .cfi_lsda 0x1c, f
    nop; .cfi_def_cfa 6, 4000; .cfi_offset 3, -16; .cfi_offset 12, 24
    .skip 100; .cfi_def_cfa_register 7; .cfi_register 13, 1; .cfi_remember_state
    .skip 1000; .cfi_def_cfa_offset 16; .cfi_same_value 3; .cfi_val_offset 14, -32
    .skip 70000; .cfi_val_offset 15, 32; .cfi_undefined 12; .cfi_offset 16, -40
    nop; .cfi_restore 16; .cfi_escape 0x05, 17, 9
    nop; .cfi_escape 0x06, 17, 0x2e, 0x90, 1
    nop; .cfi_escape 0x12, 6, 0x7d
    nop; .cfi_escape 0x13, 0x7b
    nop; .cfi_escape 0x2f, 3, 2
    nop; .cfi_escape 0x0f, 2, 0x77, 8, 0x10, 3, 2, 0x77, 16, 0x16, 12, 2, 0x77, 0
    nop; .cfi_restore_state
    nop; .cfi_escape 0x1d, 1, 0, 0, 0, 0, 0, 0, 0, 0x0e, 64
    nop; nop
    .cfi_endproc
g:  .cfi_startproc
    .cfi_signal_frame
    nop
    .cfi_endproc
"""
SIGNED_RETURN = """
f:  .cfi_startproc
    .cfi_b_key_frame
    nop; .cfi_negate_ra_state
    nop; .cfi_def_cfa_offset 32; .cfi_offset 30, -24; .cfi_offset 72, -8
    nop; .cfi_restore 72; .cfi_negate_ra_state
    nop
    .cfi_endproc
"""


def section_of(path, name):
    with open(path, "rb") as file:
        section = ELFFile(file).get_section_by_name(name)
        return section.data(), section["sh_addr"]


def libc(compiler):
    command = [machine.program(compiler), "-print-file-name=libc.so.6"]
    return Path(subprocess.check_output(command, text=True).strip())


def assemble(compiler, source, folder, *flags):
    library = folder / "frames.so"
    command = [machine.program(compiler), "-shared", "-nostdlib", "-xassembler", "-", *flags]
    subprocess.run([*command, "-o", library], input=source, text=True, check=True)
    return library


def assert_agrees_with_readelf(path, name=".eh_frame"):
    section = FrameSection(*section_of(path, name), debug_frame=name == ".debug_frame")
    theirs, ours = list(readelf_fdes(path)), list(section.fdes())
    assert theirs
    assert [(f.offset, f.start, f.start + f.size) for f in ours] == [row[:3] for row in theirs]
    for offset, _, _, text in random.Random(4).sample(theirs, min(SAMPLE, len(theirs))):
        fde = section.fde_at(offset)
        assert our_table(fde) == table(text, fde.cie.return_column), hex(offset)
        assert_lookups_agree(fde)
    return ours


def assert_lookups_agree(fde):
    """At both ends of each row."""
    rows, end = cfi.rows(fde), fde.start + fde.size
    assert rows or cfi_lookup.rule_at(fde, fde.start) is None
    for (start, rule), (following, _) in itertools.pairwise([*rows, (end, None)]):
        for address in (start, min(following, end) - 1) if start < end else ():
            assert cfi_lookup.rule_at(fde, address) == rule


def test_a_lookup_agrees_with_the_whole_table_on_any_program():
    chance, sound = random.Random(1), 0
    operations = [*range(0x17), 0x1D, 0x2D, 0x2E, 0x2F, 0x41, 0x41, 0x44, 0x83, 0xC3, 0xD0, 0x3F]
    for _ in range(20_000):
        program = bytes(chance.choices(operations, k=chance.randrange(9)))
        fde = Fde(0, 0x1000, 0x100, X86_CIE, program, 0)
        try:
            cfi.rows(fde)
        except FormatError:
            with pytest.raises(FormatError):
                cfi_lookup.rule_at(fde, 0x1000)
        else:
            sound += 1
            assert_lookups_agree(fde)
    assert sound > 5000


def rows_of(instructions, cie=X86_CIE):
    return cfi.rows(Fde(0, 0x1000, 0x100, cie, bytes.fromhex(instructions), 0))


@pytest.mark.parametrize("compiler", ["gcc", "aarch64-linux-gnu-gcc"])
def test_libc_agrees_with_readelf(compiler):
    assert len(assert_agrees_with_readelf(libc(compiler))) > 1000


def test_node_agrees_with_readelf():
    assert_agrees_with_readelf(machine.node())


@pytest.mark.parametrize("name", [".eh_frame", ".debug_frame"])
@pytest.mark.parametrize("version", [1, 3, 4])
def test_every_operation_agrees_with_readelf(tmp_path, name, version):
    source = f".cfi_sections {name}\n{EVERY_OPERATION}"
    flag = f"-Wa,--gdwarf-cie-version={version}"
    library = assemble("x86_64-linux-gnu-gcc", source, tmp_path, flag)
    plain, handler = assert_agrees_with_readelf(library, name)
    assert not cfi.rows(plain)[0][1].signal_frame
    assert cfi.rows(handler)[0][1].signal_frame


def test_signed_return_addresses_agree_with_readelf(tmp_path):
    (fde,) = assert_agrees_with_readelf(assemble("aarch64-linux-gnu-gcc", SIGNED_RETURN, tmp_path))
    assert "B" in fde.cie.augmentation


def test_header_leads_to_every_fde():
    path = libc("gcc")
    section, header = (
        FrameSection(*section_of(path, ".eh_frame")),
        section_of(path, ".eh_frame_hdr"),
    )
    assert parse_header(*header).eh_frame_address == section.address
    expected = sorted((fde.start, section.address + fde.offset) for fde in section.fdes())
    assert list(header_table(*header)) == expected


def test_undefined_registers_and_expressions_are_kept():
    ((_, rule),) = rows_of("0710 0f027708 1003027710")
    assert rule.cfa_expression == b"\x77\x08"
    assert rule.saved == (Saved(3, Where.AT_EXPRESSION, b"\x77\x10"), Saved(16, Where.UNDEFINED))


def test_set_loc_and_a_last_operand_of_zero():
    assert rows_of("01 20100000 0e00") == [
        (0x1000, Rule(7, 8, (RETURN_ADDRESS,))),
        (0x1020, Rule(7, 0, (RETURN_ADDRESS,))),
    ]


def test_code_without_a_cfa_has_no_row():
    assert rows_of("44 0c0710", X86_CIE._replace(instructions=b"")) == [(0x1004, Rule(7, 16))]


@pytest.mark.parametrize(
    ("instructions", "cause"),
    [
        ("0b", "never remembered"),
        ("0c07", "middle of an instruction"),
        ("0f05", "middle of an instruction"),
        ("3f", "unknown operation"),
        ("0110000000", "backwards"),
        ("07ff7f", "does not exist"),
        ("0e" + "ff" * 20, "longer than 64 bits"),
        ("0a" * 5000, "remembers over"),
    ],
    ids=range(8),
)
def test_bad_instructions_are_refused(instructions, cause):
    with pytest.raises(FormatError, match=cause):
        rows_of(instructions)


def entry(body, long=False):
    return (
        b"\xff" * 4 + struct.pack("<Q", len(body)) if long else struct.pack("<I", len(body))
    ) + body


def eh_frame(encoding, pointers, long=False):
    cie = entry(bytes(4) + b"\1zR\0\1\x78\x10\1" + bytes([encoding]) + X86_CIE.instructions, long)
    back = struct.pack("<I", len(cie) + (12 if long else 4))
    return cie + entry(back + pointers + b"\0\x41\x0e\x10", long)


@pytest.mark.parametrize(
    ("encoding", "pointers", "start"),
    [
        (0x00, struct.pack("<QQ", 2**40, 9), 2**40),
        (0x01, b"\x80\x20\x09", 0x1000),
        (0x02, struct.pack("<HH", 0xF000, 9), 0xF000),
        (0x03, struct.pack("<II", 2**31, 9), 2**31),
        (0x04, struct.pack("<QQ", 2**63, 9), 2**63),
        # The pointer is 30 bytes into a section at 0x8000.
        (0x19, b"\x62\x09", 0x8000),
        (0x1A, struct.pack("<hh", -40, 9), 0x8000 - 10),
        (0x1B, struct.pack("<ii", -40, 9), 0x8000 - 10),
        (0x1C, struct.pack("<qq", 2**40, 9), 0x8000 + 30 + 2**40),
        (0x50, b"xx" + struct.pack("<QQ", 77, 9), 77),
    ],
    ids=lambda value: hex(value) if isinstance(value, int) else "",
)
def test_pointer_encodings(encoding, pointers, start):
    (fde,) = FrameSection(memoryview(eh_frame(encoding, pointers)), 0x8000).fdes()
    assert (fde.start, fde.size, fde.instructions) == (start, 9, b"\x41\x0e\x10")


def test_long_lengths():
    (fde,) = FrameSection(eh_frame(0x03, struct.pack("<II", 64, 9), long=True), 0).fdes()
    assert (fde.start, fde.size) == (64, 9)
    cie = entry(b"\xff" * 8 + b"\4\0\x08\0\1\x78\x10" + X86_CIE.instructions, long=True)
    data = cie + entry(struct.pack("<QQQ", 0, 64, 9), long=True)
    (fde,) = FrameSection(data, 0, debug_frame=True).fdes()
    assert cfi.rows(fde) == [(64, Rule(7, 8, (RETURN_ADDRESS,)))]


@pytest.mark.parametrize("offset", [-4, 0, 3, 1000])
def test_an_offset_without_an_fde_is_refused(offset):
    with pytest.raises(FormatError):
        FrameSection(eh_frame(0x03, bytes(8)), 0).fde_at(offset)


@given(st.lists(st.tuples(st.integers(0, 41), st.integers(0, 255)), max_size=4), st.integers(0, 42))
def test_a_damaged_section_is_read_or_refused(changes, cut):
    data = bytearray(eh_frame(0x1B, struct.pack("<ii", -40, 9)))
    for offset, value in changes:
        data[offset] = value
    for variant in (bytes(data), bytes(data[:cut])):
        with contextlib.suppress(FormatError):
            for fde in FrameSection(variant, 0x8000).fdes():
                assert variant.find(fde.instructions, fde.offset) > 0
                cfi.rows(fde)


@given(st.lists(st.integers(0, 0x16) | st.integers(0, 255), max_size=30).map(bytes))
def test_any_instructions_give_ascending_rows_or_are_refused(instructions):
    with contextlib.suppress(FormatError):
        addresses = [address for address, _ in rows_of(instructions.hex())]
        assert addresses == sorted(set(addresses))


@given(st.lists(st.sampled_from(b"\0\1\3\x09\x1b\x3b\x50\xff"), max_size=30).map(bytes))
def test_any_header_is_read_or_refused(data):
    with contextlib.suppress(FormatError):
        assert len(list(header_table(b"\1" + data, 0))) == parse_header(b"\1" + data, 0).count
