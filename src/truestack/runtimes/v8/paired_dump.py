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
from truestack.runtimes.v8.builtins import Builtin, BuiltinBlock
from truestack.runtimes.v8.clock import LogClock
from truestack.runtimes.v8.code import (
    JsCode,
    MachineCode,
    Stub,
    Surroundings,
    WasmCode,
    wasm_frame,
)
from truestack.runtimes.v8.labels import labelled_code

_T = TypeVar("_T")
# By address and size. Addresses are reused, and both files keep the order in which they were.
_Waiting = dict[tuple[int, int], deque[_T]]

_BUILTIN_LABELS = ("Builtin:", "BytecodeHandler:")


class _Dumped(NamedTuple):
    time: int
    label: str
    offset: int


class PairedDump:
    def __init__(self, around: Surroundings, *, dates_logs: bool) -> None:
        self.never_logged = 0
        self.has_code = False
        # Lines may be read before the dump's marker is, so they wait here without it.
        self.dump: JitdumpFile | None = None
        self._around, self._dates_logs = around, dates_logs
        self._only_logged: _Waiting[tuple[CodeLoaded, LogClock]] = {}
        self._only_dumped: _Waiting[_Dumped] = {}
        # Every isolate repeats the builtins, so their records pair with no line in particular.
        self._builtin_offsets: dict[int, int] = {}

    def logged(self, event: CodeLoaded, clock: LogClock) -> None:
        if isinstance(event.code, (Builtin, BuiltinBlock)):
            return
        key = event.start, event.size
        if key in self._only_dumped:
            self._pair(event, clock, _take(self._only_dumped, key))
        else:
            self._only_logged.setdefault(key, deque()).append((event, clock))

    def read(self, final: bool, *, has_logs: bool) -> bool:
        """Reads to the end; true if some record has no log line yet."""
        if self.dump is None:
            return False
        for record in self.dump.records(final):
            if not isinstance(record, Load):
                continue
            self.has_code = True
            key, offset = (record.address, record.size), record.offset + record.length - record.size
            if has_logs and record.name.startswith(_BUILTIN_LABELS):
                self._builtin_offsets[record.address] = offset
                continue
            if record.address in self._builtin_offsets:  # a function with no code of its own
                continue
            dumped = _Dumped(self.dump.sample_time(record.time), record.name, offset)
            self._drop_lines_without_record(key, dumped.time)
            if key in self._only_logged:
                self._pair(*_take(self._only_logged, key), dumped)
            else:
                self._only_dumped.setdefault(key, deque()).append(dumped)
        return bool(self._only_dumped)

    def unlogged_code(self) -> list[CodeLoaded]:
        events = []
        for (start, size), loads in self._only_dumped.items():
            for dumped in loads:
                code = labelled_code(self._around, start, size, dumped.label)
                code.dump_offset = dumped.offset
                self.never_logged += isinstance(code, JsCode)
                events.append(CodeLoaded(dumped.time, start, size, code, isinstance(code, Stub)))
        self._only_dumped.clear()
        return events

    def instructions(self, code: MachineCode) -> bytes | None:
        offset = code.dump_offset or self._builtin_offsets.get(code.start)
        if offset is None or self.dump is None:
            return None
        return os.pread(self.dump.file.fileno(), code.size, offset)

    def close(self) -> None:
        if self.dump is not None:
            self.dump.file.close()
        # An ended process waits long for the collector, and these are most of its size.
        self.dump = None
        self._builtin_offsets.clear()

    def _drop_lines_without_record(self, key: tuple[int, int], time: int) -> None:
        """A damaged dump loses records, and each later one at that address would pair wrongly."""
        while key in self._only_logged:
            event, clock = self._only_logged[key][0]
            if not clock.precedes(event.time, time):
                return
            _take(self._only_logged, key)

    def _pair(self, event: CodeLoaded, clock: LogClock, dumped: _Dumped) -> None:
        code = event.code
        if self._dates_logs:
            clock.saw_in_both(dumped.time, event.time)
        if isinstance(code, MachineCode):
            code.dump_offset = dumped.offset
        if isinstance(code, WasmCode):
            code.frame = code.frame._replace(tier=wasm_frame(dumped.label).tier)


def _take(waiting: _Waiting[_T], key: tuple[int, int]) -> _T:
    first = waiting[key].popleft()
    if not waiting[key]:
        del waiting[key]
    return first
