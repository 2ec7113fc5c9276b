"""A whole jitdump, with each load joined to the records that were meant for it."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from truestack import arch
from truestack.errors import FormatError
from truestack.formats.input import Input
from truestack.formats.jitdump import (
    FLAG_ARCH_TIMESTAMP,
    Damage,
    DebugInfo,
    Header,
    Load,
    Record,
    Unwinding,
)
from truestack.formats.jitdump_reader import JitdumpReader
from truestack.formats.positions_file import SUFFIX
from truestack.tools.positions_beside import PositionsFile
from truestack.tools.unwinding_records import Tables, read_tables

# No machine has been up for 31 years, and every wall clock in nanoseconds is past this.
_LONGEST_UPTIME_NS = 10**18
_DAY_US = 86_400 * 10**6
_CHUNK = 16 << 20


@dataclass(slots=True)
class Function:
    """A load and the records meant for it. `tables` is `unwinding` decoded, so `take` sets both."""

    load: Load
    unwinding: Unwinding | None = None
    tables: Tables | None = None
    lines: DebugInfo | None = None

    @property
    def code(self) -> bytes:
        """As the writer meant it. Padding of zeros belongs to the name; any other is code."""
        load = self.load
        if load.padding and any(load.padding):
            return (load.padding + load.code)[: load.size]
        return load.code

    def take(self, unwinding: Unwinding | None) -> None:
        self.unwinding = unwinding
        self.tables = None if unwinding is None else read_tables(unwinding, self.load)


class DumpFile:
    """Raises FormatError only for a file that is not a jitdump at all."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: list[Record] = []
        reader = JitdumpReader()
        self._modified_us = 0
        try:
            self._read(reader)
        except FormatError as error:
            hint = ""
            if path.suffix == SUFFIX:
                hint = f"; a positions file is read with its dump, {path.with_suffix('.dump')}"
            raise FormatError(f"cannot read {path}: {error}{hint}") from None
        self.header: Header | None = reader.header
        self.damage: list[Damage] = reader.damage
        self.functions: list[Function] = []
        # Records that describe no load.
        self.orphans: list[Unwinding | DebugInfo] = []
        self._join_unwinding()
        self._join_lines()

    @property
    def is_cut(self) -> bool:
        return bool(self.damage) and self.damage[-1].kind == "cut"

    @cached_property
    def positions(self) -> PositionsFile | None:
        return PositionsFile.beside(self.path) if self.path.is_file() else None

    @cached_property
    def architecture(self) -> arch.Architecture | None:
        """None for a processor that truestack does not know."""
        if self.header and self.header.elf_machine:
            return arch.BY_ELF_MACHINE.get(self.header.elf_machine)
        columns = Counter(
            entry.fde.cie.return_column
            for function in self.functions
            if function.tables
            for entry in function.tables.entries
        )
        known = [each for each in arch.BY_NAME.values() if each.return_column in columns]
        return max(known, key=lambda each: columns[each.return_column], default=None) or arch.host()

    @property
    def elf_machine(self) -> int:
        if self.architecture:
            return self.architecture.elf_machine
        return self.header.elf_machine % 2**16 if self.header else 0

    @property
    def uses_cycle_counter(self) -> bool:
        return bool(self.header and self.header.flags & FLAG_ARCH_TIMESTAMP)

    def wall_clock_ns(self, time: int) -> int | None:
        """The time since 1970, if that is what a record's time counts."""
        if self.uses_cycle_counter:
            return None
        if time > _LONGEST_UPTIME_NS:
            return time
        # Microseconds since 1970 look like three weeks of uptime, but they match the file's date.
        return time * 1000 if time and abs(time - self._modified_us) < _DAY_US else None

    def _read(self, reader: JitdumpReader) -> None:
        if self.path.is_file():
            status = self.path.stat()
            self._modified_us = status.st_mtime_ns // 1000
            if not status.st_size:
                return
        with ExitStack() as cleanup, Input(self.path, cleanup).file().open("rb") as file:
            while chunk := file.read(_CHUNK):
                self.records += reader.feed(chunk)
        self.records += reader.finish()

    def _join_unwinding(self) -> None:
        pending: Unwinding | None = None
        # Where a run of loads began that are each followed by one unwinding record.
        run_start: int | None = None
        for record in self.records:
            if isinstance(record, Unwinding):
                if pending is not None:
                    self._end_run(run_start, pending)
                    run_start = None
                pending = record
            elif isinstance(record, Load):
                if pending is None:
                    self._end_run(run_start, None)
                    run_start = len(self.functions)
                self.functions.append(Function(record))
                self.functions[-1].take(pending)
                pending = None
        self._end_run(run_start, pending)

    def _end_run(self, start: int | None, spare: Unwinding | None) -> None:
        """Gives each record of a run to the load before it, if that is where the records fit."""
        run = [] if start is None else self.functions[start:]
        following = [*(function.unwinding for function in run[1:]), spare]
        if run and any(following):
            fit_after = sum(bool(f.tables and f.tables.fits(f.load.size)) for f in run)
            fit_before = sum(
                read_tables(record, function.load).fits(function.load.size)
                for function, record in zip(run, following, strict=True)
                if record
            )
            # The last record of a cut file lacks its load for a plainer reason.
            lost_load = spare is not None and self.is_cut and spare is self.records[-1]
            if fit_before - lost_load > fit_after:
                for function, record in zip(run, following, strict=True):
                    function.take(record)
                return
        if spare is not None:
            self.orphans.append(spare)

    def _join_lines(self) -> None:
        functions = iter(self.functions)
        latest: dict[int, Function] = {}
        waiting: dict[int, DebugInfo] = {}
        last: DebugInfo | None = None
        for record in self.records:
            if isinstance(record, DebugInfo):
                if record.address in waiting:
                    self.orphans.append(waiting[record.address])
                last = waiting[record.address] = record
            elif isinstance(record, Load):
                function = latest[record.address] = next(functions)
                function.lines = waiting.pop(record.address, None)
                # Perf goes by order alone, so a table's own address may be anything.
                if function.lines is None and last and last.address not in latest:
                    function.lines = (
                        waiting.pop(last.address, None) if _covers(last, record) else None
                    )
                last = None
        for record in waiting.values():
            if (earlier := latest.get(record.address)) and earlier.lines is None:
                earlier.lines = record
            else:
                self.orphans.append(record)


def _covers(lines: DebugInfo, load: Load) -> bool:
    return any(0 <= row.address - load.address < load.size for row in lines.rows())
