"""What V8 does in its own way on each processor."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from truestack.model.code import Slot

# A slow path of TurboFan's goes back to the main one within so many bytes.
LONGEST_DETOUR = 128


class Call(NamedTuple):
    # As an offset that may lie outside the code. None if it is in a register or in memory.
    target: int | None
    is_through_memory: bool = False


class Conventions(NamedTuple):
    """Offsets count from the first instruction of the `code` that a function is given."""

    # kRootRegister, and kRootRegisterBias: how far into its isolate it points.
    root_register: int
    root_bias: int
    # kInterpreterBytecodeArrayRegister and kInterpreterBytecodeOffsetRegister.
    bytecode_registers: tuple[int, int]
    # kCodeAlignment: the first instruction of code in the heap is at a multiple of this.
    code_alignment: int
    # Where a compiled regular expression has its last argument, which is the expression.
    regexp_argument: Slot
    # Where a builtin has it as it calls the matcher's C function or the runtime's functions.
    regexp_passed: tuple[Slot, ...]
    # From taking down the frame to the return.
    epilogue: re.Pattern[bytes]
    # (code, offset): the call that returns there.
    call_before: Callable[[bytes, int], Call | None]
    # (code, offset): the end and the target of each jump before it, at least of those that pass it.
    jumps_past: Callable[[bytes, int], Iterable[tuple[int, int]]]
    # (code, offset, row's start): the jump that led to this offset, if it lies in a slow path that
    # only seems to continue that row of TurboFan's table; else the offset. Such a path is known by
    # going back to the instruction after the jump.
    detour_origin: Callable[[bytes, int, int], int]
