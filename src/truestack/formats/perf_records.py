"""The kernel's perf event records, from a live ring or a perf.data file, as model events."""

import os
import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum, IntFlag
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from truestack.errors import FormatError
from truestack.formats.perf_scan import scan
from truestack.model.events import (
    KERNEL_PART_ONLY,
    Batch,
    Exited,
    Forked,
    Mapped,
    Named,
    Samples,
    TaskEvent,
)

# The constants and layouts are those of include/uapi/linux/perf_event.h.
TYPE_SOFTWARE = 1
CPU_CLOCK, TASK_CLOCK, DUMMY, BPF_OUTPUT = 0, 1, 9, 10

RECORD_HEADER = struct.Struct("<IHH")  # type, misc, size
# What the scanner needs of an event. `weight_ns` and `period` are for samples that give none.
LAYOUT = np.dtype(
    [
        ("sample_type", "u8"),
        ("read_format", "u8"),
        ("branch_sample_type", "u8"),
        ("register_mask", "u8"),
        ("weight_ns", "u8"),
        ("period_is_time", "u8"),
        ("is_off_cpu", "u8"),
        ("period", "u8"),
    ]
)


class RecordType(IntEnum):
    MMAP = 1
    LOST = 2
    COMM = 3
    EXIT = 4
    THROTTLE = 5
    FORK = 7
    SAMPLE = 9
    MMAP2 = 10
    LOST_SAMPLES = 13


class SampleField(IntFlag):
    IP = 1 << 0
    TID = 1 << 1
    TIME = 1 << 2
    ADDR = 1 << 3
    READ = 1 << 4
    CALLCHAIN = 1 << 5
    ID = 1 << 6
    CPU = 1 << 7
    PERIOD = 1 << 8
    STREAM_ID = 1 << 9
    RAW = 1 << 10
    BRANCH_STACK = 1 << 11
    REGS_USER = 1 << 12
    STACK_USER = 1 << 13
    IDENTIFIER = 1 << 16


class AttrFlag(IntFlag):
    DISABLED = 1 << 0
    INHERIT = 1 << 1
    EXCLUDE_KERNEL = 1 << 5
    EXCLUDE_HV = 1 << 6
    MMAP = 1 << 8
    COMM = 1 << 9
    FREQ = 1 << 10
    ENABLE_ON_EXEC = 1 << 12
    TASK = 1 << 13
    WATERMARK = 1 << 14
    SAMPLE_ID_ALL = 1 << 18
    EXCLUDE_CALLCHAIN_KERNEL = 1 << 21
    EXCLUDE_CALLCHAIN_USER = 1 << 22
    MMAP2 = 1 << 23
    COMM_EXEC = 1 << 24
    USE_CLOCKID = 1 << 25
    CONTEXT_SWITCH = 1 << 26
    BUILD_ID = 1 << 34


_ATTR = struct.Struct("<I4xQQQQQI20xQQIi")
_OLDEST_ATTR_SIZE = 64

# Bits of a record's `misc`. Bit 13 has a meaning for each record type.
_MMAP_DATA = BY_EXEC = _FORK_BEFORE_RECORDING = 1 << 13
_MMAP_BUILD_ID = 1 << 14
_DROPPED_BY_FILTER = 1 << 15
CPU_MODE = 7
GUEST_MODES = (4, 5)

_BEFORE_ID = SampleField.IP | SampleField.TID | SampleField.TIME | SampleField.ADDR
_AFTER_ID = SampleField.STREAM_ID | SampleField.CPU
AFTER_TIME = SampleField.ID | _AFTER_ID | SampleField.IDENTIFIER


class EventAttr(NamedTuple):
    """The part of perf_event_attr that shapes records. With FREQ, `sample_period` is in hertz."""

    type: int = TYPE_SOFTWARE
    config: int = CPU_CLOCK
    sample_period: int = 0
    sample_type: int = 0
    read_format: int = 0
    flags: int = 0
    wakeup: int = 0
    branch_sample_type: int = 0
    sample_regs_user: int = 0
    sample_stack_user: int = 0
    clockid: int = 0

    @classmethod
    def parse(cls, data: bytes | memoryview) -> Self:
        """Reads an attr of any version. Bytes past the size that it states are ignored."""
        size = int.from_bytes(data[4:8], "little") or _OLDEST_ATTR_SIZE
        if not _OLDEST_ATTR_SIZE <= size <= len(data):
            raise FormatError("the description of a perf event is cut short or damaged")
        return cls(*_ATTR.unpack_from(bytes(data[:size]).ljust(_ATTR.size, b"\0")))

    def pack(self) -> bytes:
        packed = bytearray(_ATTR.pack(*self))
        struct.pack_into("<I", packed, 4, _ATTR.size)
        return bytes(packed)

    @property
    def is_clock(self) -> bool:
        return self.type == TYPE_SOFTWARE and self.config in (CPU_CLOCK, TASK_CLOCK)

    @property
    def omits_user_frames(self) -> bool:
        has_registers = self.sample_type & SampleField.REGS_USER
        return bool(self.flags & AttrFlag.EXCLUDE_CALLCHAIN_USER) and not has_registers

    @property
    def interval_ns(self) -> int:
        """The time that a sample stands for, or 0 where that is unknown."""
        if self.flags & AttrFlag.FREQ:
            return 10**9 // self.sample_period if self.sample_period else 0
        return self.sample_period if self.is_clock else 0


class _Trailer(NamedTuple):
    """The sample_id that ends a record: its size, and how far before the end its time is."""

    size: int = 0
    time_distance: int = 0

    @classmethod
    def of(cls, attr: EventAttr) -> Self:
        fields = attr.sample_type if attr.flags & AttrFlag.SAMPLE_ID_ALL else 0
        from_time = 8 * (fields & (SampleField.TIME | AFTER_TIME)).bit_count()
        size = from_time + 8 * (fields & SampleField.TID).bit_count()
        return cls(size, from_time if fields & SampleField.TIME else 0)


class RecordDecoder:
    """Decodes the records of some events, each given with its ids.

    A sample's `event` is its index in `attrs`. Records that contradict their own size, or that
    belong to no known event, are left out and counted in `damaged`. The events in `off_cpu`
    are waits: each weighs its length, and one that is a sum has a negative time.
    """

    def __init__(
        self, attrs: Sequence[tuple[EventAttr, Iterable[int]]], off_cpu: Sequence[int] = ()
    ) -> None:
        if not attrs:
            raise FormatError("the recording describes no perf event")
        self.damaged = 0
        self._layouts = _layouts([attr for attr, _ in attrs])
        for field, value in ("is_off_cpu", 1), ("period_is_time", 1), ("weight_ns", 0):
            self._layouts[field][list(off_cpu)] = value
        self._trailers = [_Trailer.of(attr) for attr, _ in attrs]
        self._kernel_only = [n for n, (attr, _) in enumerate(attrs) if attr.omits_user_frames]
        # perf gives the id 0 to the records that it makes up itself.
        self._event_of_id = {0: 0} | {
            id_: index for index, (_, ids) in enumerate(attrs) for id_ in ids
        }
        self._id_word, self._id_distance = _id_place([attr for attr, _ in attrs])
        self._lost_records = self._lost_samples = 0

    def decode(self, data: bytes | memoryview, complete_until: int = 0) -> Batch:
        """Takes a run of whole records. Events come in the order of their records."""
        rows, others, damaged = scan(data, self._layouts, self._event_of_id, self._id_word)
        self.damaged += damaged
        if self._kernel_only:
            rows["in_kernel"][np.isin(rows["event"], self._kernel_only)] *= KERNEL_PART_ONLY
        lost_before = self._lost
        events = []
        throttled = 0
        for offset in others:
            kind, misc, size = RECORD_HEADER.unpack_from(data, offset)
            throttled += kind == RecordType.THROTTLE
            try:
                body = bytes(data[offset + RECORD_HEADER.size : offset + size])
                event = self._read(kind, misc, body)
            except struct.error:
                self.damaged += 1
            else:
                if event is not None:
                    events.append(event)
        lost = self._lost - lost_before
        return Batch(events, Samples(rows, data), complete_until, lost, throttled)

    @property
    def _lost(self) -> int:
        # perf ends a file by stating the rings' losses again, as LOST_SAMPLES.
        return max(self._lost_records, self._lost_samples)

    def _read(self, kind: int, misc: int, body: bytes) -> TaskEvent | None:
        if misc & CPU_MODE in GUEST_MODES:
            return None
        match kind:
            case RecordType.MMAP | RecordType.MMAP2 if not misc & _MMAP_DATA:
                return _mapped(kind, misc, *self._without_trailer(body))
            case RecordType.COMM:
                body, time = self._without_trailer(body)
                pid, tid = struct.unpack_from("<ii", body)
                name = body[8:].partition(b"\0")[0].decode(errors="replace")
                return Named(time, pid, tid, name, pid == tid and bool(misc & BY_EXEC))
            case RecordType.FORK | RecordType.EXIT:
                pid, parent_pid, tid, parent_tid, time = struct.unpack_from("<iiiiq", body)
                if kind == RecordType.EXIT:
                    return Exited(time, pid, tid)
                # A process found running must not inherit what its parent has mapped by now.
                if pid == parent_pid or not misc & _FORK_BEFORE_RECORDING:
                    return Forked(time, pid, tid, parent_pid, parent_tid)
            case RecordType.LOST:
                self._lost_records += struct.unpack_from("<8xQ", body)[0]
            case RecordType.LOST_SAMPLES if not misc & _DROPPED_BY_FILTER:
                self._lost_samples += struct.unpack_from("<Q", body)[0]
        return None

    def _without_trailer(self, body: bytes) -> tuple[bytes, int]:
        """A record's own fields, and its time."""
        event = 0
        if self._id_distance:
            event = self._event_of_id.get(struct.unpack_from("<Q", body, -self._id_distance)[0], 0)
        size, time_distance = self._trailers[event]
        time = struct.unpack_from("<q", body, -time_distance)[0] if time_distance else 0
        return body[: max(len(body) - size, 0)], time


def _layouts(attrs: Sequence[EventAttr]) -> NDArray[np.void]:
    layouts = np.zeros(len(attrs), LAYOUT)
    for layout, attr in zip(layouts, attrs, strict=True):
        layout["sample_type"] = attr.sample_type
        layout["read_format"] = attr.read_format
        layout["branch_sample_type"] = attr.branch_sample_type
        layout["register_mask"] = attr.sample_regs_user
        layout["weight_ns"] = attr.interval_ns
        layout["period_is_time"] = attr.is_clock
        layout["period"] = 0 if attr.flags & AttrFlag.FREQ else attr.sample_period
    return layouts


def _id_place(attrs: Sequence[EventAttr]) -> tuple[int, int]:
    """The id's word in a sample, and its distance from the end of any other record."""
    places = set()
    for attr in attrs:
        fields = attr.sample_type
        if len(attrs) == 1 or not fields & (SampleField.IDENTIFIER | SampleField.ID):
            places.add((-1, 0))
        elif fields & SampleField.IDENTIFIER:
            places.add((0, 8))
        else:
            places.add(
                ((fields & _BEFORE_ID).bit_count(), 8 + 8 * (fields & _AFTER_ID).bit_count())
            )
    word, distance = places.pop()
    if places or (word < 0 and len({attr.sample_type for attr in attrs}) > 1):
        raise FormatError("the recording's events differ in layout and cannot be told apart")
    return word, distance if attrs[0].flags & AttrFlag.SAMPLE_ID_ALL else 0


def _mapped(kind: int, misc: int, body: bytes, time: int) -> Mapped:
    pid, start, size, file_offset = struct.unpack_from("<i4xQQQ", body)
    build_id = inode = None
    name_offset = 32 if kind == RecordType.MMAP else 64
    if kind == RecordType.MMAP2 and misc & _MMAP_BUILD_ID:
        length, padded = struct.unpack_from("<B3x20s8x", body, 32)
        build_id = padded[:length] or None
    elif kind == RecordType.MMAP2:
        inode = struct.unpack_from("<8xQ16x", body, 32)[0] or None
    path = os.fsdecode(body[name_offset:].partition(b"\0")[0])
    return Mapped(time, pid, start, size, file_offset, path, build_id, inode)
