"""The kinds of code in V8, and the frames that each shows."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from truestack.arch import Architecture
from truestack.formats.v8_log import CodeSourceInfo
from truestack.model.code import FoundCode, InterpreterFrame, Step
from truestack.model.frames import INTERPRETER, Frame, Function, Kind, Owner
from truestack.model.positions import PositionTable, SourceFrame
from truestack.model.reasons import Reason
from truestack.model.reports import Reports
from truestack.runtimes.positions import inlined_frames
from truestack.runtimes.v8 import owners
from truestack.runtimes.v8.flags import NO_MAGLEV_INLINING, NO_WASM_INLINING
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.generated_code import GeneratedCode
from truestack.runtimes.v8.position_tables import position_table
from truestack.runtimes.v8.v8_reasons import (
    CALL_WITHOUT_POSITION,
    HIDES_INLINING,
    HIDES_MAGLEV_INLINING,
    HIDES_WASM_INLINING,
    IN_SLOW_PATH,
)

SPARKPLUG, MAGLEV, TURBOFAN = "sparkplug", "maglev", "turbofan"
TIERS = {b"~": INTERPRETER, b"^": SPARKPLUG, b"+": MAGLEV, b"*": TURBOFAN}
# Some calls get no position, and so seem to continue the last row. One that has its own comes
# within this many bytes of the row's start, which is that of its arguments.
_LONGEST_CALL_SEQUENCE = 128


class ProcessContext(NamedTuple):
    """What all the code of one process shares."""

    arch: Architecture
    reports: Reports
    instructions: Callable[["MachineCode"], bytes | None]
    # Those of our flags that V8 took.
    flags: set[str]
    # In place of the usual one for its architecture.
    interpreter_frame: InterpreterFrame | None = None
    # The same code as the process's memory describes it, which is better than its log does.
    from_memory: Callable[["JsCode"], "MachineCode | None"] = lambda code: None
    # Given a builtin's frame and its arguments to a call, finds the pattern being interpreted.
    interpreted_regexp: Callable[..., FoundCode | None] | None = None


class MachineCode(GeneratedCode):
    __slots__ = ("context", "dump_extents", "dump_offset", "size", "start")

    def __init__(self, context: ProcessContext, start: int, size: int) -> None:
        super().__init__()
        self.context, self.start, self.size = context, start, size
        # Where its instructions are in the jitdump, once they are.
        self.dump_offset: int | None = None
        # What keeps them there, while the rest of the dump is freed.
        self.dump_extents: object = None

    @property
    def arch(self) -> Architecture:
        return self.context.arch

    def read_instructions(self) -> bytes | None:
        return self.context.instructions(self)


class Stub(MachineCode):
    """A regular expression or a wrapper: one frame, without lines."""

    __slots__ = ("frame",)

    def __init__(self, context: ProcessContext, start: int, size: int, frame: Frame) -> None:
        super().__init__(context, start, size)
        self.frame = frame

    def frames(self, offset: int) -> Sequence[Frame]:
        return [self.frame]

    @property
    def is_regexp(self) -> bool:
        return self.frame.function.kind is Kind.REGEXP


class WasmCode(Stub):
    __slots__ = ("may_inline",)

    def __init__(
        self, context: ProcessContext, start: int, size: int, label: str, may_inline: bool
    ):
        super().__init__(context, start, size, wasm_frame(label))
        self.may_inline = may_inline and self.frame.function.kind is Kind.WASM

    def frames(self, offset: int) -> Sequence[Frame]:
        inlines = self.may_inline and NO_WASM_INLINING not in self.context.flags
        if inlines and self.frame.tier != "liftoff":
            return [self.frame._replace(unsure=HIDES_WASM_INLINING)]
        return [self.frame]


class JsCode(MachineCode):
    """A function's code in one tier, bytecode included."""

    __slots__ = ("_calls", "_from_memory", "function", "info", "inlined", "sibling", "tier")

    def __init__(
        self, context: ProcessContext, start: int, size: int, function: JsFunction, tier: str | None
    ) -> None:
        super().__init__(context, start, size)
        self.function, self.tier = function, tier
        self.info: CodeSourceInfo | None = None
        self.inlined: Callable[[int], JsFunction | None] = _no_function
        # Another function of its isolate, by the number of its script, its start and its end.
        self.sibling: Callable[[int, int, int], JsFunction | None] = _no_function
        self._from_memory: MachineCode | None = None
        # The offsets at which a walk has found a call that had yet to return.
        self._calls: frozenset[int] = frozenset()

    @property
    def is_only_a_label(self) -> bool:
        return self.function.script is None

    @property
    def table(self) -> PositionTable[JsFunction] | None:
        return _table(self) if self.info and self.info.positions else None

    def step(self, offset: int, interrupted: bool) -> Step:
        if not interrupted and self._from_memory is None and self.info and self.info.inlinings:
            self._calls |= {offset}
        return super().step(offset, interrupted)

    def frames(self, offset: int) -> Sequence[Frame]:
        if self._from_memory is None and self.tier != INTERPRETER and self.function.script:
            self._from_memory = self.context.from_memory(self)
        if self._from_memory is not None:
            return self._from_memory.frames(offset)
        frames = self.frames_by_table(offset)
        if offset in self._calls and self.lacks_own_position(offset):
            return [frame._replace(unsure=CALL_WITHOUT_POSITION) for frame in frames]
        return frames

    def frames_by_table(self, offset: int) -> Sequence[Frame]:
        if (table := self.table) is None:
            return [Frame(self.function.named, tier=self.tier, unsure=self._doubt())]
        if (placed := self._placed_offset(offset, table.code_offsets)) is None:
            doubt = IN_SLOW_PATH if table.inlinings else None
            return [Frame(self.function.named, tier=self.tier, unsure=doubt)]
        stack = table.frames_at(placed)
        if table.code_offsets and placed < table.code_offsets[0]:
            stack = [SourceFrame(self.function, self.function.start)]
        return inlined_frames(stack, self.tier, JsFunction.locate, self.context.reports)

    @property
    def is_baseline(self) -> bool:
        return self.tier == SPARKPLUG

    def _placed_offset(self, offset: int, rows: Sequence[int]) -> int | None:
        """The offset whose position holds for this one, which differs in a slow path."""
        if self.tier == MAGLEV:
            return self.maglev_origin(offset, rows)
        return self.turbofan_origin(offset, rows) if self.tier == TURBOFAN else offset

    def lacks_own_position(self, call: int) -> bool:
        rows = self.table.code_offsets if self.table else ()
        row = bisect_right(rows, call) - 1
        is_in_body = self._placed_offset(call, rows) == call
        return row >= 0 and is_in_body and call - rows[row] >= _LONGEST_CALL_SEQUENCE

    def _doubt(self) -> Reason | None:
        if self.tier == MAGLEV and NO_MAGLEV_INLINING in self.context.flags:
            return None
        if self.tier == MAGLEV and self.info is not None:
            return HIDES_MAGLEV_INLINING
        return None if self.tier in (INTERPRETER, SPARKPLUG) else HIDES_INLINING


def _no_function(*key: int) -> None:
    return None


@lru_cache(maxsize=512)
def _table(code: JsCode) -> PositionTable[JsFunction] | None:
    """Only the latest are kept, since a table of numbers is several times its text."""
    return code.info and position_table(code.function, code.info, code.inlined)


def forget_tables() -> None:
    """They would keep the code of a process that has ended, and all that it refers to."""
    _table.cache_clear()


def regexp_frame(pattern: str) -> Frame:
    return Frame(Function(f"/{pattern}/", Kind.REGEXP, Owner.RUNTIME))


def wasm_frame(label: str) -> Frame:
    """The jitdump's label ends with the function's index and tier; the log's is the bare name."""
    if re.match(r"(?:js|c)-to-wasm|wasm-to-(?:js|capi)|jump-table", label):
        return Frame(owners.builtin(label))
    name, tier = label, None
    if ending := re.search(r"-\d+-(liftoff|turbofan)\Z", label):
        name, tier = label[: ending.start()], ending[1]
    return Frame(Function(name, Kind.WASM, Owner.OWN), tier=tier)
