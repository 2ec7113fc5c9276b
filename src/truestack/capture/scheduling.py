"""Gets a thread that does little, but must do it at once, ahead of busy ones."""

import ctypes
import os
import struct

from truestack import arch

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
# size, policy, flags, nice, priority, time slice, deadline, period
_SCHED_ATTR = struct.Struct("IIQiIQQQ")
_SLICE_NS = 300_000
URGENT_NICE = -10


def wake_promptly() -> None:
    """Asks for a short time slice, which since Linux 6.12 anyone may, and a priority if allowed."""
    if os.sched_getscheduler(0) != os.SCHED_OTHER:
        return
    call = ctypes.c_long(_SCHED_SETATTR[arch.host().name])
    usual = os.getpriority(os.PRIO_PROCESS, 0)
    for nice in (min(usual, URGENT_NICE), usual):
        attr = _SCHED_ATTR.pack(_SCHED_ATTR.size, os.SCHED_OTHER, 0, nice, 0, _SLICE_NS, 0, 0)
        if ctypes.CDLL(None).syscall(call, 0, attr, 0) == 0:
            return
