"""A perf.data of `perf record --off-cpu`, laid out as perf's util/bpf_off_cpu.c writes it."""

import os
import struct
from typing import NamedTuple

PID, WORKER = 4_100_000, 4_100_001
START_NS, EXIT_NS = 5 * 10**9, 9 * 10**9

_IP, _TID, _TIME, _CALLCHAIN, _PERIOD, _RAW, _IDENTIFIER = 1, 2, 4, 32, 256, 1024, 65536
_COMMON = _IDENTIFIER | _IP | _TID | _TIME | _PERIOD
_FREQ, _SAMPLE_ID_ALL = 1 << 10, 1 << 18
_CONTEXT_USER = 2**64 - 512
_TIME_OF_SUMS = 0xFFFFFFFF << 32
_KERNEL, _USER, _BY_EXEC = 1, 2, 1 << 13
_CLOCK_ID, _WAIT_ID = 11, 12


class Wait(NamedTuple):
    length_ns: int
    # Innermost first.
    addresses: list[int]
    tid: int = PID
    # Only a wait above the threshold has one, and only in the raw layout.
    end_ns: int | None = None
    swaps_ids: bool = False


def _words(*words):
    return struct.pack(f"<{len(words)}Q", *words)


def _record(kind, body, misc=_USER):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def _padded(text, size=8):
    return os.fsencode(text) + bytes(size - len(os.fsencode(text)) % size)


def _event(kind, body, time, misc=_USER):
    return _record(kind, body + _words(PID << 32 | PID, time, _CLOCK_ID), misc)


def named(name, time, tid=PID):
    misc = _USER | _BY_EXEC * (tid == PID)
    return _event(3, struct.pack("<II", PID, tid) + _padded(name), time, misc)


def mapping(path, start, size, time=START_NS + 1):
    fields = struct.pack("<IIQQQ24xII", PID, PID, start, size, 0, 5, 2)
    return _event(10, fields + _padded(path), time)


def _task(kind, tid, time):
    return _event(kind, struct.pack("<IIIIQ", PID, PID, tid, PID, time), time)


def _wait(wait, number, is_raw):
    ids = PID << 32 | wait.tid if wait.swaps_ids else wait.tid << 32 | PID
    chain = (len(wait.addresses) + 1, _CONTEXT_USER, *wait.addresses)
    time = wait.end_ns or _TIME_OF_SUMS + number
    if not is_raw:
        return _record(
            9, _words(_WAIT_ID, [*wait.addresses, 0][0], ids, time, wait.length_ns, *chain)
        )
    raw = _words(ids, wait.length_ns, *chain, 0) + bytes(4)
    # The sample itself is of the thread that the scheduler left, in the kernel.
    head = _words(_WAIT_ID, 2**64 - 0x7E000000, 77 << 32 | 77, time, 1) if wait.end_ns else None
    head = head or _words(_WAIT_ID, 0, 0, time, 0)
    return _record(9, head + struct.pack("<I", len(raw)) + raw, _KERNEL if wait.end_ns else _USER)


def recording(waits, *, is_raw, others=(), running=(0x20001,)):
    """A process with two threads, which has ended, and has one sample of CPU time.

    `is_raw` chooses the layout of Linux 6.16 and later.
    """
    wait_fields = _COMMON | (_RAW if is_raw else _CALLCHAIN)
    attrs = [
        struct.pack("<IIQQQQQ48x", 1, 96, 0, 10**6, _COMMON | _CALLCHAIN, 0, _SAMPLE_ID_ALL),
        struct.pack("<IIQQQQQ48x", 1, 96, 10, 1, wait_fields, 0, _SAMPLE_ID_ALL | _FREQ),
    ]
    chain = (len(running) + 1, _CONTEXT_USER, *running)
    tick = _words(_CLOCK_ID, running[0], PID << 32 | PID, START_NS + 10**9, 10**6, *chain)
    written = [(wait.end_ns, _wait(wait, number, is_raw)) for number, wait in enumerate(waits)]
    data = b"".join(
        [
            named("app", START_NS),
            mapping("//anon", 0x20000, 4096),
            *others,
            _task(7, WORKER, START_NS + 2),
            named("worker", START_NS + 3, WORKER),
            _record(9, tick),
            *(record for end_ns, record in written if end_ns),
            _task(4, WORKER, EXIT_NS - 10**8),
            _task(4, PID, EXIT_NS),
            _record(68, b"", 0) * 3,
            *(record for end_ns, record in written if not end_ns),
        ]
    )
    events = list(zip(attrs, ("cpu-clock", "offcpu-time"), (_CLOCK_ID, _WAIT_ID), strict=True))
    described = struct.pack("<II", 2, 96) + b"".join(
        attr + struct.pack("<II", 1, 64) + _padded(name, 64) + _words(number)
        for attr, name, number in events
    )
    table = b"".join(attr + _words(104 + 8 * at, 8) for at, attr in enumerate(attrs))
    start = 120 + len(table)
    head = b"PERFILE2" + _words(104, 112, 120, len(table), start, len(data), 0, 0, 1 << 12, 0, 0, 0)
    features = _words(start + len(data) + 16, len(described)) + described
    return head + _words(_CLOCK_ID, _WAIT_ID) + table + data + features
