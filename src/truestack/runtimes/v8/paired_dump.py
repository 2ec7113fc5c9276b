"""V8's jitdump, matched with its logs.

The logs say what code is, and lose nothing when the process is killed. The dump holds the code's
instructions and ties the logs' times to ours. It names only code that the logs lack.
"""

import os
from collections import deque
from typing import NamedTuple, TypeVar

from truestack.formats.jitdump import Load
from truestack.model.code import CodeLoaded
from truestack.runtimes.jitdump import JitdumpFile
from truestack.runtimes.v8.builtins import Builtin
from truestack.runtimes.v8.clock import LogClock
from truestack.runtimes.v8.code import (
    JsCode,
    MachineCode,
    ProcessContext,
    Stub,
    WasmCode,
    wasm_frame,
)
from truestack.runtimes.v8.code_table import CodeRow
from truestack.runtimes.v8.extents import Extents
from truestack.runtimes.v8.labels import labelled_code
from truestack.runtimes.v8.row_objects import LoggedCode

_T = TypeVar("_T")
# By address and size. Addresses are reused, and both files keep the order in which they were.
_Waiting = dict[tuple[int, int], list[_T]]

_BUILTIN_LABELS = ("Builtin:", "BytecodeHandler:")
# Both files are read in step, so that no more lines than this wait for their records.
_MOST_WAITING = 8192
_MOST_OVERDUE = 8
# In place of an offset, for code that was logged before the first sample.
IN_HISTORY = -1
# How far a log's clock may be off before any of its lines has been paired.
_UNPAIRED_CLOCK_SLACK_NS = 50_000_000


class _Dumped(NamedTuple):
    time: int
    label: str
    offset: int
    # They keep the instructions in a dump that is being freed.
    extents: object


class PairedDump:
    def __init__(self, context: ProcessContext, *, dates_logs: bool) -> None:
        self.never_logged = 0
        self.has_code = False
        # The time of the latest record that had no line.
        self.unlogged_until = 0
        # Lines may be read before the dump's marker is, so they wait here without it.
        self.dump: JitdumpFile | None = None
        self._context, self._dates_logs = context, dates_logs
        self._extents: Extents | None = None
        self._only_logged: _Waiting[tuple[CodeLoaded, LogClock]] = {}
        self._only_dumped: _Waiting[_Dumped] = {}
        # By start: the sizes of code from before the first sample that has no record yet, and the
        # offset of the last that has one.
        self._old_sizes: dict[int, list[int]] = {}
        self._old_offsets: dict[int, int] = {}
        self._lines_waiting = 0
        # The last that were counted as never logged. Their threads may only have lost the CPU.
        self._given_up: deque[tuple[int, int]] = deque(maxlen=_MOST_OVERDUE)
        # Every isolate repeats the builtins, so their records pair with no line in particular.
        self._builtin_offsets: dict[int, int] = {}
        self._builtin_extents: set[object] = set()

    def open(self, dump: JitdumpFile | None, *, may_free: bool) -> None:
        """With `may_free`, the instructions of code that nothing refers to are freed."""
        self.dump = dump
        self._extents = Extents(dump.file) if dump and may_free else None

    def logged(self, event: CodeLoaded, clock: LogClock) -> None:
        key = event.start, event.size
        if key in self._only_dumped:
            dumped = _take(self._only_dumped, key)
            self._pair(event, clock, dumped.time, dumped.label, dumped.offset, dumped.extents)
        else:
            if self._given_up and key in self._given_up:
                self._given_up.remove(key)
                self.never_logged -= 1
            self._only_logged.setdefault(key, []).append((event, clock))
            self._lines_waiting += 1

    def logged_long_ago(self, rows: list[CodeRow]) -> None:
        """As `logged`, at a fraction of the cost. Such code has its instructions `IN_HISTORY`."""
        for row in rows:
            start, size = row.start, row.size
            if self._only_dumped and (start, size) in self._only_dumped:
                self._old_offsets[start] = _take(self._only_dumped, (start, size)).offset
            else:
                self._old_sizes.setdefault(start, []).append(size)
                self._lines_waiting += 1

    def keep_up(self) -> None:
        """For between the pieces of a long log."""
        while self._lines_waiting > _MOST_WAITING:
            if self.dump is None or not self._read_portion(self.dump, False, has_logs=True):
                self._drop_oldest_lines()
                return

    def read(self, final: bool, *, has_logs: bool) -> bool:
        """Reads to the end; true if some record has no log line yet."""
        while self.dump is not None and self._read_portion(self.dump, final, has_logs=has_logs):
            pass
        return bool(self._only_dumped)

    def unlogged_code(self) -> list[CodeLoaded]:
        events = []
        for (start, size), loads in self._only_dumped.items():
            for dumped in loads:
                code = labelled_code(self._context, start, size, dumped.label)
                code.dump_offset, code.dump_extents = dumped.offset, dumped.extents
                if isinstance(code, JsCode):
                    self.never_logged += 1
                    self._given_up.append((start, size))
                # A log may yet give all builtins as one block, which a later one would displace.
                time = 0 if isinstance(code, Builtin) else dumped.time
                events.append(CodeLoaded(time, start, size, code, isinstance(code, Stub)))
        self._only_dumped.clear()
        return events

    def instructions(self, code: MachineCode) -> bytes | None:
        offset = code.dump_offset or self._builtin_offsets.get(code.start)
        if offset == IN_HISTORY:
            is_waiting = code.start in self._old_sizes
            offset = None if is_waiting else self._old_offsets.get(code.start)
        if offset is None or self.dump is None:
            return None
        return os.pread(self.dump.file.fileno(), code.size, offset)

    def close(self) -> None:
        if self.dump is not None:
            self.dump.file.close()
        # An ended process waits long for the collector, and these are most of its size.
        self.dump = None
        self._builtin_offsets.clear()
        self._only_logged.clear()
        self._old_sizes, self._old_offsets = {}, {}

    def _read_portion(self, dump: JitdumpFile, final: bool, *, has_logs: bool) -> bool:
        """Whether the file has more."""
        records, has_more = dump.portion(final)
        builtins, only_logged, old_sizes = self._builtin_offsets, self._only_logged, self._old_sizes
        for record in records:
            if type(record) is not Load:
                continue
            self.has_code = True
            if record.address in builtins:  # again, or a function with no code of its own
                continue
            end = record.offset + record.length
            offset = end - record.size
            sizes = old_sizes.get(record.address)
            if sizes and sizes[0] == record.size and not (only_logged and self._is_older(record)):
                self._old_offsets[record.address] = offset
                self._lines_waiting -= 1
                del sizes[0]
                if not sizes:
                    del old_sizes[record.address]
                continue
            extents = self._extents and self._extents.holding(offset, end)
            if record.name.startswith(_BUILTIN_LABELS):
                builtins[record.address] = offset
                self._builtin_extents.add(extents)
                if has_logs:
                    continue
            key = record.address, record.size
            time = dump.sample_time(record.time)
            while key in only_logged:
                event, clock = _take(only_logged, key)
                self._lines_waiting -= 1
                # A damaged dump loses records, and each later one here would pair wrongly.
                if not clock.precedes(event.time, time):
                    self._pair(event, clock, time, record.name, offset, extents)
                    break
            else:
                self.unlogged_until = max(self.unlogged_until, time)
                dumped = _Dumped(time, record.name, offset, extents)
                self._only_dumped.setdefault(key, []).append(dumped)
        return has_more

    def _is_older(self, record: Load) -> bool:
        """Whether it is of the first lines of a log, which date it and so are never history."""
        lines = self._only_logged.get((record.address, record.size))
        if lines is None or self.dump is None:
            return False
        # Each isolate counts from its own start, so only the samples' clock can order them.
        event, clock = lines[0]
        written = self.dump.sample_time(record.time)
        return clock.began + event.time <= written + _UNPAIRED_CLOCK_SLACK_NS

    def _drop_oldest_lines(self) -> None:
        """The dump has no more for now. No buffer holds this many records, so they never come."""
        waiting = self._only_logged
        if len(waiting) > 4 * _MOST_WAITING:
            for key in list(waiting)[: len(waiting) // 2 + 1]:
                self._lines_waiting -= len(waiting.pop(key))

    def _pair(
        self,
        event: CodeLoaded,
        clock: LogClock,
        time: int,
        label: str,
        offset: int,
        extents: object,
    ) -> None:
        code = event.code
        if self._dates_logs and not clock.is_settled:
            clock.saw_in_both(time, event.time)
        if type(code) is LoggedCode:
            code.take_instructions(offset, extents)
        elif isinstance(code, MachineCode):
            code.dump_offset, code.dump_extents = offset, extents
            if isinstance(code, WasmCode):
                code.frame = code.frame._replace(tier=wasm_frame(label).tier)


def _take(waiting: _Waiting[_T], key: tuple[int, int]) -> _T:
    queue = waiting[key]
    if len(queue) == 1:
        del waiting[key]
    return queue.pop(0)
