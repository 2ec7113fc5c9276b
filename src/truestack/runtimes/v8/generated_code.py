"""What the instructions of V8's code say: how to leave it, and what a slow path serves."""

from bisect import bisect_right
from collections.abc import Sequence

from truestack.arch import AARCH64, X86_64, Architecture
from truestack.model.code import Code, Step
from truestack.runtimes.v8.processors import CONVENTIONS
from truestack.runtimes.v8.slow_paths import SlowPaths
from truestack.unwind import steps
from truestack.unwind.frame_flow import FlowRules

# Baseline code starts by calling a builtin that builds its frame, within this many bytes
# (BaselineCompiler::Prologue, in V8's src/baseline/x64/baseline-compiler-x64-inl.h).
_BASELINE_PROLOGUE_BYTES = 32


class GeneratedCode(Code):
    """Keeps a frame pointer everywhere but in its prologue and its epilogues.

    Its instructions are read when first needed and, once that has succeeded, never again.
    A subclass says where they come from, and what kind of code this is.
    """

    __slots__ = ("_flow", "_instructions", "_slow_paths")

    def __init__(self) -> None:
        self._instructions: bytes | None = None
        self._flow: FlowRules | None = None
        self._slow_paths: SlowPaths | None = None

    @property
    def arch(self) -> Architecture:
        raise NotImplementedError

    @property
    def is_baseline(self) -> bool:
        return False

    @property
    def is_regexp(self) -> bool:
        return False

    def read_instructions(self) -> bytes | None:
        raise NotImplementedError

    def instructions(self) -> bytes | None:
        if self._instructions is None:
            self._instructions = self.read_instructions()
        return self._instructions

    def keep_instructions(self, instructions: bytes) -> None:
        """For a source that has them at hand."""
        self._instructions = instructions

    def step(self, offset: int, interrupted: bool) -> Step:
        # V8 gives CFI for TurboFan alone, and it is wrong in one epilogue, so the code decides.
        arch = self.arch
        if offset >= _BASELINE_PROLOGUE_BYTES and self._has_plain_frame(interrupted):
            return steps.by_frame_pointer(arch, promised=True)
        if self._flow is None:
            if (instructions := self.instructions()) is None:
                return steps.by_frame_pointer(arch, promised=False)
            self._flow = FlowRules(arch, instructions, keeps_frame_pointer=True)
        return steps.by_flow(arch, self._flow.state_at(offset), promised=True)

    def _has_plain_frame(self, interrupted: bool) -> bool:
        """What V8's conventions promise past the prologue, even if the instructions are gone."""
        if interrupted:  # baseline code has no epilogue: it jumps to a builtin
            return self.is_baseline and self.arch is X86_64
        # On AArch64 a regexp saves registers above its frame record, and C++ needs its sp exact.
        return not (self.is_regexp and self.arch is AARCH64)

    def maglev_origin(self, offset: int, rows: Sequence[int]) -> int | None:
        """The offset whose position holds for this one. None if that takes missing instructions."""
        if not rows or offset <= rows[-1]:
            return offset
        if self._slow_paths is None and (instructions := self.instructions()):
            self._slow_paths = SlowPaths(self.arch, instructions, rows[-1])
        return self._slow_paths.origin(offset) if self._slow_paths else None

    def turbofan_origin(self, offset: int, rows: Sequence[int]) -> int:
        """As `maglev_origin`. `rows` are the offsets that have positions, in order."""
        row = bisect_right(rows, offset) - 1
        if row >= 0 and (instructions := self.instructions()):
            return CONVENTIONS[self.arch].detour_origin(instructions, offset, rows[row])
        return offset
