"""The names of a place's files. Each is written once, and never changed."""

import hashlib
import os
import re
import time
import zlib
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import unquote

FORMAT = 1
ROOT = f"truestack-v{FORMAT}"
ANY_ROOT = re.compile(r"truestack-v([1-9][0-9]{0,8})")
WINDOWS, SOURCES, DAILY = f"{ROOT}/windows", f"{ROOT}/sources", f"{ROOT}/daily"
DONE = "done.json"

_LONGEST_SERVICE = 120
_SERVICE = r"service=([A-Za-z0-9_.%-]+)"
_DATE = r"date=([0-9]{4}-[0-9]{2}-[0-9]{2})"
DATE_FOLDER = re.compile(_DATE)
_WINDOW_NAME = re.compile(r"([0-9]{19})-([0-9]{19})-([0-9a-f]{16})-([0-9a-f]{8})\.parquet")
_WINDOW = re.compile(rf"{WINDOWS}/{_SERVICE}/{_DATE}/{_WINDOW_NAME.pattern}")
_SOURCE = re.compile(rf"{SOURCES}/{_SERVICE}/([0-9a-f]{{16}})\.parquet")
_BATCH = re.compile(
    rf"{DAILY}/{_SERVICE}/{_DATE}/([0-9]{{19}}-[0-9a-f]{{8}})/"
    r"(?:([a-z_]+)/([A-Za-z0-9][A-Za-z0-9_.-]*\.parquet)|done\.json)"
)
_PART_OF_WINDOWS = re.compile(r"([0-9]{19})-([0-9]{19})-[A-Za-z0-9_.-]+")


class WindowKey(NamedTuple):
    # Here and below, as `service_folder` gives it.
    service: str
    # Of its start, in UTC.
    date: str
    start_ns: int
    end_ns: int
    window_id: str
    # Parquet's own checksums are optional, and engines pass over them.
    checksum: str

    @property
    def key(self) -> str:
        name = f"{self.start_ns:019}-{self.end_ns:019}-{self.window_id}-{self.checksum}.parquet"
        return f"{WINDOWS}/service={self.service}/date={self.date}/{name}"


class SourceKey(NamedTuple):
    service: str
    source_id: str

    @property
    def key(self) -> str:
        return f"{SOURCES}/service={self.service}/{self.source_id}.parquet"


class BatchKey(NamedTuple):
    """A part of one of a rollup's tables or, without a table, the file that makes them count."""

    service: str
    date: str
    batch: str
    table: str | None = None
    name: str = DONE

    @property
    def key(self) -> str:
        folder = f"{DAILY}/service={self.service}/date={self.date}/{self.batch}"
        return "/".join(filter(None, (folder, self.table, self.name)))

    @property
    def starts_ns(self) -> tuple[int, int] | None:
        """Of the first and the last window in it, if its name tells."""
        found = _PART_OF_WINDOWS.fullmatch(self.name)
        return (int(found[1]), int(found[2])) if found else None


def parse(key: str) -> WindowKey | SourceKey | BatchKey | None:
    """None for a file that is not ours."""
    if found := _WINDOW.fullmatch(key):
        return WindowKey(found[1], found[2], int(found[3]), int(found[4]), found[5], found[6])
    if found := _SOURCE.fullmatch(key):
        return SourceKey(found[1], found[2])
    if found := _BATCH.fullmatch(key):
        return BatchKey(found[1], found[2], found[3], found[4], found[5] or DONE)
    return None


def service_folder(service: str) -> str:
    """Percent-encoded, as Hive's partitions are. A long name ends in a hash."""
    data = service.encode(errors="backslashreplace")
    encoded = re.sub(rb"[^A-Za-z0-9_.-]", lambda each: b"%%%02X" % each[0][0], data).decode()
    if 0 < len(encoded) <= _LONGEST_SERVICE:
        return encoded
    start = re.sub(r"[^A-Za-z0-9_.-]", "_", service[: _LONGEST_SERVICE // 2])
    return f"{start}-{content_id(data)}"


def service_name(folder: str) -> str:
    """For messages. A long name stays short, with its hash."""
    return unquote(folder)


def date_of(time_ns: int) -> str:
    return datetime.fromtimestamp(time_ns // 10**9, UTC).date().isoformat()


def content_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def checksum(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


def promised_checksum(name: str) -> str | None:
    """None unless it is the name of a window's file."""
    found = _WINDOW_NAME.fullmatch(name)
    return found[4] if found else None


def new_batch_id() -> str:
    return f"{time.time_ns():019}-{os.urandom(4).hex()}"


def part_of_windows(first_start_ns: int, last_start_ns: int, number: int) -> str:
    """A name for a part of the table `window_files`, by which readers know when to fetch it."""
    return f"{first_start_ns:019}-{last_start_ns:019}-{number}.parquet"
