"""What is taken of one thread, and how far its stack reaches."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from truestack import arch

# DWARF numbers, in the order in which perf_event gives the registers.
REGISTERS = [number for _, number in sorted(arch.host().perf_registers.items())]

# The memory that holds sp may be a whole heap, as it is for a coroutine.
_LARGEST_THREAD_STACK, _LARGEST_MAIN_STACK = 8 << 20, 256 << 20


class ThreadCopy(NamedTuple):
    time: int
    # Those that are known, by DWARF number.
    registers: Mapping[int, int]
    # From sp upwards.
    stack: bytes
    is_running: bool
    # The name of the system call that it waits in, if `calls` knows it.
    call: str | None = None
    # An interpreter's frames, as in model/described.pxd.
    described: bytes = b""


class StackBounds(NamedTuple):
    """Where the stacks of a process end."""

    # Of all its mappings, in order. Starts are of no use, since the main stack grows.
    ends: Sequence[int]
    # sp at its exec. Only arguments and variables lie above.
    first_sp: int

    def size_above(self, sp: int) -> int:
        index = bisect_right(self.ends, sp)
        if index == len(self.ends):
            return _LARGEST_THREAD_STACK
        if sp <= self.first_sp and index == bisect_right(self.ends, self.first_sp):
            return min(self.first_sp + 8 - sp, _LARGEST_MAIN_STACK)
        return min(self.ends[index] - sp, _LARGEST_THREAD_STACK)
