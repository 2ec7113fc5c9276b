"""Opens a saved profile, and refuses one that is damaged."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from truestack.errors import FormatError
from truestack.formats import zstd
from truestack.model.frames import Frame, Function
from truestack.model.profile import SAMPLE, Compilation, Deopt, End, Process, Profile, Run, Thread
from truestack.store.layout import (
    APPLICATION_ID,
    COLUMN_TYPES,
    FORMAT_VERSION,
    decode,
    decompress,
    unpack,
)

_SQLITE_MAGIC = b"SQLite format 3\0"
_HEADER_BYTES = 100

_Row = TypeVar("_Row")


def is_profile(head: bytes) -> bool:
    """Whether a file that starts so is a saved profile, or one cut before its application id."""
    return head.startswith(_SQLITE_MAGIC) and APPLICATION_ID.startswith(head[68:72])


def load(path: Path) -> Profile:
    return parse(path.read_bytes(), str(path))


def parse(image: bytes, name: str) -> Profile:
    """The profile in the bytes of a file, which errors call `name`."""
    _check_header(image, name)
    with closing(sqlite3.connect(":memory:")) as database:
        database.text_factory = decode
        try:
            database.deserialize(image)
            return _read(database, name)
        except (sqlite3.Error, ValueError, msgspec.ValidationError, zstd.ZstdError) as error:
            raise _damaged(name, error) from error
        except KeyError as error:
            raise _damaged(name, f"it refers to {error}, which it does not hold") from error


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
    columns = {key: unpack(blobs[key], dtype) for key, dtype in COLUMN_TYPES.items()}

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
                self._texts[file] = decode(decompress(self._blobs[file]))
            except (ValueError, zstd.ZstdError) as error:
                raise _damaged(self._name, error) from error
        return self._texts[file]

    def __contains__(self, file: object) -> bool:
        return file in self._blobs

    def __iter__(self) -> Iterator[str]:
        return iter(self._blobs)

    def __len__(self) -> int:
        return len(self._blobs)
