"""Small machine-code functions, and ways to read back what truestack.emit wrote."""

import ctypes
import struct
from pathlib import Path

from truestack import arch
from truestack.emit import Cfi, Code
from truestack.formats.jitdump_reader import JitdumpReader
from truestack.formats.positions_file import PositionsReader

_ON_X86 = arch.host() is arch.X86_64


def constant(value, name="constant", **options):
    """Returns a number below 65,536."""
    if _ON_X86:
        return Code(name, b"\xb8" + struct.pack("<I", value) + b"\xc3", Cfi(), **options)
    return Code(name, struct.pack("<II", 0xD2800000 | value << 5, 0xD65F03C0), Cfi(), **options)


def caller(name="caller", *, with_cfi=True, **options):
    """f(a, b, function) calls function(a, b), with zero in the frame pointer."""
    cfi = Cfi()
    if _ON_X86:
        # push rbp; sub rsp, 32; xor ebp, ebp; call rdx; add rsp, 32; pop rbp; ret
        instructions = bytes.fromhex("55 4883ec20 31ed ffd2 4883c420 5d c3")
        cfi.at(1).push("rbp").at(5).adjust_stack(32).at(13).adjust_stack(-32).at(14).pop("rbp")
    else:
        # stp x29, x30, [sp, #-16]!; mov x29, #0; blr x2; ldp x29, x30, [sp], #16; ret
        instructions = struct.pack(
            "<5I", 0xA9BF7BFD, 0xD280001D, 0xD63F0040, 0xA8C17BFD, 0xD65F03C0
        )
        cfi.at(4).push("x29", "x30").at(16).pop("x29", "x30")
    return Code(name, instructions, cfi if with_cfi else None, **options)


def spinner(name="spinner", **options):
    """Counts its argument down, in a frame that only CFI describes."""
    cfi = Cfi()
    if _ON_X86:
        # push rbp; xor ebp, ebp; dec rdi; jnz back; pop rbp; ret
        instructions = bytes.fromhex("55 31ed 48ffcf 75fb 5d c3")
        cfi.at(1).push("rbp").at(9).pop("rbp")
    else:
        # stp; mov x29, #0; subs x0, x0, #1; b.ne back; ldp; ret
        words = (0xA9BF7BFD, 0xD280001D, 0xF1000400, 0x54FFFFE1, 0xA8C17BFD, 0xD65F03C0)
        instructions = struct.pack("<6I", *words)
        cfi.at(4).push("x29", "x30").at(20).pop("x29", "x30")
    return Code(name, instructions, cfi, **options)


def call(address, *arguments):
    return ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * len(arguments))(address)(*arguments)


def records(dump_path):
    return _read(JitdumpReader(), Path(dump_path))


def side_records(dump_path):
    return _read(PositionsReader(), Path(dump_path).with_suffix(".positions"))


def _read(reader, path):
    found = reader.feed(path.read_bytes()) + reader.finish()
    assert reader.damage == []
    return found
