"""Which bits of a return address are the address, on this machine.

AArch64 signs return addresses in the bits above the kernel's address space, which has 36 to 52.
That is the mask of NT_ARM_PAC_MASK, and it is the same for all processes, so none need be stopped.
"""

import ctypes
import mmap
import os
from functools import cache

from truestack import arch
from truestack.capture import procfs

# A kernel of 52 bits maps nothing above 48 unless it is asked to.
_HIGH_HINT = 1 << 51
_PROT_NONE, _MAP_FAILED = 0, 2**64 - 1


@cache
def address_mask() -> int:
    host = arch.host()
    if host is not arch.AARCH64 or not (stack := procfs.stack_start(os.getpid())):
        return host.address_mask
    # The first stack lies at the top of what is used by default.
    return (1 << max(stack, _address_given_for(_HIGH_HINT)).bit_length()) - 1


def _address_given_for(hint: int) -> int:
    libc, size = ctypes.CDLL(None), ctypes.c_size_t(mmap.PAGESIZE)
    libc.mmap.restype = ctypes.c_size_t
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    address: int = libc.mmap(ctypes.c_void_p(hint), size, _PROT_NONE, flags, -1, ctypes.c_long(0))
    if address == _MAP_FAILED:
        return 0
    libc.munmap(ctypes.c_void_p(address), size)
    return address
