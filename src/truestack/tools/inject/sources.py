"""Finds the dumps of a recording, and reads from each what code was where, and from when."""

import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from truestack.errors import FormatError
from truestack.formats.jitdump import Load, Move
from truestack.tools.dump_file import DumpFile, Function
from truestack.tools.inject.perf_recording import Recording

Notify = Callable[[str], None]

_DUMP_NAME = re.compile(r"jit-(\d+)[^/]*\.dump")
_DELETED = " (deleted)"
_HIGHEST_ADDRESS = 2**63
# How long before the first sample the last load of a live dump may have been.
_START_UP_NS = 60 * 10**9


class Placement(NamedTuple):
    """A function at one address, from one time on. A move makes a second one."""

    time: int
    address: int
    size: int
    function: Function

    @property
    def end(self) -> int:
        return self.address + self.size


class Source(NamedTuple):
    dump: DumpFile
    # The processes that mapped the dump, each with the time when it did.
    markers: dict[int, int]
    # In order of time.
    placements: list[Placement]


def find_sources(recording: Recording, folder: Path, notify: Notify) -> Iterator[Source]:
    """`folder` holds the recording, and so perhaps dumps that were copied along with it."""
    markers: dict[Path, dict[int, int]] = {}
    for mapping in recording.mappings:
        path = Path(mapping.event.path.removesuffix(_DELETED))
        if _DUMP_NAME.fullmatch(path.name):
            markers.setdefault(path, {}).setdefault(mapping.event.pid, mapping.event.time)
    for path, pids in markers.items():
        found = _first_file([path, folder / path.name, folder / f"{path.name}.gz"])
        if found is None:
            notify(f"{path} is gone; copy it to {folder} to name the code of process {min(pids)}")
        elif dump := _read(found, notify):
            yield Source(dump, pids, _placements(dump, recording, min(pids.values()), notify))
    unmarked = recording.pids.difference(*markers.values())
    folders = [folder, Path(os.environ.get("JITDUMPDIR", ".")), Path(tempfile.gettempdir())]
    for pid in sorted(unmarked):
        found = _first_file([each / f"jit-{pid}.dump" for each in folders])
        if found and (dump := _read(found, notify)) and _overlaps_in_time(dump, recording):
            notify(f"process {pid} never mapped {found} as executable; it is used by its name")
            yield Source(dump, {pid: 0}, _placements(dump, recording, 0, notify))


def _first_file(paths: list[Path]) -> Path | None:
    return next((path for path in paths if os.path.isfile(path)), None)


def _read(path: Path, notify: Notify) -> DumpFile | None:
    try:
        dump = DumpFile(path)
    except FormatError as error:
        notify(f"{error}; it is skipped")
        return None
    except OSError as error:
        notify(f"cannot read {path}: {error.strerror}; it is skipped")
        return None
    if not dump.functions:
        notify(f"{path} {'holds no code' if dump.header else 'is empty'}; it is skipped")
        return None
    for damage in dump.damage[:1]:
        notify(f"{path}, at offset {damage.offset}: {damage.cause}; all whole records are used")
    return dump


def _overlaps_in_time(dump: DumpFile, recording: Recording) -> bool:
    """Process ids are reused, so a name alone may be that of an old file."""
    earliest = recording.first_time - _START_UP_NS
    return any(earliest <= each.load.time <= recording.last_time for each in dump.functions)


def _placements(
    dump: DumpFile, recording: Recording, opened: int, notify: Notify
) -> list[Placement]:
    functions = iter(dump.functions)
    by_index: dict[int, Function] = {}
    by_address: dict[int, Function] = {}
    placements = []
    convert = _clock(dump, recording)
    undated = False
    for record in dump.records:
        function: Function | None
        if isinstance(record, Load):
            function = by_index[record.code_index] = next(functions)
            address = record.address
        elif isinstance(record, Move):
            function = by_address.pop(record.old_address, None) or by_index.get(record.code_index)
            address = record.new_address
        else:
            continue
        if function and function.load.size and address + function.load.size < _HIGHEST_ADDRESS:
            by_address[address] = function
            moment = convert(record.time) if record.time else opened
            undated |= moment is None
            # Perf applies a record of time 0 at once, before older ones that it still holds back.
            moment = max(opened if moment is None else moment, 1)
            placements.append(Placement(moment, address, function.load.size, function))
    if undated:
        notify(
            f"the times in {dump.path} are not on the recording's clock, so a reused address gets"
            " its last name; record with -k mono, and run `truestack check` on the dump"
        )
    return sorted(placements, key=lambda placement: placement.time)


def _clock(dump: DumpFile, recording: Recording) -> Callable[[int], int | None]:
    """Turns a record's time into the recording's, or into None if that cannot be done."""
    data, cycles = recording.data, recording.cycle_conversion
    if not recording.has_times:
        return lambda _: None
    if dump.uses_cycle_counter:
        if cycles and cycles.multiplier and cycles.shift < 64 and data.clock_id is None:
            return cycles.time
        return lambda _: None

    def convert(moment: int) -> int | None:
        since_epoch = dump.wall_clock_ns(moment)
        if since_epoch is None:
            return moment if data.clock_id == time.CLOCK_MONOTONIC else None
        if data.wall_clock is None:
            return None
        return since_epoch - data.wall_clock.since_epoch_ns + data.wall_clock.sample_time_ns

    return convert
