"""A perf.data with samples at chosen times and addresses, which needs no permission to sample."""

import os
import struct

from tests.support.dumps import PID
from truestack.formats import zstd

_IP_TID_TIME = 7
_SAMPLE_ID_ALL, _USE_CLOCKID = 1 << 18, 1 << 25
_MONOTONIC = 1


def _record(kind, body):
    return struct.pack("<IHH", kind, 2, 8 + len(body)) + body


def mapping(path, start, size, file_offset=0, time=1):
    name = os.fsencode(path)
    fields = struct.pack("<IIQQQ24xII", PID, PID, start, size, file_offset, 5, 2)
    trailer = struct.pack("<IIQ", PID, PID, time)
    return _record(10, fields + name + bytes(8 - len(name) % 8) + trailer)


def write(path, dump, samples, *, others=(), monotonic=True):
    """`samples` are pairs of a time and an address, in a process that has mapped `dump`."""
    flags = _SAMPLE_ID_ALL | _USE_CLOCKID * monotonic
    attr = struct.pack("<IIQQQQQ44xI", 1, 96, 0, 10**6, _IP_TID_TIME, 0, flags, _MONOTONIC)
    records = [mapping(dump, 0x10000, 4096), *others]
    records += [_record(9, struct.pack("<QIIQ", ip, PID, PID, time)) for time, ip in samples]
    data, entry = b"".join(records), attr + bytes(16)
    sections = (104, len(entry), 104 + len(entry), len(data), 0, 0)
    path.write_bytes(
        struct.pack("<8s8Q32x", b"PERFILE2", 104, len(entry), *sections) + entry + data
    )


def as_pipes(path):
    """What `write` wrote, in pipe mode: plain, and compressed."""
    data = path.read_bytes()
    head = struct.pack("<8sQ", b"PERFILE2", 16) + _record(64, data[104:200])
    records = data[216:] + _record(68, b"")
    return [head + records, head + _record(81, zstd.compress(records))]
