"""Opens a saved profile, and refuses one that is damaged."""

import json
import os
import sqlite3
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from truestack.errors import FormatError
from truestack.formats import zstd
from truestack.model.frames import Frame, Function
from truestack.model.memory import COLLECTION, READING
from truestack.model.metrics import NO_LABELS, Labels, Measure, Unit, label_set
from truestack.model.profile import SAMPLE, Compilation, Deopt, Process, Profile, Run, Thread
from truestack.model.reasons import FREE_TEXT, Reason
from truestack.model.reasons_catalog import from_json, from_sentence
from truestack.model.shapes import SeenShapes, Spot
from truestack.model.tables import TABLES
from truestack.model.wall_time import REQUEST, STALL, STRETCH
from truestack.store.format_1 import declare_events, placed, position
from truestack.store.layout import (
    APPLICATION_ID,
    COLUMN_TYPES,
    FORMAT_VERSION,
    OPTIONAL_COLUMNS,
    ColumnRow,
    CompilationRow,
    DeoptFrameRow,
    DeoptRow,
    DeoptSiteRow,
    JsonRow,
    ShapesRow,
    SourceRow,
    StateRow,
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
_PACKING = {"frames": (1 << 19, 1000)} | dict.fromkeys(
    ["stacks", "samples", *TABLES], (1 << 22, 10_000)
)
_FREE_SOURCE_BYTES, _BEST_SOURCE_RATIO = 64 << 20, 1000
_DAMAGE = (FormatError, ValueError, OverflowError, sqlite3.Error, zstd.ZstdError)

_Row = TypeVar("_Row", bound=NamedTuple)


def is_profile(head: bytes) -> bool:
    """Whether a file that starts so is a saved profile, or one cut before its application id."""
    return head.startswith(_SQLITE_MAGIC) and APPLICATION_ID.startswith(head[68:72])


def load(path: Path) -> Profile:
    return parse(path.read_bytes(), str(path))


def parse(image: bytes, name: str) -> Profile:
    """The profile in the bytes of a file, which errors call `name`."""
    version = _check_header(image, name)
    with closing(sqlite3.connect(":memory:")) as database:
        database.text_factory = decode
        try:
            database.deserialize(image)
            return _read(database, name, version)
        except (*_DAMAGE, msgspec.ValidationError) as error:
            raise _damaged(name, error) from error
        except RecursionError:
            raise _damaged(name, "its JSON is nested too deeply") from None
        except MemoryError:
            raise FormatError(f"{name} needs more memory than there is") from None
        except KeyError as error:
            raise _damaged(name, f"it refers to {error}, which it does not hold") from error


def _check_header(image: bytes, name: str) -> int:
    """Returns the format's version."""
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
    return version


def _damaged(name: str, cause: object) -> FormatError:
    words = textwrap.shorten(ascii(str(cause)[:1000])[1:-1], 200)
    return FormatError(f"{name} is damaged ({words}): copy or record it again")


def _read(database: sqlite3.Connection, name: str, version: int) -> Profile:
    tables = _Tables(database)
    # Dictionaries, unlike lists, refuse a negative index.
    functions = dict(enumerate(map(placed, tables.rows("functions", Function))))
    blobs = {row.name: row.data for row in tables.rows("columns", ColumnRow)}
    _check_sizes(blobs)
    distance = _array(blobs, "stacks.parent_distance")
    profile = Profile(
        run=_run(tables),
        processes=tables.rows("processes", Process),
        threads=tables.rows("threads", Thread),
        frames=_frames(tables, blobs, functions),
        stack_parent=np.arange(len(distance), dtype=np.int32) - distance,
        stack_frame=_array(blobs, "stacks.frame"),
        samples=_rows(blobs, "samples", SAMPLE),
        deopts=_deopts(tables, functions),
        compilations=[
            Compilation(row.time_ns, row.process, functions[row.function], row.tier)
            for row in tables.rows("compilations", CompilationRow)
        ],
        sources=_Sources({row.file: row.data for row in tables.rows("sources", SourceRow)}, name),
        label_sets=_label_sets(tables),
        shapes=_shapes(tables),
        stretches=_rows(blobs, "stretches", STRETCH),
        stalls=_rows(blobs, "stalls", STALL),
        requests=_rows(blobs, "requests", REQUEST),
        memory=_rows(blobs, "memory", READING),
        collections=_rows(blobs, "collections", COLLECTION),
    )
    check_references(profile)
    check_values(profile)
    if version < 2:
        declare_events(profile.run, profile.samples)
    return profile.holding(profile.samples)


class _Tables:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        # A view in a table's place could run for ever.
        listed = database.execute("SELECT name FROM sqlite_master WHERE rootpage")
        self.names = {name for (name,) in listed}

    def rows(self, table: str, row_type: type[_Row]) -> list[_Row]:
        """Each field comes from the column of its name, or else is its default."""
        if table not in self.names:
            raise KeyError(table)
        described = "SELECT name, dflt_value IS NOT NULL OR hidden FROM pragma_table_xinfo(?)"
        is_computed = dict(self._database.execute(described, [table]))
        # A default or a computed column could make a large value for each row out of nothing.
        if any(is_computed.values()):
            raise ValueError(f"the values of {table} are computed")
        selected, defaults = [], []
        for field in ("id", *row_type._fields):
            if field in is_computed:
                selected.append(f'"{field}"')
            elif field in row_type._field_defaults:
                selected.append("?")
                defaults.append(row_type._field_defaults[field])
            else:
                raise ValueError(f"{table} has no column {field}")
        query = f"SELECT {', '.join(selected)} FROM {table} ORDER BY id"
        found = []
        for index, row in enumerate(self._database.execute(query, defaults)):
            if row[0] != index:
                raise ValueError(f"rows are missing from {table}")
            found.append(row[1:])
        list_type: Any = list
        typed: list[_Row] = msgspec.convert(found, list_type[row_type], strict=False)
        return typed


def _shapes(tables: _Tables) -> dict[Spot, SeenShapes]:
    rows = tables.rows("shapes", ShapesRow) if "shapes" in tables.names else []
    return {
        Spot(row.file, row.line, row.column): msgspec.convert(json.loads(row.json), SeenShapes)
        for row in rows
    }


def _array(blobs: Mapping[str, bytes], key: str) -> NDArray[Any]:
    return unpack(blobs[key], COLUMN_TYPES[key])


def _rows(blobs: Mapping[str, bytes], table: str, row: np.dtype[np.void]) -> NDArray[np.void]:
    keys = _columns_of(table, blobs)
    length = unpacked_size(blobs[keys[0]]) // COLUMN_TYPES[keys[0]].itemsize if keys else 0
    rows = np.zeros(length, row)
    for key in keys:
        if (values := _array(blobs, key)).any():
            rows[key.removeprefix(f"{table}.")] = values
    return rows


def _columns_of(table: str, blobs: Mapping[str, bytes]) -> list[str]:
    keys = (key for key in COLUMN_TYPES if key.startswith(f"{table}."))
    return [key for key in keys if key in blobs or key not in OPTIONAL_COLUMNS]


def _frames(
    tables: _Tables, blobs: Mapping[str, bytes], functions: Mapping[int, Function]
) -> list[Frame]:
    states = {
        index: (row.tier, row.inlined, _doubt(row), row.awaits, row.repeats)
        for index, row in enumerate(tables.rows("frame_states", StateRow))
    }
    keys = ("function", "line", "column", "state")
    columns = (_array(blobs, f"frames.{key}").tolist() for key in keys)
    return [
        Frame(
            functions[function],
            line if line > 0 else None,
            column if column > 0 else None,
            tier,
            inlined,
            unsure,
            awaits,
            repeats,
        )
        for function, line, column, state in zip(*columns, strict=True)
        for tier, inlined, unsure, awaits, repeats in [states[state]]
    ]


def _deopts(tables: _Tables, functions: Mapping[int, Function]) -> list[Deopt]:
    stacks: dict[int, list[Frame]] = {}
    for row in tables.rows("deopt_frames", DeoptFrameRow):
        place = position(row.line), position(row.column)
        frame = Frame(functions[row.function], *place, row.tier, row.inlined, _doubt(row))
        stacks.setdefault(row.site, []).append(frame)
    sites = {
        index: partial(
            Deopt,
            function=functions[site.function],
            tier=site.tier,
            kind=site.kind,
            reason=site.reason,
            explanation=site.explanation,
            stack=tuple(stacks.get(index, ())),
            routine=site.routine,
        )
        for index, site in enumerate(tables.rows("deopt_sites", DeoptSiteRow))
    }
    return [sites[row.site](row.time_ns, row.process) for row in tables.rows("deopts", DeoptRow)]


def _doubt(row: StateRow | DeoptFrameRow) -> Reason | None:
    if row.unsure is None:
        return None
    arguments = json.loads(row.unsure_arguments or "{}")
    return from_json(
        {"code": row.unsure_code or FREE_TEXT, "arguments": arguments, "text": row.unsure}
    )


class _SavedMeasure(msgspec.Struct):
    unit: Unit
    is_clock: bool


class _RunExtras(msgspec.Struct):
    """The keys of a run's JSON that are saved in another shape than `Run` has them."""

    warnings: list[str] = []
    notes: list[str] = []
    warning_codes: list[dict[str, Any]] | None = None
    note_codes: list[dict[str, Any]] | None = None
    measures: dict[str, _SavedMeasure] = {}


def _run(tables: _Tables) -> Run:
    [row] = tables.rows("run", JsonRow)
    return run_from_document(json.loads(row.json))


def run_from_document(document: dict[str, Any]) -> Run:
    saved = msgspec.convert(document, _RunExtras)
    run = msgspec.convert(
        document | {"warnings": [], "notes": [], "measures": {}}, Run, str_keys=True
    )
    run.warnings += _reasons(saved.warnings, saved.warning_codes)
    run.notes += _reasons(saved.notes, saved.note_codes)
    run.measures = {
        name: Measure(each.unit, each.is_clock) for name, each in saved.measures.items()
    }
    return run


def _reasons(texts: list[str], codes: list[dict[str, Any]] | None) -> list[Reason]:
    if codes is None:
        return list(map(from_sentence, texts))
    return [from_json(code | {"text": text}) for text, code in zip(texts, codes, strict=True)]


def _label_sets(tables: _Tables) -> list[Labels]:
    if "label_sets" not in tables.names:
        return [NO_LABELS]
    documents = [json.loads(row.json) for row in tables.rows("label_sets", JsonRow)]
    return list(map(label_set, msgspec.convert(documents, list[dict[str, str]])))


def _check_sizes(blobs: Mapping[str, bytes]) -> None:
    """Before anything is unpacked, since a few kilobytes can stand for gigabytes."""
    for table, (free_rows, best_ratio) in _PACKING.items():
        keys = _columns_of(table, blobs)
        sizes = {key: unpacked_size(blobs[key]) for key in keys}
        lengths = {size / COLUMN_TYPES[key].itemsize for key, size in sizes.items()}
        if len(lengths) > 1:
            raise ValueError(f"the columns of its {table} differ in length")
        packed = sum(len(blobs[key]) for key in keys)
        if (length := max(lengths, default=0)) > free_rows and sum(
            sizes.values()
        ) > best_ratio * packed:
            raise ValueError(f"it claims {length:,.0f} {table} in {packed:,} bytes")
        if sum(sizes.values()) > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2:
            raise MemoryError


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
