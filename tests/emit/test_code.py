import struct
import subprocess
import sys

import pytest
from elftools.elf.elffile import ELFFile

import truestack.emit
from tests.support import machine
from tests.support.readelf_frames import our_table, readelf_fdes, table
from truestack.emit import Cfi, Code, EmitError, Function, Position, Script, adopt_eh_frame
from truestack.formats.eh_frame import FrameSection, header_table, parse_header

INSTRUCTION, METADATA = b"\xa1", b"\xb2"
OUTER, INNER = Function("outer"), Function("inner")


def framed():
    return Cfi("x86_64").at(1).push("rbp").pop("rbp")


@pytest.mark.parametrize("metadata_size", [0, 1, 24])
@pytest.mark.parametrize("size", range(1, 18))
def test_layout(size, metadata_size):
    body = INSTRUCTION * size + METADATA * metadata_size
    plain = Code("f", INSTRUCTION * size, metadata=METADATA * metadata_size)
    assert (plain.to_bytes(), plain.object_size, plain.has_unwinding) == (body, len(body), False)

    code = Code("f", INSTRUCTION * size, framed(), metadata=METADATA * metadata_size)
    whole, length_at = code.to_bytes(), -(-len(body) // 8) * 8
    assert (code.size, code.object_size, code.has_unwinding) == (size, len(whole), True)
    assert whole[:length_at] == body.ljust(length_at, b"\0")
    assert struct.unpack_from("<Q", whole, length_at) == (len(whole) - length_at - 8,)
    section = FrameSection(whole[length_at + 8 : -20], 0x5000 + length_at + 8)
    (fde,) = section.fdes()
    assert (fde.start, fde.size) == (0x5000, size)
    header = (whole[-20:], 0x5000 + len(whole) - 20)
    assert parse_header(*header).eh_frame_address == section.address
    assert list(header_table(*header)) == [(0x5000, section.address + fde.offset)]


def test_record_4_is_laid_out_for_the_instructions_alone():
    data = Code("f", INSTRUCTION * 13, framed(), metadata=METADATA * 24).unwinding_data()
    code, cie, frame = 16, 4 + struct.unpack_from("<I", data)[0], len(data) - 20
    assert struct.unpack_from("<iI", data, cie + 8) == (-(code + cie + 8), 13)
    header = (1, 0x1B, 0x03, 0x3B, -(frame + 4), 1, -(code + frame), cie - frame)
    assert struct.unpack("<4BiIii", data[frame:]) == header


def test_code_without_cfi_gets_the_dummy_header():
    assert Code("f", INSTRUCTION).unwinding_data() == b"\x01\x1b\x03\x3b" + bytes(16)


def test_relocation_sees_the_address_and_cannot_change_the_size():
    code = Code("f", bytes(8), relocate=lambda data, at: struct.pack_into("<Q", data, 0, at))
    assert code.to_bytes(0x1234) == struct.pack("<Q", 0x1234)
    with pytest.raises(EmitError, match="changed the size"):
        Code("f", bytes(8), relocate=lambda data, _: data.append(0)).to_bytes(0x1234)


@pytest.mark.parametrize(
    ("function", "positions", "cause"),
    [
        ("", [], "cannot name code"),
        ("a\0b", [], "cannot name code"),
        (Function("f", line=0), [], "count from 1"),
        (Function("f", kind="lisp"), [], "has the kind 'lisp'"),
        (Function("f", Script("a\0")), [], "with no NUL"),
        (OUTER, [(9, Position(OUTER, 1))], "past the code's end"),
        (OUTER, [(4, Position(OUTER, 1)), (2, Position(OUTER, 1))], "go back from 4 to 2"),
        (OUTER, [(0, Position(INNER, 1))], "has no inlined_at"),
        (OUTER, [(0, Position(INNER, 1, 1, Position(OUTER, -1)))], "count from 1"),
    ],
)
def test_misuse_names_its_cause(function, positions, cause):
    with pytest.raises(EmitError, match=cause):
        Code(function, bytes(8), positions=positions)


def test_code_needs_instructions():
    with pytest.raises(EmitError, match="needs instructions"):
        Code("f", b"")


COMPILED = """
extern void use(void *);
static void release(char **pointer) { use(*pointer); }
long leaf(long a) { return a + 1; }
long busy(long a, long b) { if (!a) return 0; char v[a]; use(v); use((void *)b); return a * b; }
void cleaned(void) { char *p __attribute__((cleanup(release))) = 0; use(&p); }
"""


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("x86_64", ["x86_64-linux-gnu-gcc"]),
        ("x86_64", ["x86_64-linux-gnu-gcc", "-mcmodel=large", "-fno-dwarf2-cfi-asm"]),
        ("aarch64", ["aarch64-linux-gnu-gcc", "-mbranch-protection=pac-ret+b-key"]),
    ],
)
def test_an_adopted_fde_keeps_its_rules_in_a_new_place(tmp_path, name, command):
    path = tmp_path / "f.so"
    flags = ["-O2", "-fexceptions", "-fPIC", "-shared", "-nostdlib", "-xc", "-", "-o", path]
    compiler = [machine.program(command[0]), *command[1:], *flags]
    subprocess.run(compiler, input=COMPILED, text=True, check=True)
    with open(path, "rb") as file:
        section = ELFFile(file).get_section_by_name(".eh_frame")
        adopted = adopt_eh_frame(section.data(), section["sh_addr"], name)
    assert len(adopted) >= 3
    for cfi, (offset, start, end, rows) in zip(adopted, readelf_fdes(path), strict=True):
        assert (cfi.offset, cfi.start, cfi.size) == (offset, start, end - start)
        code = Code("f", bytes(cfi.size), cfi, metadata=bytes(40))
        offset = code.unwinding_offset
        (fde,) = FrameSection(code.to_bytes()[offset:], start + offset).fdes()
        assert our_table(fde) == table(rows, fde.cie.return_column)
        with pytest.raises(EmitError, match="give the instructions alone"):
            Code("f", bytes(cfi.size + 24), cfi)


def test_an_fde_that_is_tied_to_its_address_is_refused():
    data = bytearray(Code("f", bytes(8), framed()).unwinding_data())
    (fde,) = FrameSection(bytes(data), 0x1008).fdes()
    at = fde.instructions_address - 0x1008
    data[at : at + 7] = (
        b"\x01" + struct.pack("<i", 0x1001 - (fde.instructions_address + 1)) + b"\0\0"
    )
    with pytest.raises(EmitError, match="DW_CFA_set_loc"):
        adopt_eh_frame(bytes(data), 0x1008, "x86_64")


def test_emit_needs_only_the_standard_library():
    source = f"""
import sys
sys.path.insert(0, {truestack.__path__[0] + "/.."!r})
from truestack.emit import *
print(*{{name.partition(".")[0] for name in sys.modules}} - sys.stdlib_module_names)
print(*[name for name in sys.modules if name.startswith("truestack.model.")])
"""
    output = subprocess.check_output([sys.executable, "-I", "-S", "-B", "-c", source], text=True)
    packages, model = map(str.split, output.splitlines())
    assert set(packages) == {"__main__", "truestack"}
    assert "truestack.model.profile" not in model
