"""Which of a place's files may hold the windows of some services and times."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from truestack.errors import FormatError
from truestack.fleet import layout
from truestack.fleet.engine import Connection, EngineError, connect, scan, window_files
from truestack.fleet.layout import BatchKey, WindowKey
from truestack.fleet.places import Place
from truestack.fleet.tables import DAY_NS, DUCKDB, WINDOW_FILES, daily_tables

TABLES = set(daily_tables(DUCKDB))
_Path = TypeVar("_Path", bound=str | os.PathLike[str])


class Span(NamedTuple):
    """In nanoseconds since the epoch. The end is not included."""

    since_ns: int = 0
    until_ns: int = 2**62


class Day(NamedTuple):
    # As `layout.service_folder` gives it.
    service: str
    date: str

    def folder(self, root: str) -> str:
        return f"{root}/service={self.service}/date={self.date}"


class Batch(NamedTuple):
    """What one rollup has finished."""

    done: BatchKey
    parts: dict[str, list[BatchKey]]


class Listing(NamedTuple):
    windows: list[WindowKey]
    # A window belongs to the first that has it.
    batches: list[Batch]
    # Keys, with what is wrong.
    damaged: dict[str, str]


class _Done(msgspec.Struct):
    tables: dict[str, list[str]]


def check_format(place: Place) -> None:
    found = [int(root[1]) for root in map(layout.ANY_ROOT.fullmatch, place.folders()) if root]
    if not found:
        raise FormatError(f"{place.location} holds no windows; `truestack watch --to` writes them")
    refuse_newer(max(found), place)


def refuse_newer(version: int, place: Place) -> None:
    if version > layout.FORMAT:
        raise FormatError(
            f"{place.location} has windows from a newer truestack (format {version}; this one"
            f" reads up to {layout.FORMAT}): upgrade truestack to read it"
        )


def services(place: Place) -> set[str]:
    """As their folders are named."""
    folders = place.folders(layout.WINDOWS) + place.folders(layout.DAILY)
    return {each.removeprefix("service=") for each in folders if each.startswith("service=")}


def days(place: Place, wanted: Iterable[str]) -> list[Day]:
    """Those on which these services have windows, rolled up or not. Oldest first."""
    found = {
        Day(service, folder.removeprefix("date="))
        for service in wanted
        for root in (layout.WINDOWS, layout.DAILY)
        for folder in place.folders(f"{root}/service={service}")
        if layout.DATE_FOLDER.fullmatch(folder)
    }
    return sorted(found, key=lambda day: (day.date, day.service))


def list_files(place: Place, wanted: Sequence[str], span: Span) -> Listing:
    """Windows come first: a rollup finishes its batch before it removes them, so none is missed."""
    listing, (since_ns, until_ns) = Listing([], [], {}), span
    for key in _keys(place, layout.WINDOWS, wanted, span):
        if not isinstance(window := layout.parse(key), WindowKey):
            if key.endswith(".parquet"):
                listing.damaged[key] = "its name is not that of a window"
        elif since_ns < max(window.end_ns, window.start_ns + 1) and window.start_ns < until_ns:
            listing.windows.append(window)
    listing.windows.sort()
    finished = [
        key
        for key in map(layout.parse, _keys(place, layout.DAILY, wanted, span))
        if isinstance(key, BatchKey) and key.table is None
    ]
    for done in sorted(finished):
        try:
            listing.batches.append(Batch(done, parts_of(done, place.get(done.key))))
        except FileNotFoundError:
            continue  # It has grown too old since.
        except (ValueError, RecursionError, msgspec.ValidationError):
            listing.damaged[done.key] = "it is no list of a rollup's tables"
    return listing


def sound_files(
    connection: Connection, paths: Sequence[_Path]
) -> tuple[list[_Path], dict[_Path, str]]:
    """Those that can be read to their ends, and what is wrong with each of the others."""
    faults = {path: fault for path in paths if (fault := _fault(connection, Path(path)))}
    return [path for path in paths if path not in faults], faults


def reading_fault(connection: Connection, path: Path, table: str) -> str | None:
    """What keeps a file from being read to its end as a part of one of a rollup's tables."""
    columns = ", ".join(f"max(hash({name}))" for name in _columns_of(table))
    try:
        connection.execute(f"SELECT {columns} FROM {scan([path])}")
    except (EngineError, UnicodeDecodeError):
        return "it is not the Parquet that it should be"
    return None


@cache
def _columns_of(table: str) -> list[str]:
    with connect() as connection:
        connection.execute(f"CREATE VIEW {WINDOW_FILES} AS {window_files([])}")
        return list(connection.sql(daily_tables(DUCKDB)[table]).columns)


def _fault(connection: Connection, path: Path) -> str | None:
    if not (promised := layout.promised_checksum(path.name)):
        table = path.parent.name
        return reading_fault(connection, path, table if table in TABLES else WINDOW_FILES)
    try:
        return None if layout.checksum(path.read_bytes()) == promised else "wrong checksum"
    except OSError as error:
        return error.strerror


def _keys(place: Place, root: str, wanted: Sequence[str], span: Span) -> Iterator[str]:
    # A window is filed under the day on which it starts.
    first, last = layout.date_of(max(span.since_ns - DAY_NS, 0)), layout.date_of(span.until_ns)
    for service in wanted:
        for folder in place.folders(f"{root}/service={service}"):
            if f"date={first}" <= folder <= f"date={last}":
                entries = place.list(f"{root}/service={service}/{folder}")
                yield from (entry.key for entry in entries)


def parts_of(done: BatchKey, data: bytes) -> dict[str, list[BatchKey]]:
    parts = defaultdict(list)
    for table, names in msgspec.convert(json.loads(data), _Done).tables.items():
        parts[table] = [done._replace(table=table, name=name) for name in names]
        if any(layout.parse(part.key) != part for part in parts[table]):
            raise ValueError(table)
    return parts
