"""Has perf_event copy a running thread once. The thread is not stopped, and notices nothing."""

import fcntl
import mmap
import os
import struct
import time
from contextlib import ExitStack

from truestack import arch
from truestack.capture import procfs
from truestack.capture.now.thread_copy import REGISTERS, ThreadCopy
from truestack.capture.perf_event import open_event
from truestack.formats.perf_records import AttrFlag, EventAttr, RecordType, SampleField

_ATTR = EventAttr(
    sample_period=100_000,
    sample_type=SampleField.TIME | SampleField.REGS_USER | SampleField.STACK_USER,
    flags=AttrFlag.DISABLED | AttrFlag.EXCLUDE_HV | AttrFlag.USE_CLOCKID,
    sample_regs_user=sum(1 << bit for bit in arch.host().perf_registers),
    sample_stack_user=63 * 1024,
    clockid=time.CLOCK_MONOTONIC,
)
_RING_BYTES = 64 * 1024
# From include/uapi/linux/perf_event.h.
_REFRESH, _HEAD_OFFSET, _ABI_64 = 0x2402, 1024, 2
# The record's type, its time, the ABI, the registers and the room for the stack.
_RECORD = struct.Struct(f"I4xqQ{len(REGISTERS)}QQ")
_WORD = struct.Struct("Q")


class OneSample:
    def __init__(self, tid: int) -> None:
        """Raises OSError where perf_event is refused."""
        with ExitStack() as opened:
            try:
                fd = open_event(_ATTR, tid, -1)
            except PermissionError:
                fd = open_event(
                    _ATTR._replace(flags=_ATTR.flags | AttrFlag.EXCLUDE_KERNEL), tid, -1
                )
            opened.callback(os.close, fd)
            self._ring = opened.enter_context(mmap.mmap(fd, mmap.PAGESIZE + _RING_BYTES))
            fcntl.ioctl(fd, _REFRESH, 1)
            self.close = opened.pop_all().close

    def take(self) -> ThreadCopy | None:
        """None until the thread has run. The copy holds at most 63 KiB of the stack."""
        ring = self._ring
        if _WORD.unpack_from(ring, _HEAD_OFFSET)[0] < _RECORD.size:
            return None
        kind, when, abi, *values, room = _RECORD.unpack_from(ring, mmap.PAGESIZE)
        if kind != RecordType.SAMPLE or abi != _ABI_64:
            return None
        start = mmap.PAGESIZE + _RECORD.size
        size = _WORD.unpack_from(ring, start + room)[0] if room else 0
        # The kernel's times are those outside any time namespace.
        when += procfs.monotonic_offset("self") or 0
        registers = dict(zip(REGISTERS, values, strict=True))
        return ThreadCopy(when, registers, ring[start : start + size], is_running=True)
