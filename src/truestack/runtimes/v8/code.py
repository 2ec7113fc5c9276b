"""The kinds of code in V8, and the layout of their frames."""

import re
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from truestack.arch import AARCH64, X86_64, Architecture
from truestack.formats.v8_log import CodeSourceInfo
from truestack.model.builder import ProfileBuilder
from truestack.model.code import Code, Step
from truestack.model.frames import INTERPRETER, Frame, Function, Kind, Owner
from truestack.model.positions import PositionTable, SourceFrame
from truestack.runtimes.positions import inlined_frames
from truestack.runtimes.v8 import owners
from truestack.runtimes.v8.flags import NO_MAGLEV_INLINING, NO_WASM_INLINING
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.slow_paths import SlowPaths, x86_detour_origin
from truestack.runtimes.v8.tables import position_table
from truestack.unwind import steps
from truestack.unwind.flow import x86_64
from truestack.unwind.frame_flow import FlowRules

SPARKPLUG, MAGLEV, TURBOFAN = "sparkplug", "maglev", "turbofan"
TIERS = {b"~": INTERPRETER, b"^": SPARKPLUG, b"+": MAGLEV, b"*": TURBOFAN}

HIDES_MAGLEV_INLINING = "this V8 does not say what Maglev inlined here (--precise turns that off)"
HIDES_WASM_INLINING = "V8 does not say what it inlined in WebAssembly (--precise turns that off)"
HIDES_INLINING = "without its line in V8's log, what was inlined here is not known"
IN_SLOW_PATH = "without its instructions, what was inlined in this slow path is not known"

# Baseline code starts by calling a builtin that builds its frame.
_BASELINE_PROLOGUE_BYTES = 32
# push rbp, and either encoding of mov rbp, rsp.
_X86_FRAME_BUILT = re.compile(rb"\x55\x48(?:\x89\xe5|\x8b\xec)")
_LONGEST_PROLOGUE, _LONGEST_EPILOGUE = 160, 64


class Surroundings(NamedTuple):
    """What all the code of one process shares."""

    arch: Architecture
    builder: ProfileBuilder
    instructions: Callable[["MachineCode"], bytes | None]
    # Those of our flags that V8 took.
    flags: set[str]


class MachineCode(Code):
    """Generated code: all of it keeps a frame pointer, outside its prologue and epilogues."""

    __slots__ = ("_flow", "around", "dump_offset", "size", "start")

    def __init__(self, around: Surroundings, start: int, size: int) -> None:
        self.around, self.start, self.size = around, start, size
        # Where its instructions are in the jitdump, once they are.
        self.dump_offset: int | None = None
        self._flow: FlowRules | None = None

    def step(self, offset: int, interrupted: bool) -> Step:
        # V8 gives CFI for TurboFan alone, and it is wrong in one epilogue, so the code decides.
        arch = self.around.arch
        if not interrupted and offset >= _BASELINE_PROLOGUE_BYTES:
            return steps.by_frame_pointer(arch, promised=True)
        if self._flow is None:
            if (instructions := self.around.instructions(self)) is None:
                return steps.by_frame_pointer(arch, promised=False)
            self._flow = FlowRules(arch, instructions, keeps_frame_pointer=True)
        return steps.by_flow(arch, self._flow.state_at(offset), promised=True)


class Stub(MachineCode):
    """A regular expression or a wrapper: one frame, without lines."""

    __slots__ = ("frame",)

    def __init__(self, around: Surroundings, start: int, size: int, frame: Frame) -> None:
        super().__init__(around, start, size)
        self.frame = frame

    def frames(self, offset: int) -> Sequence[Frame]:
        return [self.frame]

    def step(self, offset: int, interrupted: bool) -> Step:
        # On AArch64 a regexp saves registers above its frame record, and C++ needs its sp exact.
        is_irregular = self.around.arch is AARCH64 and self.frame.function.kind is Kind.REGEXP
        return super().step(offset, interrupted or is_irregular)


class WasmCode(Stub):
    __slots__ = ("may_inline",)

    def __init__(self, around: Surroundings, start: int, size: int, label: str, may_inline: bool):
        super().__init__(around, start, size, wasm_frame(label))
        self.may_inline = may_inline and self.frame.function.kind is Kind.WASM

    def frames(self, offset: int) -> Sequence[Frame]:
        inlines = self.may_inline and NO_WASM_INLINING not in self.around.flags
        if inlines and self.frame.tier != "liftoff":
            return [self.frame._replace(unsure=HIDES_WASM_INLINING)]
        return [self.frame]


class JsCode(MachineCode):
    """A function's code in one tier, bytecode included."""

    __slots__ = ("_slow_paths", "function", "info", "inlined", "tier")

    def __init__(
        self, around: Surroundings, start: int, size: int, function: JsFunction, tier: str | None
    ) -> None:
        super().__init__(around, start, size)
        self.function, self.tier = function, tier
        self.info: CodeSourceInfo | None = None
        self.inlined: Sequence[JsFunction | None] = ()
        self._slow_paths: SlowPaths | None = None

    @property
    def table(self) -> PositionTable[JsFunction] | None:
        return _table(self) if self.info and self.info.positions else None

    def frames(self, offset: int) -> Sequence[Frame]:
        if (table := self.table) is None:
            return [Frame(self.function.named, tier=self.tier, unsure=self._doubt())]
        if (placed := self._placed_offset(offset, table.code_offsets)) is None:
            doubt = IN_SLOW_PATH if table.inlinings else None
            return [Frame(self.function.named, tier=self.tier, unsure=doubt)]
        stack = table.frames_at(placed)
        if table.code_offsets and placed < table.code_offsets[0]:
            stack = [SourceFrame(self.function, self.function.start)]
        return inlined_frames(stack, self.tier, JsFunction.locate, self.around.builder)

    def step(self, offset: int, interrupted: bool) -> Step:
        if interrupted and self.around.arch is X86_64 and self._is_plainly_in_body(offset):
            return steps.by_frame_pointer(X86_64, promised=True)
        return super().step(offset, interrupted)

    def _is_plainly_in_body(self, offset: int) -> bool:
        """Spares most functions a disassembly: past the prologue, and not just after a teardown."""
        if self.tier == SPARKPLUG:  # builtins build and tear down its frame
            return offset >= _BASELINE_PROLOGUE_BYTES
        code = self.around.instructions(self) or b""
        built = _X86_FRAME_BUILT.search(code, 0, min(offset, _LONGEST_PROLOGUE))
        since = max(0, offset - _LONGEST_EPILOGUE)
        return bool(built) and not x86_64.EPILOGUE.search(code, since, offset + 4)

    def _placed_offset(self, offset: int, rows: Sequence[int]) -> int | None:
        """The offset whose position holds for this one, which differs in a slow path."""
        around = self.around
        if self.tier == MAGLEV and rows and offset > rows[-1]:
            if self._slow_paths is None and (instructions := around.instructions(self)):
                self._slow_paths = SlowPaths(around.arch, instructions, rows[-1])
            return self._slow_paths.origin(offset) if self._slow_paths else None
        if self.tier == TURBOFAN and around.arch is X86_64:
            row = bisect_right(rows, offset) - 1
            if row >= 0 and (instructions := around.instructions(self)):
                return x86_detour_origin(instructions, offset, rows[row])
        return offset

    def _doubt(self) -> str | None:
        if self.tier == MAGLEV and NO_MAGLEV_INLINING in self.around.flags:
            return None
        if self.tier == MAGLEV and self.info is not None:
            return HIDES_MAGLEV_INLINING
        return None if self.tier in (INTERPRETER, SPARKPLUG) else HIDES_INLINING


@lru_cache(maxsize=512)
def _table(code: JsCode) -> PositionTable[JsFunction] | None:
    """Only the latest are kept, since a table of numbers is several times its text."""
    return code.info and position_table(code.function, code.info, code.inlined)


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
