"""Follows a perf map, which names JIT code but gives neither times nor unwinding information."""

import time
from collections.abc import Callable, Sequence
from typing import BinaryIO

from truestack.formats.perf_map import PerfMapReader
from truestack.model.code import Code, CodeEvent, CodeLoaded, Step
from truestack.model.events import Mapped
from truestack.model.frames import Frame
from truestack.runtimes.target import Host, new_chunks
from truestack.unwind.code_map import LARGEST_CODE, CodeMap

REUSED = "the perf map has no times, and gives this address to more than one function"


class _Doubted(Code):
    def __init__(self, code: Code) -> None:
        self._code = code

    def frames(self, offset: int) -> Sequence[Frame]:
        return [frame._replace(unsure=REUSED) for frame in self._code.frames(offset)]

    def step(self, offset: int, interrupted: bool) -> Step:
        return self._code.step(offset, interrupted)


class PerfMapFollower:
    def __init__(self, host: Host, make_code: Callable[[int, int, str], Code]) -> None:
        self.found = False
        # Announces a map that is not in the usual place.
        self.marker: Mapped | None = None
        self._host, self._make_code = host, make_code
        self._file: BinaryIO | None = None
        self._reader = PerfMapReader()
        self._last_read = 0
        self._placed = CodeMap()
        # By start, with whether other code has had the address.
        self._names: dict[int, tuple[str, bool]] = {}

    def read(self, final: bool) -> list[CodeEvent]:
        if not self.found:
            target, marker = self._host.target, self.marker
            self._file = target.open_mapped(marker) if marker else target.open_perf_map()
            self.found = self._file is not None
        if self._file is None:
            return []
        # While recording, a line was written after the read that did not find it.
        since = self._last_read
        self._last_read = time.monotonic_ns() if self._host.target.live else 0
        entries = [entry for chunk in new_chunks(self._file) for entry in self._reader.feed(chunk)]
        if final:
            entries += self._reader.finish()
            if self._reader.skipped:
                self._host.builder.warn("Some lines of a perf map are damaged, and were skipped.")
        events: list[CodeEvent] = []
        placed, names = self._placed, self._names
        for start, size, name in entries:
            if 0 < size <= LARGEST_CODE:
                earlier = [names[each.start] for each in placed.clear(start, start + size)]
                reused = any(was_reused or other != name for other, was_reused in earlier)
                code = self._make_code(start, size, name)
                placed.load(start, size, code)
                names[start] = name, reused
                at_first = _Doubted(code) if reused else code
                events.append(CodeLoaded(since, start, size, at_first, announced_late=True))
                # The change came at some time before this read.
                if reused and self._last_read:
                    events.append(CodeLoaded(self._last_read, start, size, code))
        return events

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
