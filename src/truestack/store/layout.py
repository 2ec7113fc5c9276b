"""The tables of a saved profile, and how its arrays and texts become bytes.

Columns and arrays go by name. A reader skips those that it does not know, and a field with a
default stands in for one that is missing, so adding either needs no new `FORMAT_VERSION`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.formats import zstd
from truestack.model.tables import TABLES

FORMAT_VERSION = 2
APPLICATION_ID = b"TRUS"
MAX_BLOB_BYTES = 2**31

SCHEMA = f"""
PRAGMA application_id = {int.from_bytes(APPLICATION_ID)};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE run (id INTEGER PRIMARY KEY, json TEXT);
CREATE TABLE processes (id INTEGER PRIMARY KEY, pid INT, name TEXT, host TEXT, title TEXT,
    parent INT);
CREATE TABLE threads (id INTEGER PRIMARY KEY, process INT, tid INT, name TEXT, title TEXT);
CREATE TABLE functions (id INTEGER PRIMARY KEY, name TEXT, kind TEXT, owner TEXT, file TEXT,
    line INT, "column" INT, module TEXT, internal INT, title TEXT, package TEXT);
CREATE TABLE frame_states (id INTEGER PRIMARY KEY, tier TEXT, inlined INT, unsure TEXT,
    unsure_code TEXT, unsure_arguments TEXT, awaits INT, repeats INT);
CREATE TABLE deopt_sites (id INTEGER PRIMARY KEY, function INT, tier TEXT, kind TEXT, reason TEXT,
    explanation TEXT, routine INT);
CREATE TABLE deopt_frames (id INTEGER PRIMARY KEY, site INT, function INT, line INT, "column" INT,
    tier TEXT, inlined INT, unsure TEXT, unsure_code TEXT, unsure_arguments TEXT);
CREATE TABLE deopts (id INTEGER PRIMARY KEY, time_ns INT, process INT, site INT);
CREATE TABLE compilations (id INTEGER PRIMARY KEY, time_ns INT, process INT, function INT,
    tier TEXT);
CREATE TABLE shapes (id INTEGER PRIMARY KEY, file TEXT, line INT, "column" INT, json TEXT);
CREATE TABLE label_sets (id INTEGER PRIMARY KEY, json TEXT);
CREATE TABLE columns (id INTEGER PRIMARY KEY, name TEXT, data BLOB);
CREATE TABLE sources (id INTEGER PRIMARY KEY, file TEXT, data BLOB);
"""
# The arrays in the table `columns`.
COLUMN_TYPES: dict[str, np.dtype[Any]] = {
    "frames.function": np.dtype("<i4"),
    "frames.line": np.dtype("<i8"),
    "frames.column": np.dtype("<i8"),
    "frames.state": np.dtype("<i4"),
    "stacks.parent_distance": np.dtype("<i4"),
    "stacks.frame": np.dtype("<i4"),
    "samples.time_ns": np.dtype("<i8"),
    "samples.weight_ns": np.dtype("<i8"),
    "samples.thread": np.dtype("<i4"),
    "samples.stack": np.dtype("<i4"),
    "samples.count": np.dtype("<u4"),
    "samples.event": np.dtype("u1"),
    "samples.end": np.dtype("u1"),
    "samples.metric": np.dtype("u1"),
    "samples.labels": np.dtype("<i4"),
    "samples.request": np.dtype("<u4"),
}
_TABLE_COLUMNS = {
    f"{table}.{name}": row[name] for table, row in TABLES.items() for name in row.names or ()
}
COLUMN_TYPES |= _TABLE_COLUMNS
# Zeros stand in for one of these that is missing.
OPTIONAL_COLUMNS = {"samples.metric", "samples.labels", "samples.request", *_TABLE_COLUMNS}

# The rows of the tables that do not hold one of the model's own types.


class JsonRow(NamedTuple):
    json: str


class StateRow(NamedTuple):
    tier: str | None
    inlined: bool
    unsure: str | None
    unsure_code: str | None = None
    unsure_arguments: str | None = None
    awaits: bool = False
    repeats: bool = False


class DeoptSiteRow(NamedTuple):
    function: int
    tier: str | None
    kind: str
    reason: str
    explanation: str
    routine: bool


class DeoptFrameRow(NamedTuple):
    site: int
    function: int
    line: int | None
    column: int | None
    tier: str | None
    inlined: bool
    unsure: str | None
    unsure_code: str | None = None
    unsure_arguments: str | None = None


class DeoptRow(NamedTuple):
    time_ns: int
    process: int
    site: int


class CompilationRow(NamedTuple):
    time_ns: int
    process: int
    function: int
    tier: str


class ShapesRow(NamedTuple):
    file: str
    line: int
    column: int
    json: str


class ColumnRow(NamedTuple):
    name: str
    data: bytes


class SourceRow(NamedTuple):
    file: str
    data: bytes


def pack(values: NDArray[Any]) -> bytes:
    """Puts the bytes of each significance together, which compresses far better."""
    return compress(values.view(np.uint8).reshape(-1, values.itemsize).T.tobytes())


def unpack(blob: bytes, dtype: np.dtype[Any]) -> NDArray[Any]:
    planes = np.frombuffer(decompress(blob), np.uint8).reshape(dtype.itemsize, -1)
    return np.stack(list(planes), axis=1).view(dtype).ravel()


def compress(data: bytes) -> bytes:
    option = zstd.CompressionParameter
    return zstd.compress(data, options={option.compression_level: 1, option.checksum_flag: 1})


def unpacked_size(blob: bytes) -> int:
    size: int | None = zstd.get_frame_info(blob).decompressed_size
    if size is None or size > MAX_BLOB_BYTES:
        raise ValueError(f"a part of it is larger than the limit of {MAX_BLOB_BYTES >> 30} GiB")
    return size


def decompress(blob: bytes) -> bytes:
    """Never unpacks more than the blob's header promises."""
    decompressor = zstd.ZstdDecompressor()
    data = decompressor.decompress(blob, unpacked_size(blob) + 1)
    if not decompressor.eof:
        raise ValueError("a compressed part ends early")
    return data


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")
