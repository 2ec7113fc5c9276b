"""Imports a V8 log alone: its deopts, and the ticks of --prof if it has them."""

import mmap
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from truestack import arch
from truestack.cache import memo
from truestack.errors import FormatError
from truestack.formats import v8_log
from truestack.formats.elf import ElfFile
from truestack.formats.v8_log import SharedLibrary, Tick
from truestack.model.builder import ProfileBuilder
from truestack.model.code import BytecodeLoaded, Code, CodeEvent, CodeFreed, CodeLoaded, CodeMoved
from truestack.model.frames import Frame
from truestack.model.profile import End, Process, Profile, Run, Thread
from truestack.model.reports import Reports
from truestack.pipeline.binary import Binary, MissingBinary
from truestack.runtimes.v8 import advice, ticks
from truestack.runtimes.v8.builtins import Builtin, BuiltinBlock
from truestack.runtimes.v8.code import ProcessContext
from truestack.runtimes.v8.isolate import Isolate, SamplerRecord
from truestack.runtimes.v8.row_objects import LoggedCode
from truestack.runtimes.v8.scripts import Scripts
from truestack.unwind.code_map import LARGEST_CODE, CodeMap

_DEFAULT_INTERVAL_US = 1000
_CACHED_CALLERS = 1 << 13


def import_v8_log(chunks: Iterable[bytes]) -> Profile:
    log = _TickLog()
    for chunk in chunks:
        log.take(log.isolate.feed(chunk))
    log.take(log.isolate.finish())
    return log.finish()


class _TickLog:
    """Lines are in order of time, so each tick is named by the code that precedes it."""

    def __init__(self) -> None:
        self._builder = builder = ProfileBuilder(Run("v8-log", events=["tick"]))
        self._reports = Reports(builder.texts)
        self._scripts = Scripts(self._reports, _read_file)
        context = ProcessContext(arch.host(), self._reports, lambda _: None, set())
        self.isolate = Isolate(context, self._scripts)
        # A tick gives an address inside bytecode, as it does for other code.
        self.isolate.table.announces_bytecode = True
        self._process = builder.add_process(Process(None, "v8"))
        self._thread = builder.add_thread(Thread(self._process, None, None))
        self._code = CodeMap()
        self._libraries: list[SharedLibrary] = []
        self._builtins = range(0)
        self._named: dict[tuple[int, bool], list[Frame]] = {}
        self._callers: dict[tuple[tuple[int, ...], End], int] = {}
        self._interval_us = _DEFAULT_INTERVAL_US
        self._ticks = self._last_tick_us = 0

    def take(self, records: Iterable[CodeEvent | SamplerRecord]) -> None:
        for record in records:
            if isinstance(record, Tick):
                self._tick(record)
            elif isinstance(record, SharedLibrary):
                self._libraries.append(record)
            elif isinstance(record, v8_log.ProfilerStart):
                self._interval_us = min(max(record.interval_us, 1), 10**9)
            else:
                self._apply(record)

    def finish(self) -> Profile:
        builder, isolate = self._builder, self.isolate
        isolate.report(0, is_complete=True)
        isolate.warn_of_oddities()
        self._scripts.report()
        builder.run.deopts_logged = isolate.has_deopts
        builder.run.wall_ns = max(isolate.table.time, 1000 * self._last_tick_us) or None
        builder.run.rate_hz = 1e6 / self._interval_us if self._ticks else None
        advice.tell_of_lone_log(self._reports, isolate, has_ticks=self._ticks > 0)
        builder.add_reports(self._reports, self._process)
        memo.save_all()
        return builder.build(0)

    def _apply(self, event: CodeEvent) -> None:
        self._callers.clear()
        if isinstance(event, CodeMoved | CodeFreed):
            self._named.clear()
            for old in self._code.clear(event.start, event.start + 1):
                if isinstance(event, CodeMoved) and old.code is not None:
                    self._code.load(event.destination, old.end - old.start, old.code)
        elif isinstance(event, CodeLoaded | BytecodeLoaded) and 0 < event.size <= LARGEST_CODE:
            hides_a_binary = self._code.mapping_at(event.start) is not None
            if isinstance(event.code, (Builtin, BuiltinBlock)):
                self._extend_builtins(event.start, event.start + event.size)
            if self._code.load(event.start, event.size, event.code) or hides_a_binary:
                self._named.clear()

    def _extend_builtins(self, start: int, end: int) -> None:
        known = self._builtins or range(start, end)
        self._builtins = range(min(known.start, start), max(known.stop, end))

    def _tick(self, tick: Tick) -> None:
        if self._libraries:
            self._map_libraries()
        frames, end = ticks.top_of(tick, self.isolate.version, self._frames_at)
        stack = self._builder.stacks.add(
            map(self._builder.frame, reversed(frames)), self._callers_node(tick, end)
        )
        self._ticks += 1
        self._last_tick_us = max(self._last_tick_us, tick.time)
        self._builder.run.lost += tick.overflowed
        weight_ns = 1000 * self._interval_us
        self._builder.add_sample(1000 * max(tick.time, 0), weight_ns, self._thread, stack, end=end)

    def _callers_node(self, tick: Tick, end: End) -> int:
        if (node := self._callers.get((tick.callers, end))) is None:
            if len(self._callers) == _CACHED_CALLERS:
                self._callers.clear()
            frames = ticks.callers_of(tick, self._frames_at)
            node = self._callers[tick.callers, end] = self._builder.stack(reversed(frames), end)
        return node

    def _frames_at(self, address: int, is_return: bool) -> list[Frame]:
        if frames := self._named.get((address, is_return)):
            return frames
        logged, placement = address, self._code.find(address)
        if placement is None and (code_range := self.isolate.code_range):
            logged = ticks.in_logged_builtins(address, code_range, self._builtins)
            placement = self._code.find(logged)
        if placement is None or placement.code is None:
            return []
        code = placement.code.made if isinstance(placement.code, LoggedCode) else placement.code
        offset = logged - placement.base
        frames = self._named[address, is_return] = list(
            code.frames(ticks.offset_in(code, offset, is_return))
        )
        return frames

    def _map_libraries(self) -> None:
        self._callers.clear()
        libraries, self._libraries = self._libraries, []
        binaries = {path: _binary(path, libraries) for path in {each.path for each in libraries}}
        # V8 gives as the start the address of file offset 0, so one copy may reach over another.
        for library in sorted(libraries, key=lambda each: -each.end):
            if library.start < library.end and not ticks.is_anonymous(library.path):
                size = library.end - library.start
                self._code.map(library.start, size, 0, binaries[library.path])


def _binary(path: str, libraries: list[SharedLibrary]) -> Code:
    """A log has no build ids, so a file counts as the same if its code ends at the same offset."""
    ends = {each.end - each.start for each in libraries if each.path == path}
    with suppress(OSError, ValueError, FormatError):
        elf = ElfFile.open(path)
        for load in elf.loads:
            end = load.offset + load.file_size
            if load.executable and any(0 <= each - end < mmap.PAGESIZE for each in ends):
                return Binary(arch.BY_ELF_MACHINE.get(elf.machine) or arch.host(), elf, path, "/")
    return MissingBinary(arch.host(), path)


def _read_file(path: str) -> bytes | None:
    with suppress(OSError, ValueError):
        return Path(path).read_bytes() if Path(path).is_file() else None
    return None
