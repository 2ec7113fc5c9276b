"""What injection needs to know about a recording: its mappings, processes and addresses."""

import mmap
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.formats.perf_data import PerfData
from truestack.formats.perf_data_stream import KERNEL_RECORDS
from truestack.formats.perf_records import RECORD_HEADER, RecordDecoder, RecordType, SampleField
from truestack.formats.perf_scan import record_offsets
from truestack.model.events import END_OF_TIME, Forked, Mapped

# PERF_RECORD_TIME_CONV, in Linux's tools/lib/perf/include/perf/event.h.
_TIME_CONVERSION = 79
# From include/uapi/linux/perf_event.h: a sample's fields before its time, `prot` in
# PERF_RECORD_MMAP2, and PERF_RECORD_MISC_MMAP_DATA.
_BEFORE_TIME = SampleField.IDENTIFIER | SampleField.IP | SampleField.TID
_MMAP2_ACCESS = struct.Struct("<64xI")
_DATA_MAPPING = 1 << 13
# Memory that a JIT can have written its code to.
_WITHOUT_FILE = re.compile(
    r"//anon|/dev/zero|/memfd:|/anon_hugepage|/SYSV|\[(heap|anon)|.*deleted\)$"
)


class Mapping(NamedTuple):
    """Any mapping, executable or not, with the place of its record."""

    event: Mapped
    # PROT_* bits. A range with none is only reserved.
    access: int
    piece: int
    offset: int
    length: int

    @property
    def is_executable(self) -> bool:
        return bool(self.access & mmap.PROT_EXEC)

    @property
    def span(self) -> tuple[int, int]:
        return self.event.start, self.event.start + self.event.size

    @property
    def has_no_file(self) -> bool:
        return bool(_WITHOUT_FILE.match(self.event.path))


class CycleConversion(NamedTuple):
    shift: int
    multiplier: int
    zero: int

    def time(self, cycles: int) -> int:
        return (self.zero + (cycles * self.multiplier >> self.shift)) % 2**64


class Recording:
    """One pass over a perf.data, which it never changes. Samples are not kept."""

    def __init__(self, data: PerfData) -> None:
        self.data = data
        # Both in order of time.
        self.mappings: list[Mapping] = []
        self.mappings_of: dict[int, list[Mapping]] = defaultdict(list)
        self.pids: set[int] = set()
        self.cycle_conversion: CycleConversion | None = None
        # For each piece of the data, the latest time in it.
        self.newest: list[int] = []
        self.first_time, self.last_time = END_OF_TIME, 0
        self._children: dict[int, list[int]] = defaultdict(list)
        self._decoder = RecordDecoder([(event.attr, event.ids) for event in data.events])
        self.has_times = all(event.attr.sample_type & SampleField.TIME for event in data.events)
        for kind, piece in data.pieces():
            self.newest.append(self._survey(piece) if kind == KERNEL_RECORDS else 0)
            if kind == _TIME_CONVERSION and len(piece) >= 32:
                self.cycle_conversion = CycleConversion(*struct.unpack_from("<8xQQQ", piece))
        # The file has one CPU's records after another's, and a process moves between CPUs.
        self.mappings.sort(key=lambda mapping: mapping.event.time)
        for mapping in self.mappings:
            self.mappings_of[mapping.event.pid].append(mapping)

    def family(self, pids: set[int]) -> set[int]:
        """The processes and all that inherit their mappings."""
        found, pending = set(pids), list(pids)
        while pending:
            fresh = set(self._children.get(pending.pop(), ())) - found
            found |= fresh
            pending += fresh
        return found

    def words_between(
        self, low: int, high: int, mask: int
    ) -> Iterator[tuple[NDArray[np.uint64], NDArray[np.uint64]]]:
        """Every word of a sample that may be an address in the range, with the sample's time.

        That covers the pc, registers, call chains, branch stacks and stack copies alike.
        """
        time_word = 1 + (self.data.events[0].attr.sample_type & _BEFORE_TIME).bit_count()
        for kind, piece in self.data.pieces():
            if kind != KERNEL_RECORDS:
                continue
            words = np.frombuffer(piece, "<u8", len(piece) // 8)
            addresses = words & np.uint64(mask)
            places = np.flatnonzero((addresses >= low) & (addresses <= high))
            if len(places):
                starts = np.array(record_offsets(piece)[0]) // 8
                records = starts[np.searchsorted(starts, places, "right") - 1]
                in_sample = words[records] & np.uint64(0xFFFFFFFF) == RecordType.SAMPLE
                times = words.take(records[in_sample] + time_word, mode="clip")
                yield addresses[places[in_sample]], times

    def _survey(self, piece: memoryview) -> int:
        offsets, end = record_offsets(piece)
        offsets.append(end)
        kinds = np.ndarray(len(piece) - 3, "<u4", piece, strides=(1,))[offsets[:-1]]
        newest = 0
        for index in np.flatnonzero(np.isin(kinds, (RecordType.MMAP, RecordType.MMAP2))).tolist():
            start, stop = offsets[index : index + 2]
            newest = max(newest, self._note_mapping(piece[start:stop], start))
        batch = self._decoder.decode(bytes(piece))
        for event in batch.events:
            if isinstance(event, Forked) and event.pid != event.parent_pid:
                self._children[event.parent_pid].append(event.pid)
        times = batch.samples.rows["time"]
        self.pids.update(np.unique(batch.samples.rows["pid"]).tolist())
        if len(times):
            self.first_time = min(self.first_time, int(times.min()))
            self.last_time = max(self.last_time, int(times.max()))
        return max([newest, int(times.max(initial=0)), *(event.time for event in batch.events)])

    def _note_mapping(self, record: memoryview, offset: int) -> int:
        """Returns its time."""
        kind, misc, size = RECORD_HEADER.unpack_from(record)
        # The decoder leaves data mappings out, but perf lets them replace code all the same.
        head = RECORD_HEADER.pack(kind, misc & ~_DATA_MAPPING, size)
        events = self._decoder.decode(head + record[len(head) :]).events
        if not events or not isinstance(event := events[0], Mapped):
            return 0
        if kind == RecordType.MMAP2:
            (access,) = _MMAP2_ACCESS.unpack_from(record)
        else:
            access = mmap.PROT_READ if misc & _DATA_MAPPING else mmap.PROT_EXEC
        self.mappings.append(Mapping(event, access, len(self.newest), offset, size))
        return event.time
