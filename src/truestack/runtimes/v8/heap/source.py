"""The code source that reads a live process's memory, for all that its log does not tell."""

import time
from functools import partial

from truestack.errors import FormatError
from truestack.model.code import (
    CodeAddress,
    CodeEvent,
    CodeLoaded,
    FoundCode,
    FoundCodeExpired,
    MoreToRead,
)
from truestack.model.events import END_OF_TIME, Mapped
from truestack.model.frames import Frame, Function
from truestack.model.reasons import Reason
from truestack.runtimes.code_source import CodeSource
from truestack.runtimes.target import Host
from truestack.runtimes.v8.builtins import BuiltinBlock
from truestack.runtimes.v8.code import JsCode, MachineCode, ProcessContext
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.heap import heap_reasons
from truestack.runtimes.v8.heap.build import Build, V8Binary
from truestack.runtimes.v8.heap.builtin_table import BuiltinRow, CodeRange, read_builtins
from truestack.runtimes.v8.heap.heaps import Heap
from truestack.runtimes.v8.heap.memory import Memory
from truestack.runtimes.v8.heap.objects import FunctionKey
from truestack.runtimes.v8.heap.reader import HeapReader
from truestack.runtimes.v8.heap.sightings import Interval
from truestack.runtimes.v8.scripts import Scripts

# A process that is starting has no heap yet. One that never gets any is searched ever less often.
_EAGER_SEARCHES, _SEARCH_INTERVAL_NS = 100, 2_000_000_000
_START_NS = 3_000_000_000


class HeapSource(CodeSource):
    """It announces only the builtins. All else is looked for when a walk comes to it.

    Its builtins take the place of the log's, and with them it names interpreted frames, from the
    time at which it is told to `take_over`.
    """

    name = "v8 memory"

    def __init__(self, host: Host, context: ProcessContext, scripts: Scripts) -> None:
        self._host, self._context, self._scripts = host, context, scripts
        self._binaries: list[V8Binary] = []
        self._mappings: list[Mapped] = []
        self._binary: V8Binary | None = None
        self._reader: HeapReader | None = None
        self._since: int | None = None
        self._builtins: list[BuiltinRow] = []
        self._placed = self._searches = self._next_search = self._surveys_of_heaps = 0
        self._was_readable = self._follows_log = False
        # The last survey: when it began, and what it found.
        self._surveyed, self._epochs = host.started, dict[Heap, int]()

    @property
    def is_naming(self) -> bool:
        return bool(self._builtins)

    @property
    def is_starting(self) -> bool:
        """It is too early to say that the process has no heap of a known layout."""
        is_young = time.monotonic_ns() < self._host.started + _START_NS
        return is_young and self._reader is not None and not self._builtins

    @property
    def known_until(self) -> int:
        """A collection may have come between the first samples and the first survey.

        Their frames can then vouch for their code, if a second survey finds no new scripts.
        """
        must_wait = self._surveys_of_heaps == 1 and self._builtins and any(self._epochs.values())
        return self._host.started if must_wait else END_OF_TIME

    @property
    def context(self) -> ProcessContext:
        """A builtin that is made with this has its interpreted frames named from memory."""
        return self._reader.context if self._reader and self._builtins else self._context

    @property
    def why_not(self) -> Reason:
        """For a live process, when it is not naming."""
        if self._started() is None:
            usual = heap_reasons.NO_DEBUG_CONSTANTS
            builds = (each.build for each in self._binaries)
            return next((x for x in builds if isinstance(x, Reason) and x != usual), usual)
        return heap_reasons.LAYOUT_DIFFERS if self._was_readable else heap_reasons.UNREADABLE

    def found_in(self, binary: V8Binary) -> None:
        """Where V8 is a library, the program that needs it is given too."""
        if self._host.target.live and binary not in self._binaries:
            self._binaries.append(binary)

    def new_memory(self) -> Memory | None:
        """For another reader, if the layout is known."""
        builds = (each.build for each in self._binaries)
        build = next((each for each in builds if isinstance(each, Build)), None)
        return Memory(build, self._host.target.read_memory) if build else None

    def take_over(self, time: int, *, from_log: bool = False) -> None:
        """A log that began after an earlier call has put its own builtins in the place of ours."""
        if self._since is None or (from_log and not self._follows_log):
            self._since, self._placed = time, 0
        self._follows_log |= from_log

    def mapped(self, mapping: Mapped, is_binary: bool) -> bool:
        if is_binary and any(mapping.path == each.path for each in self._binaries):
            self._mappings.append(mapping)
        return False

    def read(self, final: bool) -> list[CodeEvent]:
        if self._since is not None and not self._builtins:
            self._find_builtins()
        return [] if self._reader is None else self._new_builtins() + self._survey(self._reader)

    def take_discoveries(self) -> int:
        return self._reader.take_discoveries() if self._reader else 0

    def code_at(self, address: CodeAddress) -> FoundCode | None:
        reader = self._started()
        return reader.code_at(address) if reader else None

    def described(self, logged: JsCode) -> MachineCode | None:
        reader = self._started()
        return reader.described(logged) if reader else None

    def interpreted_regexp(self, builtin: Frame, *arguments: int | None) -> FoundCode | None:
        reader = self._started()
        return reader.regexps.interpreted_under(builtin, arguments) if reader else None

    def functions_among(self, identities: set[Function]) -> list[tuple[FunctionKey, JsFunction]]:
        return self._reader.functions.among(identities) if self._reader else []

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
        self._reader, self._binaries, self._epochs = None, [], {}

    def _started(self) -> HeapReader | None:
        for binary in self._binaries if self._reader is None else ():
            if isinstance(build := binary.build, Build):
                memory = Memory(build, self._host.target.read_memory)
                self._binary = binary
                self._reader = HeapReader(memory, self._context, self._scripts)
                break
        return self._reader

    def _find_builtins(self) -> None:
        """This also shows that the process has the layout of its version."""
        if (reader := self._started()) is None or time.monotonic_ns() < self._next_search:
            return
        self._searches += 1
        if self._searches > _EAGER_SEARCHES:
            self._next_search = time.monotonic_ns() + _SEARCH_INTERVAL_NS
        target = self._host.target
        self._was_readable = any(target.read_memory(x.start, 1) for x in self._mappings)
        # All of them, since what one did before it was first surveyed is not known.
        if self._binary and (heaps := reader.heaps.among(target.mapped_ranges())):
            ranges = [CodeRange(x.start, x.start + x.size, x.file_offset) for x in self._mappings]
            try:
                self._builtins = read_builtins(reader.memory, heaps[0], self._binary.elf, ranges)
            except FormatError:
                return

    def _new_builtins(self) -> list[CodeEvent]:
        """An isolate may map them again, near its own code."""
        if not (self._builtins and self._reader and self._binary and self._since is not None):
            return []
        mappings, self._placed = self._mappings[self._placed :], len(self._mappings)
        events: list[CodeEvent] = []
        for mapping in (each for each in mappings if each.path == self._binary.path):
            base, end = mapping.start - mapping.file_offset, mapping.file_offset + mapping.size
            rows = [
                (base + offset, size, name, is_handler)
                for offset, size, name, is_handler in self._builtins
                if mapping.file_offset <= offset < end
            ]
            if rows:
                block = BuiltinBlock(self._reader.context).extended(rows)
                when = max(mapping.time, self._since)
                events.append(CodeLoaded(when, block.start, block.end - block.start, block))
        return events

    def _survey(self, reader: HeapReader) -> list[CodeEvent]:
        """The samples between two surveys are of the epochs that those found, or of any between."""
        epochs, now = reader.heaps.survey(), time.monotonic_ns()
        reader.regexps.surveyed(epochs)
        reader.surveyed(() if self._since is None else epochs, now)
        earlier, before = self._surveyed, self._epochs
        living = {heap: epoch for heap, epoch in epochs.items() if not heap.has_ended}
        self._surveyed, self._epochs = now, living
        self._surveys_of_heaps += bool(epochs)
        if epochs == before:
            return []
        return [
            MoreToRead(earlier, partial(self._enter, reader, Interval(before, epochs, earlier))),
            MoreToRead(now, partial(self._enter, reader, Interval(living, living, now))),
        ]

    def _enter(self, reader: HeapReader, interval: Interval) -> list[CodeEvent]:
        reader.enter(interval)
        return [FoundCodeExpired(interval.start, misses_too=self.is_naming)]
