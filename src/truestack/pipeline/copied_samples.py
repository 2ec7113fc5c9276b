"""Threads that were copied one by one, as samples for the walk."""

import struct
from collections.abc import Sequence

import numpy as np

from truestack import arch
from truestack.capture.now.thread_copy import ThreadCopy
from truestack.model.events import RAW_SAMPLE, Samples

_HOST = arch.host()
_PERF_REGISTERS = sorted(_HOST.perf_registers.items())


def samples_of(copies: Sequence[tuple[int, int, ThreadCopy]]) -> Samples:
    """Each has its pid and tid before it."""
    rows, data = np.zeros(len(copies), RAW_SAMPLE), bytearray()
    for row, (pid, tid, copy) in zip(rows, copies, strict=True):
        known = {bit: copy.registers[n] for bit, n in _PERF_REGISTERS if n in copy.registers}
        row["time"], row["pid"], row["tid"] = copy.time, pid, tid
        row["ip"], row["register_mask"] = copy.registers[_HOST.pc], sum(1 << bit for bit in known)
        row["registers_offset"] = len(data)
        data += struct.pack(f"{len(known)}Q", *known.values())
        row["stack_offset"], row["stack_size"] = len(data), len(copy.stack)
        data += copy.stack
        row["chain_offset"], row["chain_length"] = len(data), len(copy.described) // 8
        data += copy.described
    return Samples(rows, bytes(data))
