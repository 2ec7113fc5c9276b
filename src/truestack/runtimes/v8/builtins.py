"""V8's builtins and bytecode handlers, which its binary holds in one block."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from functools import partial

from truestack.model.code import Code, InterpreterFrame, Step
from truestack.model.frames import UNRESOLVED, Frame
from truestack.runtimes.v8 import owners
from truestack.runtimes.v8.builtin_frames import BuiltinFrames, builtin_frames
from truestack.runtimes.v8.code import MachineCode, ProcessContext
from truestack.runtimes.v8.interpreter_frame import INTERPRETER_FRAMES
from truestack.runtimes.v8.processors import CONVENTIONS
from truestack.unwind import steps

# The deoptimizer builds frames that return to the start of these.
_ENTERED_BY_RETURN = ("InterpreterEnterAt", "BaselineOrInterpreterEnterAt", "ContinueTo")
_ON_INTERPRETED_FRAMES = (owners.INTERPRETER_ENTRY, *_ENTERED_BY_RETURN[:2])
_RUNS_REGEXPS = re.compile(
    r"RegExp(?!Constructor|PrototypeCompile)|StringPrototype(?:Match|Replace|Search|Split)"
)


class Builtin(MachineCode):
    """A builtin or a bytecode handler. Many build no frame, or only on their slow paths."""

    __slots__ = ("_frames", "is_handler", "name")
    is_permanent = True

    def __init__(self, context: ProcessContext, start: int, size: int, name: str, is_handler: bool):
        super().__init__(context, start, size)
        self.name, self.is_handler = name, is_handler
        self._frames: BuiltinFrames | None = None

    def is_entered_by_return(self, offset: int) -> bool:
        return offset == 0 and self.name.startswith(_ENTERED_BY_RETURN)

    def frames(self, offset: int) -> Sequence[Frame]:
        return [Frame(owners.builtin(f"{self.name}Handler" if self.is_handler else self.name))]

    def step(self, offset: int, interrupted: bool) -> Step:
        arch = self.context.arch
        if self._frames is None and (instructions := self.context.instructions(self)) is not None:
            self._frames = builtin_frames(arch, self.name, instructions)
        if self._frames is None:
            step = steps.by_frame_pointer(arch, promised=not (interrupted or self.is_handler))
        else:
            step = self._frames.step(offset, interrupted)
        has_frame = step.rule is not None and step.rule.cfa_register == arch.fp
        if self.name.startswith(_ON_INTERPRETED_FRAMES) and has_frame and not step.skips_caller:
            return step._replace(
                interpreter=self.context.interpreter_frame or INTERPRETER_FRAMES[arch]
            )
        return step._replace(handler=True) if self.is_handler else step


class BuiltinBlock(Code):
    """Each isolate logs over 2,000 builtins and runs a few, so one is made when it is sampled."""

    is_permanent = True

    def __init__(self, context: ProcessContext) -> None:
        self.start = self.end = 0
        self._context = context
        self._starts: list[int] = []
        self._rows: list[tuple[int, int, bytes, bool]] = []
        self._made: dict[int, Builtin] = {}

    def extended(self, more: list[tuple[int, int, bytes, bool]]) -> "BuiltinBlock":
        """By start, size, name and whether it is a handler. A log may give them in parts."""
        block = BuiltinBlock(self._context)
        block._rows = rows = sorted(self._rows + more)
        block._starts = [row[0] for row in rows]
        block.start, block.end = rows[0][0], rows[-1][0] + rows[-1][1]
        return block

    def is_entered_by_return(self, offset: int) -> bool:
        builtin, inner = self._at(offset)
        return builtin.is_entered_by_return(inner)

    def frames(self, offset: int) -> Sequence[Frame]:
        builtin, inner = self._at(offset)
        return builtin.frames(inner) if inner < builtin.size else [UNRESOLVED]

    def step(self, offset: int, interrupted: bool) -> Step:
        builtin, inner = self._at(offset)
        if inner >= builtin.size:
            return steps.by_frame_pointer(self._context.arch, promised=False)
        step, find = builtin.step(inner, interrupted), self._context.interpreted_regexp
        if find and not interrupted and self._may_run_regexp(builtin, inner + 1):
            arguments = CONVENTIONS[self._context.arch].regexp_passed
            decode = partial(find, builtin.frames(inner)[0])
            return step._replace(interpreter=InterpreterFrame(arguments, (), decode))
        return step

    def _may_run_regexp(self, builtin: Builtin, returns_to: int) -> bool:
        """The interpreter of regular expressions is C++, whose own frames name no pattern."""
        code = builtin.instructions() if _RUNS_REGEXPS.match(builtin.name) else None
        call = CONVENTIONS[self._context.arch].call_before(code, returns_to) if code else None
        if call is None or call.target is None:
            return call is not None and not call.is_through_memory
        return self._at(builtin.start + call.target - self.start)[0].name.startswith("CEntry")

    def _at(self, offset: int) -> tuple[Builtin, int]:
        index = max(bisect_right(self._starts, self.start + offset) - 1, 0)
        if (builtin := self._made.get(index)) is None:
            start, size, name, is_handler = self._rows[index]
            builtin = Builtin(self._context, start, size, name.decode(errors="replace"), is_handler)
            self._made[index] = builtin
        return builtin, self.start + offset - builtin.start
