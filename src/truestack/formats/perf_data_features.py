"""What a perf.data says about itself in its feature sections. All of it is optional."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

from truestack.formats.perf_records import CPU_MODE, GUEST_MODES, RECORD_HEADER, EventAttr

_BUILD_ID_HAS_SIZE = 1 << 15
_GENERIC_EVENTS = {
    0: "cycles instructions cache-references cache-misses branches branch-misses bus-cycles"
    " stalled-cycles-frontend stalled-cycles-backend ref-cycles",
    1: "cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults major-faults"
    " alignment-faults emulation-faults dummy bpf-output cgroup-switches",
}


class Feature(IntEnum):
    BUILD_ID = 2
    HOSTNAME = 3
    RELEASE = 4
    ARCH = 6
    CMDLINE = 11
    EVENT_DESC = 12
    AUXTRACE = 18
    DIR_FORMAT = 24
    COMPRESSED = 27
    CLOCK_DATA = 29


class WallClock(NamedTuple):
    """One moment on two clocks."""

    since_epoch_ns: int
    sample_time_ns: int


def string(section: bytes) -> str | None:
    return next(_strings(section, 0), None)


def string_list(section: bytes) -> list[str]:
    return list(_strings(section, 4))[: int.from_bytes(section[:4], "little")]


def wall_clock(section: bytes) -> WallClock | None:
    return WallClock(*struct.unpack_from("<8xQQ", section)) if len(section) >= 24 else None


def build_ids(records: bytes) -> Iterator[tuple[str, bytes]]:
    """Paths with their ids. Before perf 5.10, an id was padded with zeros to 20 bytes."""
    offset = 0
    with suppress(struct.error):
        while offset < len(records):
            _, misc, size = RECORD_HEADER.unpack_from(records, offset)
            record = records[offset : offset + size]
            padded, length = struct.unpack_from("<12x20sB3x", record)
            if misc & CPU_MODE not in GUEST_MODES:
                path = os.fsdecode(record[36:].partition(b"\0")[0])
                yield path, padded[:length] if misc & _BUILD_ID_HAS_SIZE else padded
            offset += size


def event_names(section: bytes) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The name and the ids of each event."""
    offset = 8
    with suppress(struct.error):
        count, attr_size = struct.unpack_from("<II", section)
        for _ in range(count):
            id_count, name_size = struct.unpack_from("<II", section, offset + attr_size)
            offset += attr_size + 8
            ids = struct.unpack_from(f"<{id_count}Q", section, offset + name_size)
            yield text(section[offset : offset + name_size]), ids
            offset += name_size + 8 * id_count


def generic_name(attr: EventAttr) -> str:
    names = _GENERIC_EVENTS.get(attr.type, "").split()
    # Where the cores are of several kinds, a hardware event has its PMU's number in the high half.
    number = attr.config % 2**32 if attr.type == 0 else attr.config
    return names[number] if number < len(names) else f"{attr.type}:{attr.config:#x}"


def text(padded: bytes) -> str:
    return padded.partition(b"\0")[0].decode(errors="replace")


def _strings(section: bytes, offset: int) -> Iterator[str]:
    while size := int.from_bytes(section[offset : offset + 4], "little"):
        yield text(section[offset + 4 : offset + 4 + size])
        offset += 4 + size
