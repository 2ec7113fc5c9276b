"""Code whose tables were copied from the heap, and the frames that it shows."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from truestack.errors import FormatError
from truestack.formats.v8_tables import source_positions
from truestack.model.code import Code, Step
from truestack.model.frames import INTERPRETER, UNRESOLVED, Frame
from truestack.model.positions import Inlining, PositionTable, SourceFrame, SourcePosition
from truestack.model.reasons import Reason
from truestack.runtimes.positions import inlined_frames
from truestack.runtimes.v8.code import (
    MAGLEV,
    SPARKPLUG,
    JsCode,
    MachineCode,
    ProcessContext,
    regexp_frame,
)
from truestack.runtimes.v8.flags import NO_MAGLEV_INLINING
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.heap.code_objects import CodeHeader
from truestack.runtimes.v8.heap.deopt_points import DeoptPoints, Translation
from truestack.runtimes.v8.heap.heap_reasons import BETWEEN_ANCHORS, OVERWRITTEN
from truestack.runtimes.v8.heap.objects import Bytecode
from truestack.runtimes.v8.position_tables import OnDemand

_ON_ENTRY = -1
_UNKNOWN_PATTERN = "?"
# More code than this between two checks may hold a whole function that needs none.
_LONGEST_SURE_SPAN = 256


class InterpretedCode(Code):
    """Its offsets are those of its bytecode."""

    def __init__(self, bytecode: Bytecode, function: Callable[[], JsFunction | None]) -> None:
        """`function` is asked until it knows, since a later frame may be the first to show it."""
        self.bytecode, self._find_function = bytecode, function
        self._function: JsFunction | None = None

    def frames(self, offset: int, tier: str = INTERPRETER) -> Sequence[Frame]:
        function = self._function = self._function or self._find_function()
        if function is None:
            return [UNRESOLVED]
        return [Frame(*function.locate(_position(function, self.bytecode, offset)), tier)]

    def step(self, offset: int, interrupted: bool) -> Step:
        return Step(None)


class BaselineCode(MachineCode):
    def __init__(
        self,
        context: ProcessContext,
        header: CodeHeader,
        source: InterpretedCode,
        starts: Sequence[int],
        offsets: Sequence[int],
    ) -> None:
        """The code for the bytecode at `offsets[n]` begins at `starts[n]`."""
        super().__init__(context, header.start, header.size)
        self._source, self._starts, self._offsets = source, starts, offsets

    @property
    def is_baseline(self) -> bool:
        return True

    def frames(self, offset: int) -> Sequence[Frame]:
        row = bisect_right(self._starts, offset) - 1
        return self._source.frames(self._offsets[row] if row >= 0 else _ON_ENTRY, SPARKPLUG)


class RegExpCode(MachineCode):
    def __init__(self, context: ProcessContext, header: CodeHeader) -> None:
        super().__init__(context, header.start, header.size)
        # Only a frame shows it.
        self.pattern: str | None = None

    @property
    def is_regexp(self) -> bool:
        return True

    def frames(self, offset: int) -> Sequence[Frame]:
        if self.pattern is None:
            return [regexp_frame(_UNKNOWN_PATTERN)._replace(unsure=UNRESOLVED.unsure)]
        return [regexp_frame(self.pattern)]


class Inlined(NamedTuple):
    function: JsFunction | None
    bytecode: Bytecode | None


class OptimizedTables(NamedTuple):
    points: DeoptPoints
    # By index among the literals.
    functions: Mapping[int, Inlined]
    positions: bytes
    position_flag_bits: int
    # The place of each call that was inlined, as V8 packs it, and the index of its function.
    inlinings: Sequence[tuple[int, int]]


class OptimizedCode(JsCode):
    """A call's frames are those of its deopt. Only other places go by the table of positions."""

    def __init__(
        self,
        context: ProcessContext,
        header: CodeHeader,
        function: JsFunction,
        instructions: bytes | None,
        tables: OptimizedTables,
    ) -> None:
        """`instructions` are None if V8 had overwritten them."""
        super().__init__(context, header.start, header.size, function, header.tier)
        self._instructions, self._tables = instructions, tables

    def read_instructions(self) -> None:
        """What was not copied with the tables is gone."""

    def frames(self, offset: int) -> Sequence[Frame]:
        # No instruction starts in the last byte of a call, so this is never a sample's own pc.
        if translation := self._tables.points.at_return(offset + 1):
            return self._shown(self._stack(translation))
        table = self.table
        frames = self.frames_by_anchors(offset) if table is None else self.frames_by_table(offset)
        # Only Maglev keeps its slow paths apart from the code that has positions.
        is_placed = table is not None and self.tier == MAGLEV and offset <= table.code_offsets[-1]
        if self._instructions is None and not is_placed:
            return [frame._replace(unsure=OVERWRITTEN) for frame in frames]
        return frames

    def is_deopt_point(self, offset: int) -> bool:
        return self._tables.points.at_return(offset + 1) is not None

    @cached_property
    def table(self) -> PositionTable[JsFunction] | None:
        tables = self._tables
        try:
            code_offsets, offsets, ids = source_positions(
                tables.positions, tables.position_flag_bits
            )
        except FormatError:
            return None
        positions = OnDemand(len(offsets), lambda row: SourcePosition(offsets[row], ids[row]))
        inlinings = [
            Inlining(
                self.function if index < 0 else tables.functions[index].function, _unpack(call)
            )
            for call, index in tables.inlinings
        ]
        return PositionTable(self.function, code_offsets, positions, inlinings) if offsets else None

    def frames_by_anchors(self, offset: int) -> Sequence[Frame]:
        """Maglev has no table in V8 13. Work precedes its check, so the next says most.

        A check's own place is that of an earlier instruction, so the innermost frame gets none.
        """
        points = self._tables.points
        outermost: list[SourceFrame[JsFunction]] = [SourceFrame(self.function, None)]
        if NO_MAGLEV_INLINING in self.context.flags:
            return self._shown(outermost)
        origin = self.maglev_origin(offset, [points.last_return]) or offset
        *anchors, span = points.around(origin)
        before, after = (self._stack(each) if each else outermost for each in anchors)
        stack = [after[0]._replace(offset=None), *after[1:]]
        is_same_call = before[1:] == after[1:] and before[0].function is after[0].function
        is_near = span <= _LONGEST_SURE_SPAN and offset <= points.last_return
        if is_same_call and (is_near or len(points.functions) < 2):
            return self._shown(stack)
        pairs = zip(before[::-1], after[::-1], strict=False)
        shared = takewhile(lambda pair: pair[0] == pair[1], pairs)
        return self._shown(stack, BETWEEN_ANCHORS, sure=len(list(shared)))

    def _stack(self, translation: Translation) -> list[SourceFrame[JsFunction]]:
        stack: list[SourceFrame[JsFunction]] = []
        for literal, offset in reversed(translation):
            function, bytecode = self._tables.functions[literal]
            position = _position(function, bytecode, offset) if function and bytecode else None
            stack.append(SourceFrame(function, position))
        return stack

    def _shown(
        self, stack: Sequence[SourceFrame[JsFunction]], doubt: Reason | None = None, sure: int = 0
    ) -> list[Frame]:
        """All but the outermost `sure` frames get the doubt."""
        frames = inlined_frames(stack, self.tier, JsFunction.locate, self.context.reports)
        doubted = max(len(frames) - sure, 1) if doubt else 0
        return [each._replace(unsure=doubt) for each in frames[:doubted]] + frames[doubted:]


def _position(function: JsFunction, bytecode: Bytecode, offset: int) -> int | None:
    found = bytecode.script_offset(offset)
    return function.start if found is None and bytecode.positions else found


def _unpack(position: int) -> SourcePosition:
    """As `source_positions` does with each of its own."""
    return SourcePosition((position >> 1 & 0x3FFFFFFF) - 1, (position >> 31 & 0xFFFF) - 1)
