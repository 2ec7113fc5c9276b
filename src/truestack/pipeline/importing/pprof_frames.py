"""Makes frames of a pprof profile's locations, and knows its writers by what they write."""

import re
from collections import Counter
from enum import Enum, auto
from typing import Any

from truestack.formats.cpuprofile import CallFrame
from truestack.formats.pprof import PprofFile
from truestack.model.frames import GARBAGE_COLLECTOR, UNRESOLVED, Frame, Kind, marker
from truestack.pipeline.importing.inspector_files import (
    V8_DEPTH,
    V8_SUSPECT_DEPTH,
    frame_of,
    heap_frame,
)
from truestack.pipeline.importing.listed_stacks import NEVER, ONLY_IF_MARKED, Cuts
from truestack.pipeline.importing.placed_names import at_start, is_script, placed_frame
from truestack.pipeline.naming import UNKNOWN_CODE
from truestack.symbols.native import unknown_frame

_ANONYMOUS = re.compile(r"\(anonymous(?::L#(\d{1,9})(?::C#(\d{1,9}))?)?\)")
# The Node clients' own frames. Those below the first are called by nothing.
_NODE_CLIENT_ROOT = "Node.js"
_NODE_CLIENT_MARKERS = {
    "Garbage Collection": GARBAGE_COLLECTOR,
    "Non JS threads activity": marker("(other threads)"),
}
_GO_CPU_DEPTH = 64
# Go's other profiles keep 128 frames, or 32 before Go 1.23, and then drop the allocator's own.
_GO_DEPTHS, _GO_DROPPED, _GO_EXTRA = (32, 128), 8, 2
_USUAL_LIMITS = (16, 32, 64, 127, 128, 254, 255, 256, 512, 1024, 2048)


class Writer(Enum):
    OURS = auto()
    # Datadog's client for Node, on which Pyroscope's is built.
    NODE = auto()
    GO = auto()
    OTHER = auto()


class Locations:
    """`frames` has those of each location, by its id, outermost first."""

    def __init__(self, file: PprofFile, *, is_ours: bool, is_memory: bool) -> None:
        self._file, self._is_memory = file, is_memory
        tables = file.tables
        self._functions = {each.id: each for each in tables.function}
        self._mappings = {each.id: each for each in tables.mapping}
        files = {file.text(each.filename) or "" for each in tables.function}
        self._among_scripts = any(map(is_script, files))
        is_bare = not tables.mapping and not any(each.start_line for each in tables.function)
        if is_ours:
            self.writer = Writer.OURS
        elif is_bare and self._among_scripts:
            self.writer = Writer.NODE
        else:
            self.writer = Writer.GO if any(x.endswith(".go") for x in files) else Writer.OTHER
        self._has_running_lines = self.writer is not Writer.NODE or self._node_gave_running_lines()
        self.unnamed = sum(not each.line for each in tables.location)
        self.frames = {each.id: self._of_location(each) for each in tables.location}

    def cuts(self, deepest: int, *, is_cpu: bool) -> Cuts:
        """No writer marks a stack that it has cut. `deepest` is the most frames in any."""
        if self.writer is Writer.OURS:
            return ONLY_IF_MARKED
        if self.writer is Writer.NODE and not self._is_memory:
            return Cuts(V8_DEPTH, V8_SUSPECT_DEPTH)
        if self.writer is Writer.GO and is_cpu and deepest <= _GO_CPU_DEPTH + _GO_DROPPED:
            return Cuts(_GO_CPU_DEPTH, NEVER)
        if self.writer is Writer.GO:
            limit = next((each for each in _GO_DEPTHS if deepest <= each + _GO_EXTRA), deepest)
            return Cuts(limit - _GO_DROPPED, max(deepest - _GO_DROPPED, min(_USUAL_LIMITS)))
        # The limit was its user's choice. V8 may add one frame, `(deopt)`, beyond it.
        limit = next((each for each in (deepest - 1, deepest) if each in _USUAL_LIMITS), NEVER)
        return Cuts(limit, max(deepest - 1, 2) if self.writer is Writer.NODE else 1)

    def _node_gave_running_lines(self) -> bool:
        """Its option `lineNumbers` puts those where the functions' first lines would be."""
        lines = [line for each in self._file.tables.location for line in each.line]
        lines = [each for each in lines if each.function_id in self._functions]
        if any(each.line and not self._functions[each.function_id].filename for each in lines):
            return True
        uses = Counter(each.function_id for each in lines)
        return not self._is_memory and sum(n > 1 for n in uses.values()) > len(uses) / 8

    def _of_location(self, location: Any) -> list[Frame]:
        mapping = self._mappings.get(location.mapping_id)
        module = self._file.text(mapping.filename) if mapping else None
        if not location.line:
            if mapping and module and location.address >= mapping.memory_start:
                offset = location.address - mapping.memory_start + mapping.file_offset
                return [unknown_frame(module, offset)]
            return [UNKNOWN_CODE]
        frames: list[Frame] = []
        for line in reversed(location.line):
            function = self._functions.get(line.function_id)
            name = self._file.text(function.name or function.system_name) if function else None
            if function is None or name is None:
                frame: Frame | None = UNRESOLVED
            elif self.writer is Writer.NODE:
                frame = self._of_node(function, name, line)
            else:
                frame = self._of_other(function, name, line, module, location.mapping_id)
            frames += [frame._replace(inlined=bool(frames))] if frame else []
        return frames

    def _of_other(
        self, function: Any, name: str, line: Any, module: str | None, mapping_id: int
    ) -> Frame:
        file = self._file.text(function.filename) or None
        if self.writer is Writer.OURS:
            name = _without_place(name, file, function.start_line)
            # Our first mapping holds all that is in no binary.
            module = None if mapping_id == 1 and file != module else module
        frame = placed_frame(name, file, module or None, among_scripts=self._among_scripts)
        if frame.function.kind is Kind.MARKER:
            return frame
        frame = at_start(frame, function.start_line)
        return frame._replace(line=line.line or None, column=line.column or None)

    def _of_node(self, function: Any, name: str, line: Any) -> Frame | None:
        # Pyroscope's client puts the file and the line into the name, and keeps the plain one.
        name = self._file.text(function.system_name) or name
        file = self._file.text(function.filename) or ""
        if not file and name in (_NODE_CLIENT_ROOT, *_NODE_CLIENT_MARKERS):
            return _NODE_CLIENT_MARKERS.get(name)
        # For its own server, Datadog's can pack the column into the line's upper half.
        row, column = line.line % 2**32, line.column or line.line >> 32
        if anonymous := _ANONYMOUS.fullmatch(name):
            name, column = "", column or int(anonymous[2] or 0)
        start = (0, 0) if self._has_running_lines else (row, column)
        call = CallFrame(name, file, start[0] - 1, start[1] - 1)
        frame = heap_frame(call) if self._is_memory else frame_of(call)
        if self._has_running_lines and file:
            return frame._replace(line=row or None)
        return frame


def _without_place(name: str, file: str | None, line: int) -> str:
    """Our export tells namesakes apart by their places."""
    for place in (file, file.rpartition("/")[2]) if file else ():
        bare, found, rest = name.rpartition(f" {place}")
        if found and re.fullmatch(rf"(?::{line}(?::\d+)?)?", rest):
            return bare
    return name
