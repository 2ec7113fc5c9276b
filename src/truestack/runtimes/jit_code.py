"""JIT code as a jitdump or a perf map describes it."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter

from truestack.arch import Architecture
from truestack.formats.jitdump import LineRow
from truestack.model.code import Code, Step
from truestack.model.frames import Frame
from truestack.runtimes import positions, source_reasons
from truestack.runtimes.jitdump import Dumped
from truestack.runtimes.target import Host
from truestack.unwind import steps
from truestack.unwind.frame_flow import FlowRules, Shape, holds_no_code
from truestack.unwind.rule_table import RuleTable

# Following all of a larger function would hold the recording up.
_LARGEST_FOLLOWED = 1 << 15


class FramedSteps:
    """For a function that has a frame at every call, whatever the shape of its way in and out."""

    __slots__ = ("_arch", "_flow", "_instructions")

    def __init__(self, arch: Architecture, instructions: Callable[[], bytes | None]) -> None:
        self._arch, self._instructions = arch, instructions
        self._flow: FlowRules | None = None

    def step(self, offset: int, interrupted: bool) -> Step:
        if not interrupted:
            return steps.by_frame_pointer(self._arch, promised=True)
        if self._flow is None:
            code = self._instructions() or b""
            if holds_no_code(code):
                return steps.by_frame_pointer(self._arch, promised=False)
            edges_only = len(code) > _LARGEST_FOLLOWED
            self._flow = FlowRules(self._arch, code, keeps_frame_pointer=edges_only)
        return steps.by_flow(self._arch, self._flow.state_at(offset), promised=True)


class MappedCode(Code):
    """Code that a perf map names, and whose instructions can be read while its process lives."""

    def __init__(self, host: Host, frame: Frame, start: int, size: int) -> None:
        self._host, self._frame, self._start, self._size = host, frame, start, size
        self._instructions: bytes | None = None

    def read_now(self) -> int:
        """Keeps the instructions for later, and gives their size."""
        if self._instructions is None and self._size <= _LARGEST_FOLLOWED:
            self._instructions = self._host.target.read_memory(self._start, self._size)
        return len(self._instructions or b"")

    def frames(self, offset: int) -> Sequence[Frame]:
        return [self._frame]

    def step(self, offset: int, interrupted: bool) -> Step:
        return steps.by_shape(self._host.arch, self._flow, offset)

    @cached_property
    def _flow(self) -> FlowRules:
        self.read_now()
        return FlowRules(self._host.arch, _real(self._instructions), keeps_frame_pointer=False)


class DumpedCode(Code):
    def __init__(
        self, host: Host, dumped: Dumped, name: Callable[[str], Frame], keeps_frame_pointer: bool
    ) -> None:
        self._host, self._dumped, self._name = host, dumped, name
        self._runtime_promises = keeps_frame_pointer
        # Samples wait for the dump, and the process may be gone when they are walked.
        self._instructions = _real(dumped.load.code) or self._from_memory()

    def frames(self, offset: int) -> Sequence[Frame]:
        frames = self._frames(offset)
        if self._dumped.lost_positions:
            return [frame._replace(unsure=source_reasons.POSITIONS_LOST) for frame in frames]
        return frames

    def _frames(self, offset: int) -> Sequence[Frame]:
        if described := self._dumped.positions:
            stack = described.table.frames_at(offset)
            return positions.frames_of(stack, described.tier, self._host.reports, self)
        frame = self._name(self._dumped.load.name)
        if not self._lines:
            return [frame]
        file = frame.function.file or self._lines[0].file
        frame = frame._replace(function=frame.function._replace(file=file))
        # A row in another file is of something inlined, which a jitdump cannot name.
        if (row := self._row_at(offset)) is None or row.file != file:
            return [frame]
        return [frame._replace(line=row.line or None)]

    def _row_at(self, offset: int) -> LineRow | None:
        address = self._dumped.load.address + offset
        index = bisect_right(self._lines, address, key=attrgetter("address"))
        return self._lines[index - 1] if index else None

    def step(self, offset: int, interrupted: bool) -> Step:
        if self._table and (rule := self._table.rule_at(self._dumped.load.address + offset)):
            return steps.by_cfi(rule)
        if self._keeps_frame_pointer and not interrupted:
            return steps.by_frame_pointer(self._host.arch, promised=True)
        if not self._code:
            self._host.reports.warn(source_reasons.JITDUMP_WITHOUT_INSTRUCTIONS)
        if self._keeps_frame_pointer:
            return steps.by_flow(self._host.arch, self._edges.state_at(offset), promised=True)
        return steps.by_shape(self._host.arch, self._flow, offset)

    def _from_memory(self) -> bytes:
        """Some JITs write the record before they have copied the code to its place."""
        load = self._dumped.load
        return _real(self._host.target.read_memory(load.address, load.size))

    @cached_property
    def _code(self) -> bytes:
        return self._instructions or self._from_memory()

    @cached_property
    def _keeps_frame_pointer(self) -> bool:
        """A dummy header asks for frame pointers, but is also written for want of any tables."""
        if self._runtime_promises or self._dumped.unwinding is None or self._table is not None:
            return self._runtime_promises
        is_followed = len(self._code) <= _LARGEST_FOLLOWED
        return not (is_followed and self._flow.shape is Shape.FRAMELESS_FUNCTION)

    @cached_property
    def _table(self) -> RuleTable | None:
        unwinding = self._dumped.unwinding
        section = unwinding.section(self._dumped.load) if unwinding else None
        return RuleTable.by_scanning(self._host.arch, section) if section else None

    @cached_property
    def _flow(self) -> FlowRules:
        return FlowRules(self._host.arch, self._code, keeps_frame_pointer=False)

    @cached_property
    def _edges(self) -> FlowRules:
        return FlowRules(self._host.arch, self._code, keeps_frame_pointer=True)

    @cached_property
    def _lines(self) -> list[LineRow]:
        lines = self._dumped.lines
        return sorted(lines.rows(), key=attrgetter("address")) if lines else []


def _real(code: bytes | None) -> bytes:
    return b"" if code is None or holds_no_code(code) else code
