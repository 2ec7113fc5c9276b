"""Opens a saved profile, and refuses one that is damaged."""

import json
import os
import sqlite3
import textwrap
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
from truestack.model.profile import SAMPLE, Compilation, Deopt, Process, Profile, Run, Thread
from truestack.store.layout import (
    APPLICATION_ID,
    COLUMN_TYPES,
    FORMAT_VERSION,
    decode,
    decompress,
    unpack,
    unpacked_size,
)
from truestack.store.soundness import check_references, check_values

_SQLITE_MAGIC = b"SQLite format 3\0"
_HEADER_BYTES = 100
# Up to so many rows may pack as well as they like; more, by at most this ratio. Only one row
# repeated packs better: equal samples at a perfectly even pace reach about 2,000.
_PACKING = {"frames": (1 << 19, 1000), "stacks": (1 << 22, 10_000), "samples": (1 << 22, 10_000)}
_FREE_SOURCE_BYTES, _BEST_SOURCE_RATIO = 64 << 20, 1000
_DAMAGE = (FormatError, ValueError, OverflowError, sqlite3.Error, zstd.ZstdError)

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
        except (*_DAMAGE, msgspec.ValidationError) as error:
            raise _damaged(name, error) from error
        except RecursionError:
            raise _damaged(name, "its run is nested too deeply") from None
        except MemoryError:
            raise FormatError(f"{name} needs more memory than there is") from None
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
    words = textwrap.shorten(ascii(str(cause)[:1000])[1:-1], 200)
    return FormatError(f"{name} is damaged ({words}): copy or record it again")


def _read(database: sqlite3.Connection, name: str) -> Profile:
    # A view in a table's place could run for ever.
    tables = {row[0] for row in database.execute("SELECT name FROM sqlite_master WHERE rootpage")}

    def rows(table: str, row_type: type[_Row]) -> list[_Row]:
        if table not in tables:
            raise KeyError(table)
        # A default or a computed column could make a large value for each row out of nothing.
        if any(each[4] or each[6] for each in database.execute(f"PRAGMA table_xinfo({table})")):
            raise ValueError(f"the values of {table} are computed")
        found = []
        for index, row in enumerate(database.execute(f"SELECT * FROM {table} ORDER BY id")):
            if row[0] != index:
                raise ValueError(f"rows are missing from {table}")
            found.append(row[1:])
        list_type: Any = list
        typed: list[_Row] = msgspec.convert(found, list_type[row_type], strict=False)
        return typed

    # Dictionaries, unlike lists, refuse a negative index.
    functions = dict(enumerate(map(_placed, rows("functions", Function))))
    states = dict(enumerate(rows("frame_states", tuple[str | None, bool, str | None])))
    blobs = dict(rows("columns", tuple[str, bytes]))
    _check_sizes(blobs)

    def array(key: str) -> NDArray[Any]:
        return unpack(blobs[key], COLUMN_TYPES[key])

    frame_columns = (array(f"frames.{key}") for key in ("function", "line", "column", "state"))
    frames = [
        Frame(
            functions[function],
            line if line > 0 else None,
            column if column > 0 else None,
            *states[state],
        )
        for function, line, column, state in zip(
            *map(np.ndarray.tolist, frame_columns), strict=True
        )
    ]
    distance = array("stacks.parent_distance")
    samples = np.empty(unpacked_size(blobs["samples.end"]), SAMPLE)
    for key in SAMPLE.names or ():
        samples[key] = array(f"samples.{key}")

    stacks: dict[int, list[Frame]] = {}
    for site, function, line, column, *state in rows(
        "deopt_frames", tuple[int, int, int | None, int | None, str | None, bool, str | None]
    ):
        stacks.setdefault(site, []).append(
            Frame._make([functions[function], _position(line), _position(column), *state])
        )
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
        stack_frame=array("stacks.frame"),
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
    check_references(profile)
    check_values(profile)
    return profile


def _check_sizes(blobs: Mapping[str, bytes]) -> None:
    """Before anything is unpacked, since a few kilobytes can stand for gigabytes."""
    for table, (free_rows, best_ratio) in _PACKING.items():
        keys = [key for key in COLUMN_TYPES if key.startswith(f"{table}.")]
        sizes = {key: unpacked_size(blobs[key]) for key in keys}
        lengths = {size / COLUMN_TYPES[key].itemsize for key, size in sizes.items()}
        if len(lengths) > 1:
            raise ValueError(f"the columns of its {table} differ in length")
        packed = sum(len(blobs[key]) for key in keys)
        if (length := lengths.pop()) > free_rows and sum(sizes.values()) > best_ratio * packed:
            raise ValueError(f"it claims {length:,.0f} {table} in {packed:,} bytes")
        if sum(sizes.values()) > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2:
            raise MemoryError


def _position(number: int | None) -> int | None:
    """Earlier releases saved the negative lines and columns that a script's offsets can give."""
    return number if number and number > 0 else None


def _placed(function: Function) -> Function:
    place = _position(function.line), _position(function.column)
    is_same = place == (function.line, function.column)
    return function if is_same else function._replace(line=place[0], column=place[1])


class _Sources(Mapping[str, str]):
    """Source texts, each decompressed when it is first asked for."""

    def __init__(self, blobs: dict[str, bytes], name: str) -> None:
        self._blobs = blobs
        self._name = name
        self._texts: dict[str, str] = {}
        self._room = max(_FREE_SOURCE_BYTES, _BEST_SOURCE_RATIO * sum(map(len, blobs.values())))

    def __getitem__(self, file: str) -> str:
        if file not in self._texts:
            try:
                size = unpacked_size(self._blobs[file])
                if size > self._room:
                    raise ValueError(
                        f"its sources unpack to over {_BEST_SOURCE_RATIO} times their size"
                    )
                self._texts[file] = decode(decompress(self._blobs[file]))
                self._room -= size
            except _DAMAGE as error:
                raise _damaged(self._name, error) from error
        return self._texts[file]

    def __contains__(self, file: object) -> bool:
        return file in self._blobs

    def __iter__(self) -> Iterator[str]:
        return iter(self._blobs)

    def __len__(self) -> int:
        return len(self._blobs)
