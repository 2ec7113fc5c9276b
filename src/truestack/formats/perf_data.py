"""Reads perf.data in file or pipe mode, as perf's perf.data-file-format.txt describes it."""

import struct
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

from truestack.errors import FormatError
from truestack.formats import perf_data_features as features
from truestack.formats.perf_data_features import Feature
from truestack.formats.perf_data_stream import KERNEL_RECORDS, Piece, RecordStream, UserRecord
from truestack.formats.perf_event_names import OFF_CPU
from truestack.formats.perf_records import (
    BPF_OUTPUT,
    TYPE_SOFTWARE,
    AttrFlag,
    EventAttr,
    RecordDecoder,
    SampleField,
)
from truestack.formats.perf_scan import record_offsets
from truestack.model.events import END_OF_TIME, Batch, Samples

MAGIC = b"PERFILE2"
OTHER_MAGICS = {
    b"2ELIFREP": "it was recorded on a big-endian machine; import the output of `perf script`",
    b"PERFFILE": "it has the format of perf before 3.4; import the output of `perf script`",
}
# Magic, own size, size of an attr, then offset and size of attrs, data and event types; features.
FILE_HEADER = struct.Struct("<8s8Q32s")
SECTION = struct.Struct("<QQ")

_PIPE_HEADER_SIZE = 16
_UPDATE_NAME = 2
_TRACEPOINT = 2
_BATCH_BYTES = 4 << 20
# perf ends a round whenever it has emptied its rings. This much without one means there are none.
_LONGEST_ROUND_BYTES = 64 << 20


class Event(NamedTuple):
    attr: EventAttr
    ids: tuple[int, ...]
    name: str
    # The perf_event_attr as it was recorded, for a writer.
    raw_attr: bytes

    @property
    def is_off_cpu(self) -> bool:
        is_from_bpf = (self.attr.type, self.attr.config) == (TYPE_SOFTWARE, BPF_OUTPUT)
        # A file that was cut has lost the names. Any other output of BPF is raw data.
        is_named = self.name.startswith(OFF_CPU)
        return is_from_bpf and (is_named or not self.attr.sample_type & SampleField.RAW)


class PerfData:
    """Opens a file, or the folder that `perf record --threads` leaves."""

    def __init__(self, path: Path) -> None:
        self.events: list[Event] = []
        # Sections by feature number, as recorded.
        self.features: dict[int, bytes] = {}
        # After `batches`, which leaves them out: the sums of `--off-cpu`, which have no times.
        self.summed_waits: list[Samples] = []
        self._fault: str | None = None
        self._names_by_id: dict[int, str] = {}
        self._names_by_config: dict[int, str] = {}
        self._damaged_records = 0
        path = path / "data" if path.is_dir() else path
        self._size = path.stat().st_size
        with path.open("rb") as file:
            head = file.read(FILE_HEADER.size)
            if head[:8] != MAGIC:
                raise FormatError(OTHER_MAGICS.get(head[:8], "it is not a perf.data"))
            self.pipe_mode = int.from_bytes(head[8:16], "little") == _PIPE_HEADER_SIZE
            try:
                if self.pipe_mode:
                    stream = RecordStream(path, _PIPE_HEADER_SIZE, self._size)
                    self._read_pipe_headers(stream)
                else:
                    stream = RecordStream(path, *self._read_file_headers(file, head))
            except struct.error:
                raise FormatError("the header of this perf.data is cut short or damaged") from None
        if not self.events:
            raise FormatError("this perf.data describes no event: perf failed before it began")
        is_split = Feature.DIR_FORMAT in self.features
        parts = sorted(path.parent.glob("data.[0-9]*")) if is_split else []
        self._streams = [stream, *(RecordStream(part, 0, part.stat().st_size) for part in parts)]
        self._name_events()
        self.build_ids = dict(features.build_ids(self._feature(Feature.BUILD_ID)))
        self.architecture = features.string(self._feature(Feature.ARCH))
        self.hostname = features.string(self._feature(Feature.HOSTNAME))
        self.release = features.string(self._feature(Feature.RELEASE))
        self.command_line = features.string_list(self._feature(Feature.CMDLINE))
        self.wall_clock = features.wall_clock(self._feature(Feature.CLOCK_DATA))

    @property
    def clock_id(self) -> int | None:
        """The samples' clock, as for clock_gettime. None is perf's own, which programs lack."""
        chosen = (e.attr.clockid for e in self.events if e.attr.flags & AttrFlag.USE_CLOCKID)
        return next(chosen, None)

    @property
    def damage(self) -> str | None:
        """After reading the records: what is wrong, worded to follow the file's name."""
        faults = [self._fault, *(stream.damage for stream in self._streams)]
        if self._damaged_records:
            faults.append(f"holds {self._damaged_records} damaged records")
        return next(filter(None, faults), None)

    def pieces(self) -> Iterator[Piece]:
        """The data section, decompressed. In pipe mode it includes the attr and feature records."""
        for stream in self._streams:
            yield from stream.unpacked()

    def records(self) -> Iterator[memoryview]:
        """As `pieces`, one record at a time."""
        for kind, data in self.pieces():
            if kind == KERNEL_RECORDS:
                offsets, end = record_offsets(data)
                yield from (data[start:stop] for start, stop in pairwise([*offsets, end]))
            else:
                yield data

    def batches(self) -> Iterator[Batch]:
        """The kernel's records, decoded. The last batch is complete until the end of time."""
        unsettled_bytes = 0
        limits: list[int] = []
        for index, batch in enumerate(self._batches_by_round()):
            unsettled_bytes = (
                0 if batch.complete_until else unsettled_bytes + len(batch.samples.data)
            )
            if not limits and unsettled_bytes > _LONGEST_ROUND_BYTES:
                limits = self._look_ahead()
            yield batch._replace(complete_until=limits[index]) if limits else batch

    def _batches_by_round(self) -> Iterator[Batch]:
        """When a round ends, nothing can follow that is older than the end of the round before."""
        off_cpu = [index for index, event in enumerate(self.events) if event.is_off_cpu]
        decoder = RecordDecoder([(event.attr, event.ids) for event in self.events], off_cpu)
        sums: list[Samples] = []
        runs: list[memoryview] = []
        size = newest = newest_before_round = complete_until = 0
        for kind, data in self.pieces():
            if kind == KERNEL_RECORDS:
                runs.append(data)
                size += len(data)
            elif kind == UserRecord.FINISHED_ROUND and len(self._streams) == 1:
                complete_until, newest_before_round = newest_before_round, newest
            if size >= _BATCH_BYTES:
                batch = _without_sums(decoder.decode(b"".join(runs), complete_until), sums)
                newest = max([newest, *_times(batch)])
                runs, size = [], 0
                yield batch
        last = _without_sums(decoder.decode(b"".join(runs), END_OF_TIME), sums)
        self._damaged_records, self.summed_waits = decoder.damaged, sums
        yield last

    def _look_ahead(self) -> list[int]:
        """For each batch, the oldest time in those after it, at the price of reading them twice."""
        oldest = [min(_times(batch), default=END_OF_TIME) for batch in self._batches_by_round()]
        return list(accumulate(reversed([*oldest[1:], END_OF_TIME]), min))[::-1]

    def _read_file_headers(self, file: BinaryIO, head: bytes) -> tuple[int, int]:
        """Returns where the records start and end."""

        unclaimed = self._size

        def read(offset: int, size: int) -> bytes:
            """Sections do not overlap, so damaged ones cannot make us read the file many times."""
            nonlocal unclaimed
            if offset + size > self._size or size > unclaimed:
                return b""
            unclaimed -= size
            file.seek(offset)
            return file.read(size)

        _, _, entry_size, *sections, feature_bits = FILE_HEADER.unpack(head)
        attrs, (start, size), event_types = sections[:2], sections[2:4], sections[4:]
        table = read(*attrs)
        if attrs[1] and not SECTION.size < entry_size <= len(table):
            raise struct.error
        for offset in range(0, len(table), entry_size or 1):
            ids_at = offset + entry_size - SECTION.size
            self._add_event(table[offset:ids_at], read(*SECTION.unpack_from(table, ids_at)))
        types = read(*event_types)
        for offset in range(0, len(types), 72):
            self._add_event_type(types[offset : offset + 72])

        if not size or start + size > self._size:
            self._fault = "is cut short" if size else "was never finalised, as when perf is killed"
            return min(start, self._size), self._size
        bits = int.from_bytes(feature_bits, "little")
        for index, feature in enumerate(bit for bit in range(256) if bits >> bit & 1):
            entry = read(start + size + index * SECTION.size, SECTION.size)
            if entry and sum(SECTION.unpack(entry)) <= self._size:
                self.features[feature] = read(*SECTION.unpack(entry))
            else:
                self._fault = "is cut short after its last record"
        return start, start + size

    def _read_pipe_headers(self, stream: RecordStream) -> None:
        build_ids = bytearray()
        for kind, record in stream.stored():
            match kind:
                case UserRecord.ATTR:
                    ids_at = 8 + (struct.unpack_from("<I", record, 12)[0] or 64)
                    self._add_event(bytes(record[8:ids_at]), bytes(record[ids_at:]))
                case UserRecord.EVENT_TYPE:
                    self._add_event_type(bytes(record[8:]))
                case UserRecord.FEATURE:
                    self.features[struct.unpack_from("<Q", record, 8)[0]] = bytes(record[16:])
                case UserRecord.BUILD_ID:
                    build_ids += record
                case UserRecord.EVENT_UPDATE:
                    subject, event_id = struct.unpack_from("<QQ", record, 8)
                    if subject == _UPDATE_NAME:
                        self._names_by_id[event_id] = features.text(bytes(record[24:]))
        if build_ids:
            self.features[Feature.BUILD_ID] = bytes(build_ids)

    def _add_event(self, attr: bytes, ids: bytes) -> None:
        numbers = struct.unpack_from(f"<{len(ids) // 8}Q", ids)
        self.events.append(Event(EventAttr.parse(attr), numbers, "", attr))

    def _add_event_type(self, entry: bytes) -> None:
        self._names_by_config[int.from_bytes(entry[:8], "little")] = features.text(entry[8:])

    def _name_events(self) -> None:
        described = list(features.event_names(self._feature(Feature.EVENT_DESC)))
        by_id = {ids[0]: name for name, ids in described if ids} | self._names_by_id
        for index, event in enumerate(self.events):
            names = [by_id[each] for each in event.ids if each in by_id]
            if len(described) == len(self.events):
                names.append(described[index][0])
            # Hardware and software events share their numbers, so only a tracepoint's is a key.
            if event.attr.type == _TRACEPOINT:
                names.append(self._names_by_config.get(event.attr.config, ""))
            name = next(filter(None, names), features.generic_name(event.attr))
            self.events[index] = event._replace(name=name)

    def _feature(self, feature: Feature) -> bytes:
        return self.features.get(feature, b"")


def _without_sums(batch: Batch, sums: list[Samples]) -> Batch:
    rows, data = batch.samples
    if not (is_sum := rows["time"] < 0).any():
        return batch
    sums.append(Samples(rows[is_sum], data))
    return batch._replace(samples=Samples(rows[~is_sum], data))


def _times(batch: Batch) -> list[int]:
    """Among them are the oldest and the newest in the batch."""
    times = batch.samples.rows["time"]
    extremes = [int(times.min()), int(times.max())] if len(times) else []
    return extremes + [event.time for event in batch.events]
