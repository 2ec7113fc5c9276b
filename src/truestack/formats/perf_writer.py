"""Writes a perf.data that has the events and features of another, and any records."""

import struct
from collections.abc import Iterable
from typing import BinaryIO

from truestack.formats.perf_data import FILE_HEADER, MAGIC, SECTION, PerfData
from truestack.formats.perf_data_features import Feature
from truestack.formats.perf_data_stream import UserRecord
from truestack.formats.perf_records import (
    AFTER_TIME,
    BY_EXEC,
    RECORD_HEADER,
    AttrFlag,
    EventAttr,
    RecordType,
    SampleField,
)

Records = Iterable[bytes | memoryview]

_USER_MODE = 2
_READ_AND_EXECUTE = 5
_PRIVATE = 2
# Pid, tid, start, size, file offset, device, inode and its generation, access, flags.
_MMAP2 = struct.Struct("<iiQQQ24xII")
_TRACING_DATA = 1
_LARGEST_RECORD = 2**16 - 1


class RecordMaker:
    """Makes records for a recording. Like perf's own, they belong to its first event."""

    def __init__(self, attr: EventAttr) -> None:
        fields = attr.sample_type if attr.flags & AttrFlag.SAMPLE_ID_ALL else 0
        self._has_tid = bool(fields & SampleField.TID)
        self._has_time = bool(fields & SampleField.TIME)
        self._rest = bytes(8 * (fields & AFTER_TIME).bit_count())

    def mapping(
        self, time: int, pid: int, start: int, size: int, offset: int, path: bytes
    ) -> bytes:
        fields = _MMAP2.pack(pid, pid, start, size, offset, _READ_AND_EXECUTE, _PRIVATE)
        return self._record(RecordType.MMAP2, _USER_MODE, fields, path, time, pid)

    def naming(self, time: int, pid: int, tid: int, name: bytes, *, by_exec: bool) -> bytes:
        fields = struct.pack("<ii", pid, tid)
        return self._record(RecordType.COMM, BY_EXEC * by_exec, fields, name, time, pid)

    def _record(
        self, kind: int, misc: int, fields: bytes, text: bytes, time: int, pid: int
    ) -> bytes:
        body = fields + text + bytes(8 - len(text) % 8)
        if self._has_tid:
            body += struct.pack("<ii", pid, pid)
        if self._has_time:
            body += time.to_bytes(8, "little")
        body += self._rest
        return RECORD_HEADER.pack(kind, misc, RECORD_HEADER.size + len(body)) + body


def write(file: BinaryIO, model: PerfData, records: Records) -> None:
    """In pipe mode if the model is, since its records then describe it, or if need be."""
    if model.pipe_mode or not file.seekable() or file.tell():
        file.write(MAGIC + struct.pack("<Q", 16))
        if not model.pipe_mode:
            file.writelines(_header_records(model))
        file.writelines(records)
    else:
        _write_file(file, model, records)


def _features(model: PerfData) -> list[tuple[int, bytes]]:
    """Records are written unpacked, in one file, and at new offsets."""
    features = dict(model.features)
    features.pop(Feature.COMPRESSED, None)
    features.pop(Feature.DIR_FORMAT, None)
    if Feature.AUXTRACE in features:
        features[Feature.AUXTRACE] = bytes(8)  # an index with no entry
    return sorted(features.items())


def _write_file(file: BinaryIO, model: PerfData, records: Records) -> None:
    file.write(bytes(FILE_HEADER.size))
    attrs = []
    for event in model.events:
        attrs.append(event.raw_attr + SECTION.pack(file.tell(), 8 * len(event.ids)))
        file.write(_packed_ids(event.ids))
    attrs_start = file.tell()
    file.writelines(attrs)
    start = file.tell()
    file.writelines(records)
    end = file.tell()
    features = _features(model)
    offset = end + SECTION.size * len(features)
    for _, data in features:
        file.write(SECTION.pack(offset, len(data)))
        offset += len(data)
    file.writelines(data for _, data in features)
    bits = sum(1 << feature for feature, _ in features).to_bytes(32, "little")
    sections = (attrs_start, start - attrs_start, start, end - start, 0, 0)
    file.seek(0)
    file.write(FILE_HEADER.pack(MAGIC, FILE_HEADER.size, len(attrs[0]), *sections, bits))


def _header_records(model: PerfData) -> Records:
    for event in model.events:
        yield _record(UserRecord.ATTR, event.raw_attr + _packed_ids(event.ids))
    for feature, data in _features(model):
        if feature == _TRACING_DATA:
            payload = data + bytes(-len(data) % 8)
            yield _record(UserRecord.TRACING_DATA, struct.pack("<I4x", len(payload))) + payload
        # Perf does without build ids in a pipe, and a feature that no record can hold.
        elif feature != Feature.BUILD_ID and len(data) <= _LARGEST_RECORD - 24:
            yield _record(UserRecord.FEATURE, struct.pack("<Q", feature) + data)


def _record(kind: int, body: bytes) -> bytes:
    body += bytes(-len(body) % 8)
    return RECORD_HEADER.pack(kind, 0, RECORD_HEADER.size + len(body)) + body


def _packed_ids(ids: tuple[int, ...]) -> bytes:
    return struct.pack(f"<{len(ids)}Q", *ids)
