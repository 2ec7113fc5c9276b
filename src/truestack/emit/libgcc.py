"""Registers code with libgcc's unwinder, which serves C++ exceptions and backtrace(3)."""

import ctypes
import functools

from truestack.emit.code_object import Code, check_address, check_architecture
from truestack.emit.emit_error import EmitError
from truestack.emit.registration import Registration
from truestack.emit.targets import target


def register_with_libgcc(code: Code, address: int) -> Registration:
    """Only the code's instructions need be at `address`. An `Arena` calls this itself."""
    check_address(code, address)
    check_architecture(code, target().architecture.name)
    if code.program is None:
        raise EmitError(f"{code.name} has no CFI to give to libgcc")
    # Not the object's own table: its pointers have 4 bytes, and libgcc skips an FDE whose start is
    # zero in those, as at a multiple of 4 GiB.
    size = len(code.program.far_eh_frame(code.size, 0))
    copy = ctypes.create_string_buffer(size)
    distance = ctypes.addressof(copy) - address
    copy.raw = code.program.far_eh_frame(code.size, distance)
    pointer = ctypes.c_void_p(ctypes.addressof(copy))
    _library().__register_frame(pointer)
    return Registration(lambda: _library().__deregister_frame(pointer), copy)


def flush_instruction_cache(address: int, size: int) -> None:
    _library().__clear_cache(ctypes.c_void_p(address), ctypes.c_void_p(address + size))


@functools.cache
def _library() -> ctypes.PyDLL:
    # The calls are short, and keeping the GIL keeps a fork from catching libgcc's lock held.
    try:
        return ctypes.PyDLL("libgcc_s.so.1")
    except OSError as error:
        raise EmitError(f"{error}; install your system's libgcc package") from None
