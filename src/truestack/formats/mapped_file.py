"""A file's bytes, held without a descriptor: a recording can have thousands of binaries."""

import ctypes
import mmap
import os

Contents = bytes | mmap.mmap

# A process may have only 65,530 mappings, so files up to this size are copied.
_LARGEST_COPY = 64 << 10
# include/uapi/asm-generic/mman-common.h and mman.h
_MAP_FIXED, _MAP_NORESERVE = 0x10, 0x4000

_mmap = ctypes.CDLL(None, use_errno=True).mmap
_mmap.restype = ctypes.c_void_p
_mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)


def contents_of(descriptor: int, size: int) -> Contents:
    """They outlast the file's deletion, and must never be written to. May raise OSError."""
    if size <= _LARGEST_COPY:
        return os.pread(descriptor, size, 0)
    # Before Python 3.13, a mapping of a file keeps a copy of its descriptor. So the file is mapped
    # over anonymous memory, whose object then owns it.
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | _MAP_NORESERVE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    if _mmap(start, size, mmap.PROT_READ, mmap.MAP_SHARED | _MAP_FIXED, descriptor, 0) != start:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return memory
