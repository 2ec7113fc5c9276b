"""libgcc must get past a frame that only our CFI describes."""

import ctypes
import mmap
import subprocess

import numpy as np
import pytest

from tests.support import machine
from tests.support.emitted import call, caller
from truestack.emit import Arena, EmitError, register_with_libgcc
from truestack.emit.libgcc import flush_instruction_cache

LIBC = ctypes.CDLL(None)
SAFEPOINTS = bytes(range(24))


def frames_through(address):
    """What backtrace(3) sees when the code at `address` calls it."""
    frames = (ctypes.c_void_p * 1024)()
    function = ctypes.cast(LIBC.backtrace, ctypes.c_void_p).value
    return frames[: call(address, ctypes.addressof(frames), len(frames), function)]


def outermost_frame():
    frames = (ctypes.c_void_p * 1024)()
    return frames[LIBC.backtrace(frames, len(frames)) - 1]


def test_backtrace_crosses_an_arenas_code_even_when_it_has_moved():
    code = caller(metadata=SAFEPOINTS)
    with Arena(libgcc=True) as arena:
        first = arena.place(code)
        assert frames_through(first)[-1] == outermost_frame()
        moved = arena.move(first)
        frames = frames_through(moved)
        assert (0 < frames[0] - moved < code.size, frames[-1]) == (True, outermost_frame())
        assert arena.place(caller(with_cfi=False, metadata=SAFEPOINTS)) == first
        assert len(frames_through(first)) == 1


def test_backtrace_crosses_other_code_only_while_it_is_registered():
    code = caller()
    with Arena() as arena:
        address = arena.place(code)
        assert len(frames_through(address)) == 1
        with register_with_libgcc(code, address) as registration:
            assert frames_through(address)[-1] == outermost_frame()
        registration.close()
        assert len(frames_through(address)) == 1
    with pytest.raises(EmitError, match="no CFI"):
        register_with_libgcc(caller(with_cfi=False), address)


@pytest.mark.parametrize("offset", [0, 16])
def test_backtrace_crosses_code_at_a_multiple_of_4_gib(offset):
    code = caller()
    with mmap.mmap(-1, 2**32 + 2**20, mmap.MAP_PRIVATE, mmap.PROT_READ) as space:
        start = np.frombuffer(space, np.uint8).ctypes.data
        boundary = start + -start % 2**32
        access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        assert LIBC.mprotect(ctypes.c_void_p(boundary), mmap.PAGESIZE, access) == 0
        address = boundary + offset
        ctypes.memmove(address, code.to_bytes(address), code.object_size)
        flush_instruction_cache(address, code.size)
        with register_with_libgcc(code, address):
            assert frames_through(address)[-1] == outermost_frame()


THROWING = """
static int thrower(long value, long) { throw value; }
extern "C" int catch_through(int (*jit)(long, long, int (*)(long, long))) {
    try { return jit(42, 0, thrower); } catch (long value) { return value + 1; }
}
"""


def test_an_exception_crosses_the_code(tmp_path):
    command = [machine.program("g++"), "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "t.so"]
    subprocess.run(command, input=THROWING, text=True, check=True)
    with Arena(libgcc=True) as arena:
        address = ctypes.c_void_p(arena.place(caller(metadata=SAFEPOINTS)))
        assert ctypes.CDLL(tmp_path / "t.so").catch_through(address) == 43
