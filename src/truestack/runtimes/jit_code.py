"""JIT code as a jitdump or a perf map describes it."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter

from truestack.arch import Architecture
from truestack.formats.jitdump import LineRow
from truestack.model.code import Code, Step
from truestack.model.frames import Frame
from truestack.runtimes import positions
from truestack.runtimes.jitdump import Dumped
from truestack.runtimes.target import Host
from truestack.unwind import steps
from truestack.unwind.frame_flow import FlowRules
from truestack.unwind.tables import RuleTable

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
            edges_only = len(code) > _LARGEST_FOLLOWED
            self._flow = FlowRules(self._arch, code, keeps_frame_pointer=edges_only)
        return steps.by_flow(self._arch, self._flow.state_at(offset), promised=True)


class MappedCode(Code):
    """Code that a perf map names, and whose instructions can be read while its process lives."""

    def __init__(self, host: Host, frame: Frame, start: int, size: int) -> None:
        self._host, self._frame, self._start, self._size = host, frame, start, size

    def frames(self, offset: int) -> Sequence[Frame]:
        return [self._frame]

    def step(self, offset: int, interrupted: bool) -> Step:
        return steps.by_flow(self._host.arch, self._flow.state_at(offset), promised=False)

    @cached_property
    def _flow(self) -> FlowRules:
        wanted = self._size <= _LARGEST_FOLLOWED
        code = self._host.target.read_memory(self._start, self._size) if wanted else None
        return FlowRules(self._host.arch, code or b"", keeps_frame_pointer=False)


class DumpedCode(Code):
    def __init__(
        self, host: Host, dumped: Dumped, name: Callable[[str], Frame], keeps_frame_pointer: bool
    ) -> None:
        self._host, self._dumped, self._name = host, dumped, name
        self._runtime_promises = keeps_frame_pointer

    def frames(self, offset: int) -> Sequence[Frame]:
        if described := self._dumped.positions:
            stack = described.table.frames_at(offset)
            return positions.frames_of(stack, described.tier, self._host.builder)
        frame = self._name(self._dumped.load.name)
        if not self._lines:
            return [frame]
        file = frame.function.file or self._lines[0].file
        frame = frame._replace(function=frame.function._replace(file=file))
        address = self._dumped.load.address + offset
        index = bisect_right(self._lines, address, key=attrgetter("address")) - 1
        # A row in another file is of something inlined, which a jitdump cannot name.
        if index < 0 or self._lines[index].file != file:
            return [frame]
        return [frame._replace(line=self._lines[index].line or None)]

    def step(self, offset: int, interrupted: bool) -> Step:
        if self._table and (rule := self._table.rule_at(self._dumped.load.address + offset)):
            return steps.by_cfi(rule)
        if self._keeps_frame_pointer and not interrupted:
            return steps.by_frame_pointer(self._host.arch, promised=True)
        state = self._flow.state_at(offset)
        return steps.by_flow(self._host.arch, state, promised=self._keeps_frame_pointer)

    @property
    def _keeps_frame_pointer(self) -> bool:
        has_dummy_header = self._dumped.unwinding is not None and self._table is None
        return self._runtime_promises or has_dummy_header

    @cached_property
    def _table(self) -> RuleTable | None:
        unwinding = self._dumped.unwinding
        section = unwinding.section(self._dumped.load) if unwinding else None
        return RuleTable.by_scanning(self._host.arch, section) if section else None

    @cached_property
    def _flow(self) -> FlowRules:
        code = self._dumped.load.code
        return FlowRules(self._host.arch, code, keeps_frame_pointer=self._keeps_frame_pointer)

    @cached_property
    def _lines(self) -> list[LineRow]:
        lines = self._dumped.lines
        return sorted(lines.rows(), key=attrgetter("address")) if lines else []
