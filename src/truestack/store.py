"""The saved profile: one SQLite file, laid out as docs/profile-format.md describes."""

import dataclasses
import json
import os
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from truestack.errors import FormatError, OutputError
from truestack.formats.atomic import replacing
from truestack.model.frames import Frame, Function
from truestack.model.profile import SAMPLE, Compilation, Deopt, End, Process, Profile, Run, Thread

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FORMAT_VERSION = 1
APPLICATION_ID = b"TRUS"
MAX_BLOB_BYTES = 2**31

_SQLITE_MAGIC = b"SQLite format 3\0"
_HEADER_BYTES = 100
_SCHEMA = f"""
PRAGMA application_id = {int.from_bytes(APPLICATION_ID)};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE run (id INTEGER PRIMARY KEY, json TEXT);
CREATE TABLE processes (id INTEGER PRIMARY KEY, pid INT, name TEXT, host TEXT);
CREATE TABLE threads (id INTEGER PRIMARY KEY, process INT, tid INT, name TEXT);
CREATE TABLE functions (id INTEGER PRIMARY KEY, name TEXT, kind TEXT, owner TEXT, file TEXT,
    line INT, "column" INT, module TEXT, internal INT);
CREATE TABLE frame_states (id INTEGER PRIMARY KEY, tier TEXT, inlined INT, unsure TEXT);
CREATE TABLE deopt_sites (id INTEGER PRIMARY KEY, function INT, tier TEXT, kind TEXT, reason TEXT,
    explanation TEXT, routine INT);
CREATE TABLE deopt_frames (id INTEGER PRIMARY KEY, site INT, function INT, line INT, "column" INT,
    tier TEXT, inlined INT, unsure TEXT);
CREATE TABLE deopts (id INTEGER PRIMARY KEY, time_ns INT, process INT, site INT);
CREATE TABLE compilations (id INTEGER PRIMARY KEY, time_ns INT, process INT, function INT,
    tier TEXT);
CREATE TABLE columns (id INTEGER PRIMARY KEY, name TEXT, data BLOB);
CREATE TABLE sources (id INTEGER PRIMARY KEY, file TEXT, data BLOB);
"""
_COLUMN_TYPES: dict[str, np.dtype[Any]] = {
    "frames.function": np.dtype("<i4"),
    "frames.line": np.dtype("<i8"),
    "frames.column": np.dtype("<i8"),
    "frames.state": np.dtype("<i4"),
    "stacks.parent_distance": np.dtype("<i4"),
    "stacks.frame": np.dtype("<i4"),
    **{f"samples.{name}": SAMPLE[name] for name in SAMPLE.names or ()},
}

_Row = TypeVar("_Row")
_State = tuple[str | None, bool, str | None]


def is_profile(head: bytes) -> bool:
    """Whether a file that starts so is a saved profile, or one cut before its application id."""
    return head.startswith(_SQLITE_MAGIC) and APPLICATION_ID.startswith(head[68:72])


def check_writable(path: Path) -> None:
    """Raises now the error that `save` would raise later, and leaves nothing behind."""

    class Rehearsed(Exception):
        pass

    try:
        with replacing(path):
            raise Rehearsed
    except Rehearsed:
        return


def save(profile: Profile, path: Path, *, keep_old: bool = False) -> None:
    """With `keep_old`, an earlier file gets `.old` added to its name, once the new one is whole."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_SCHEMA)
        try:
            for table, rows in _tables(profile).items():
                _insert(database, table, rows)
        except (OverflowError, sqlite3.DataError) as error:
            raise OutputError(f"cannot write {path}: a value is too large ({error})") from error
        database.commit()
        image = database.serialize()
    with replacing(path) as scratch:
        scratch.write_bytes(image)
        if keep_old and path.is_file():
            earlier = path.resolve()
            try:
                os.replace(earlier, f"{earlier}.old")
            except OSError as error:
                raise OutputError(f"cannot write {earlier}.old: {error.strerror}") from error


def load(path: Path) -> Profile:
    return parse(path.read_bytes(), str(path))


def parse(image: bytes, name: str) -> Profile:
    """The profile in the bytes of a file, which errors call `name`."""
    _check_header(image, name)
    with closing(sqlite3.connect(":memory:")) as database:
        database.text_factory = _decode
        try:
            database.deserialize(image)
            return _read(database, name)
        except (sqlite3.Error, ValueError, msgspec.ValidationError, zstd.ZstdError) as error:
            raise _damaged(name, error) from error
        except KeyError as error:
            raise _damaged(name, f"it refers to {error}, which it does not hold") from error


def _tables(profile: Profile) -> dict[str, Iterable[Sequence[object]]]:
    functions = dict(profile.function_ids)
    states: dict[_State, int] = {}
    sites: dict[Deopt, int] = {}

    def number(function: Function) -> int:
        return functions.setdefault(function, len(functions))

    deopts = [
        (*deopt[:2], sites.setdefault(deopt._replace(time_ns=0, process=0), len(sites)))
        for deopt in profile.deopts
    ]
    columns = {
        "frames.function": profile.frame_function,
        "frames.line": [frame.line or 0 for frame in profile.frames],
        "frames.column": [frame.column or 0 for frame in profile.frames],
        "frames.state": [states.setdefault(frame[3:], len(states)) for frame in profile.frames],
        "stacks.parent_distance": np.arange(len(profile.stack_parent)) - profile.stack_parent,
        "stacks.frame": profile.stack_frame,
        **{f"samples.{name}": profile.samples[name] for name in SAMPLE.names or ()},
    }
    return {
        "run": [[json.dumps(dataclasses.asdict(profile.run), ensure_ascii=False)]],
        "processes": profile.processes,
        "threads": profile.threads,
        "frame_states": states,
        "deopts": deopts,
        "deopt_sites": [
            (
                number(site.function),
                site.tier,
                site.kind,
                site.reason,
                site.explanation,
                site.routine,
            )
            for site in sites
        ],
        "deopt_frames": [
            (index, number(frame.function), *frame[1:])
            for site, index in sites.items()
            for frame in site.stack
        ],
        "compilations": [
            (each.time_ns, each.process, number(each.function), each.tier)
            for each in profile.compilations
        ],
        "functions": functions,
        "columns": [
            (name, _pack(np.ascontiguousarray(values, _COLUMN_TYPES[name])))
            for name, values in columns.items()
        ],
        "sources": [(file, _compress(_encode(text))) for file, text in profile.sources.items()],
    }


def _insert(database: sqlite3.Connection, table: str, rows: Iterable[Sequence[object]]) -> None:
    # Text is bound as bytes, because sqlite3 refuses strings with lone surrogates.
    types = [column[2] for column in database.execute(f"PRAGMA table_info({table})")]
    slots = ", ".join(f"CAST(? AS {kind})" for kind in types)
    database.executemany(
        f"INSERT INTO {table} VALUES ({slots})",
        ([index, *map(_bindable, row)] for index, row in enumerate(rows)),
    )


def _bindable(value: object) -> object:
    if isinstance(value, str):
        return _encode(value)
    return int(value) if isinstance(value, np.integer) else value


def _check_header(image: bytes, name: str) -> None:
    if not is_profile(image):
        raise FormatError(f"{name} is not a truestack profile")
    version = int.from_bytes(image[60:64])
    if version > FORMAT_VERSION:
        raise FormatError(
            f"{name} was saved by a newer truestack (format {version}; this one reads up to "
            f"{FORMAT_VERSION}): upgrade truestack to open it"
        )
    page_size, pages = int.from_bytes(image[16:18]), int.from_bytes(image[28:32])
    if len(image) < max(_HEADER_BYTES, page_size * pages):
        raise FormatError(
            f"{name} is cut short after {len(image):,} bytes: copy or record it again"
        )


def _damaged(name: str, cause: object) -> FormatError:
    return FormatError(f"{name} is damaged ({ascii(str(cause))[1:-1]}): copy or record it again")


def _read(database: sqlite3.Connection, name: str) -> Profile:
    # A view in a table's place could run for ever.
    tables = {row[0] for row in database.execute("SELECT name FROM sqlite_master WHERE rootpage")}

    def rows(table: str, row_type: type[_Row]) -> list[_Row]:
        if table not in tables:
            raise KeyError(table)
        found = database.execute(f"SELECT * FROM {table} ORDER BY id").fetchall()
        if any(row[0] != index for index, row in enumerate(found)):
            raise ValueError(f"rows are missing from {table}")
        list_type: Any = list
        typed: list[_Row] = msgspec.convert(
            [row[1:] for row in found], list_type[row_type], strict=False
        )
        return typed

    # Dictionaries, unlike lists, refuse a negative index.
    functions = dict(enumerate(rows("functions", Function)))
    states = dict(enumerate(rows("frame_states", tuple[str | None, bool, str | None])))
    blobs = dict(rows("columns", tuple[str, bytes]))
    columns = {key: _unpack(blobs[key], dtype) for key, dtype in _COLUMN_TYPES.items()}

    frame_columns = (columns[f"frames.{key}"] for key in ("function", "line", "column", "state"))
    frames = [
        Frame(functions[function], line or None, column or None, *states[state])
        for function, line, column, state in zip(
            *map(np.ndarray.tolist, frame_columns), strict=True
        )
    ]
    distance = columns["stacks.parent_distance"]
    samples = np.empty(len(columns["samples.stack"]), SAMPLE)
    for key in SAMPLE.names or ():
        if len(columns[f"samples.{key}"]) != len(samples):
            raise ValueError("the columns of its samples differ in length")
        samples[key] = columns[f"samples.{key}"]

    stacks: dict[int, list[Frame]] = {}
    for site, function, *place in rows(
        "deopt_frames", tuple[int, int, int | None, int | None, str | None, bool, str | None]
    ):
        stacks.setdefault(site, []).append(Frame._make([functions[function], *place]))
    sites = {
        index: (functions[function], tier, kind, reason, why, tuple(stacks.get(index, ())), routine)
        for index, (function, tier, kind, reason, why, routine) in enumerate(
            rows("deopt_sites", tuple[int, str | None, str, str, str, bool])
        )
    }
    [(run,)] = rows("run", tuple[str])
    profile = Profile(
        run=msgspec.convert(json.loads(run), Run),
        processes=rows("processes", Process),
        threads=rows("threads", Thread),
        frames=frames,
        stack_parent=np.arange(len(distance), dtype=np.int32) - distance,
        stack_frame=columns["stacks.frame"],
        samples=samples,
        deopts=[
            Deopt(time, process, *sites[site])
            for time, process, site in rows("deopts", tuple[int, int, int])
        ],
        compilations=[
            Compilation(time, process, functions[function], tier)
            for time, process, function, tier in rows("compilations", tuple[int, int, int, str])
        ],
        sources=_Sources(dict(rows("sources", tuple[str, bytes])), name),
    )
    _check_references(profile)
    return profile


def _check_references(profile: Profile) -> None:
    samples, nodes = profile.samples, len(profile.stack_parent)
    if len(profile.stack_frame) != nodes:
        raise ValueError("the columns of its stacks differ in length")
    processes = [each.process for each in profile.threads]
    processes += [each.process for each in profile.deopts]
    processes += [each.process for each in profile.compilations]
    references: list[tuple[str, NDArray[Any], int | NDArray[Any]]] = [
        ("parent", profile.stack_parent + 1, np.arange(nodes) + 1),
        ("frame", profile.stack_frame, len(profile.frames)),
        ("stack", samples["stack"], nodes),
        ("thread", samples["thread"], len(profile.threads)),
        ("event", samples["event"], len(profile.run.events)),
        ("end of a walk", samples["end"], len(End)),
        ("process", np.array(processes, np.int64), len(profile.processes)),
    ]
    for what, indexes, limit in references:
        if np.any((indexes < 0) | (indexes >= limit)):
            raise ValueError(f"it refers to a missing {what}")


class _Sources(Mapping[str, str]):
    """Source texts, each decompressed when it is first asked for."""

    def __init__(self, blobs: dict[str, bytes], name: str) -> None:
        self._blobs = blobs
        self._name = name
        self._texts: dict[str, str] = {}

    def __getitem__(self, file: str) -> str:
        if file not in self._texts:
            try:
                self._texts[file] = _decode(_decompress(self._blobs[file]))
            except (ValueError, zstd.ZstdError) as error:
                raise _damaged(self._name, error) from error
        return self._texts[file]

    def __contains__(self, file: object) -> bool:
        return file in self._blobs

    def __iter__(self) -> Iterator[str]:
        return iter(self._blobs)

    def __len__(self) -> int:
        return len(self._blobs)


def _pack(values: NDArray[Any]) -> bytes:
    """Puts the bytes of each significance together, which compresses far better."""
    return _compress(values.view(np.uint8).reshape(-1, values.itemsize).T.tobytes())


def _unpack(blob: bytes, dtype: np.dtype[Any]) -> NDArray[Any]:
    planes = np.frombuffer(_decompress(blob), np.uint8).reshape(dtype.itemsize, -1)
    return np.stack(list(planes), axis=1).view(dtype).ravel()


def _compress(data: bytes) -> bytes:
    option = zstd.CompressionParameter
    return zstd.compress(data, options={option.compression_level: 1, option.checksum_flag: 1})


def _decompress(blob: bytes) -> bytes:
    size = zstd.get_frame_info(blob).decompressed_size
    if size is None or size > MAX_BLOB_BYTES:
        raise ValueError(f"a part of it is larger than the limit of {MAX_BLOB_BYTES >> 30} GiB")
    decompressor = zstd.ZstdDecompressor()
    data = decompressor.decompress(blob)
    if not decompressor.eof:
        raise ValueError("a compressed part ends early")
    return data


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")
