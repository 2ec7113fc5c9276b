"""Builds jitdumps byte by byte, without truestack, so that any field can be got wrong."""

import struct
from typing import NamedTuple

PID = 7
X86_64_CIE = bytes.fromhex("14000000 00000000 01 7a5200 01 78 10 01 1b 0c0708 9001 0000")
AARCH64_CIE = bytes.fromhex("14000000 00000000 01 7a5200 04 78 1e 01 1b 0c1f00 00000000")
EMPTY_HEADER = bytes.fromhex("011b033b") + bytes(16)


class Body(NamedTuple):
    code: bytes
    cfi: bytes


def body(locals_size=16, calls=None):
    """x86-64 with junk in rbp. Counts rdi down, or calls what is `calls` bytes from its start."""
    enter = bytes.fromhex("55 4883ec") + bytes([locals_size]) + bytes.fromhex("bd 07000000")
    if calls is None:
        work = bytes.fromhex("48ffcf 75fb")
    else:
        work = b"\xe8" + struct.pack("<i", calls - len(enter) - 5)
    leave = bytes.fromhex("4883c4") + bytes([locals_size]) + bytes.fromhex("5d c3")
    cfi = bytes.fromhex("41 0e10 8602 44 0e") + bytes([16 + locals_size])
    return Body(enter + work + leave, cfi + bytes.fromhex("4e 0e10 41 0e08 c6"))


def header(pid=PID, version=1, size=40, machine=62, flags=0):
    fields = struct.pack("<4s5I2Q", b"DTiJ", version, size, machine, 0, pid, 0, flags)
    return fields.ljust(size, b"\0")


def record(kind, payload, time=1000):
    return struct.pack("<IIQ", kind, 16 + len(payload), time) + payload


def load(name, address, code, index, pid=PID, time=1000, padding=b""):
    fields = struct.pack("<II4Q", pid, pid, address, address, len(code), index)
    return record(0, fields + name.encode() + b"\0" + code + padding, time)


def move(old, new, size, index, pid=PID, time=1000):
    return record(1, struct.pack("<II5Q", pid, pid, new, old, new, size, index), time)


def lines(address, rows, file=b"source.toy", time=1000):
    """`rows` are pairs of an offset in the code and a line."""
    table = (struct.pack("<QII", address + at, line, 0) + file + b"\0" for at, line in rows)
    return record(2, struct.pack("<QQ", address, len(rows)) + b"".join(table), time)


def tables(size, cfi, *, cie=X86_64_CIE, alignment=8, absolute=None):
    """.eh_frame and .eh_frame_hdr for code of that size."""
    room = size + -size % alignment
    bounds = struct.pack("<iI", -(room + len(cie) + 8), size)
    if absolute is not None:
        cie, bounds = cie.replace(b"\x01\x1b", b"\x01\x00"), struct.pack("<QQ", absolute, size)
    fde = struct.pack("<I", len(cie) + 4) + bounds + b"\0" + cfi
    fde += bytes(-(4 + len(fde)) % 8)
    frame = cie + struct.pack("<I", len(fde)) + fde + bytes(4)
    row = (-(room + len(frame)), len(cie) - len(frame))
    return frame, EMPTY_HEADER[:4] + struct.pack("<iIii", -(len(frame) + 4), 1, *row)


def unwinding(*parts, header_size=20, mapped_size=None, time=1000):
    data = b"".join(parts)
    sizes = (len(data), header_size, len(data) if mapped_size is None else mapped_size)
    return record(4, struct.pack("<3Q", *sizes) + data, time)


def function(name, address, index, shape=None, **options):
    """A correct unwinding record and load."""
    code, cfi = shape or body()
    time = options.get("time", 1000)
    return unwinding(*tables(len(code), cfi), time=time) + load(
        name, address, code, index, **options
    )
