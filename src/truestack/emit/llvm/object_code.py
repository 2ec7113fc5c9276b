"""Turns an object file that LLVM has loaded into code objects."""

import ctypes
from bisect import bisect_left
from collections.abc import Callable, Iterator

from truestack.emit.adopt import adopt_fde
from truestack.emit.code_object import Code
from truestack.emit.llvm import compiled_names
from truestack.emit.source_positions import Function, Position
from truestack.errors import FormatError
from truestack.formats.dwarf_scopes import DebugInfo, read_debug_info
from truestack.formats.eh_frame import Fde, FrameSection
from truestack.formats.elf_object import PlacedObject

TIER = "llvm"


def codes_in(image: bytes, warn: Callable[[str], None]) -> Iterator[tuple[int, Code]]:
    """Each function with its address. The object must be loaded in this process."""
    elf = PlacedObject(image)
    fdes = {(fde.start, fde.size): fde for fde in _fdes(elf)}
    try:
        sources = SourceTable(read_debug_info(elf.relocated))
    except FormatError as error:
        warn(f"Some code that LLVM compiled has no lines: {error}.")
        sources = SourceTable(DebugInfo([], []))
    without_aliases = {placed.address: placed for placed in elf.functions()}
    # From the last, so that the writer knows which tables would hide the next function from perf.
    for symbol, address, size in (without_aliases[at] for at in sorted(without_aliases)[::-1]):
        described = sources.describe(address, size)
        function, positions = described or (compiled_names.by_symbol(symbol), [])
        fde = fdes.get((address, size))
        cfi = adopt_fde(fde) if fde else None
        instructions = ctypes.string_at(address, size)
        yield address, Code(function, instructions, cfi, positions=positions, tier=TIER)


def _fdes(elf: PlacedObject) -> Iterator[Fde]:
    """A function that cannot throw has its rules in .debug_frame, if anywhere."""
    yield from FrameSection(elf.relocated(".debug_frame"), 0, debug_frame=True).fdes()
    if section := elf.section(".eh_frame"):
        yield from FrameSection(elf.relocated(".eh_frame"), section.address).fdes()


class SourceTable:
    """Joins lines and scopes into positions."""

    def __init__(self, info: DebugInfo) -> None:
        lines = dict(info.lines)
        edges = {edge for scope in info.scopes for span in scope.ranges for edge in span}
        self._addresses = sorted(edges.union(lines))
        self._compiled: dict[int, Function] = {}
        # For each address, its function and where that was inlined. Inner scopes overwrite outer.
        places: list[tuple[Function, Position | None] | None] = [None] * len(self._addresses)
        scopes: list[tuple[Function, Position | None]] = []
        for scope in info.scopes:
            function, call = compiled_names.by_dwarf(scope.function), None
            if scope.caller is None:
                self._compiled[scope.ranges[0][0]] = function
            else:
                caller, outer_call = scopes[scope.caller]
                call = Position(caller, scope.call_line, None, outer_call)
            scopes.append((function, call))
            # LLVM may drop the place of all that it inlines there, which would hide the function.
            looped = compiled_names.looped_over(scope.function)
            own = (looped, Position(function, None, None, call)) if looped else scopes[-1]
            for start, end in scope.ranges:
                span = self._span(start, end)
                places[span.start : span.stop] = [own] * len(span)
        self._positions: list[Position | None] = []
        line = 0
        for address, place in zip(self._addresses, places, strict=True):
            line = lines.get(address, line)
            self._positions.append(place and Position(place[0], line or None, None, place[1]))

    def describe(self, start: int, size: int) -> tuple[Function, list[tuple[int, Position]]] | None:
        if start not in self._compiled:
            return None
        rows: list[tuple[int, Position]] = []
        for index in self._span(start, start + size):
            position = self._positions[index]
            if position and not (rows and rows[-1][1] == position):
                rows.append((self._addresses[index] - start, position))
        return self._compiled[start], rows

    def _span(self, start: int, end: int) -> range:
        return range(bisect_left(self._addresses, start), bisect_left(self._addresses, end))
