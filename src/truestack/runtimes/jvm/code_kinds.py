"""The JVM's methods and code, from the fields that agents/native/jvm_agent.c writes."""

import posixpath
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import itemgetter

from truestack.arch import Architecture
from truestack.model.code import Code, InterpreterFrame, Slot, Step
from truestack.model.frames import INTERPRETER, UNRESOLVED, Frame, Function
from truestack.runtimes.jit_code import FramedSteps
from truestack.runtimes.jvm import jvm_owners, jvm_reasons
from truestack.unwind import steps
from truestack.unwind.frame_flow import FlowRules

INTERPRETER_STUB = "Interpreter"
# JVMTI does not say which of the compilers made the code.
COMPILED = "compiled"

# As in "long a.B.sum(int[], int)".
_MAPPED_METHOD = re.compile(r"\S+ ([^\s(]+\.[^\s(.]+)\(.*\)")
_METHOD_FIELDS = re.compile(rb"(?:[^\t]*\t){3}(?:[0-9a-f]++:[0-9a-f]++ )*+")
_SCOPES = re.compile(rb"(?: [0-9a-f]++(?::[0-9a-f]++:[0-9a-f]++)*+)*+")

# interpreter_frame_method_offset, in src/hotspot/cpu/x86/frame_x86.hpp and frame_aarch64.hpp.
_METHOD_SLOT = InterpreterFrame((Slot(-24),), (), lambda method: [(method, 0)] if method else ())


def _checked(text: bytes, layout: re.Pattern[bytes]) -> bytes:
    """Finds damage while the file is read, since the fields are taken apart only later."""
    if not layout.fullmatch(text):
        raise ValueError(text)
    return text


def _numbers(text: bytes) -> list[list[int]]:
    return [[int(number, 16) for number in row.split(b":")] for row in text.split()]


class Method:
    """Most methods never run, so the fields are taken apart only on request."""

    def __init__(self, fields: bytes) -> None:
        self._fields = _checked(fields, _METHOD_FIELDS)

    @cached_property
    def function(self) -> Function:
        signature, name, source, _ = self._fields.decode(errors="replace").split("\t")
        path = signature[1:-1]
        file = posixpath.join(posixpath.dirname(path), source) if source else None
        first_line = min((line for _, line in self._lines), default=None)
        return jvm_owners.method(f"{path.replace('/', '.')}.{name}", file, first_line)

    def line_at(self, bytecode_index: int) -> int | None:
        row = bisect_right(self._lines, bytecode_index, key=itemgetter(0)) - 1
        return self._lines[row][1] if row >= 0 else None

    @cached_property
    def _lines(self) -> list[list[int]]:
        return sorted(_numbers(self._fields.rpartition(b"\t")[2]))


class Stub(Code):
    """Many have no frame, so their instructions are followed."""

    def __init__(self, arch: Architecture, name: str, code: bytes) -> None:
        self._arch, self._name, self._code = arch, name, code

    def frames(self, offset: int) -> Sequence[Frame]:
        return [Frame(jvm_owners.stub(self._name))]

    def step(self, offset: int, interrupted: bool) -> Step:
        state = self._flow.state_at(offset)
        if state is None and not interrupted:
            return steps.by_frame_pointer(self._arch, promised=True)
        return steps.by_flow(self._arch, state, promised=not interrupted)

    @cached_property
    def _flow(self) -> FlowRules:
        return FlowRules(self._arch, self._code, keeps_frame_pointer=False)


class Interpreter(Code):
    """Its frames are named by the method that they hold, once they are built."""

    def __init__(self, arch: Architecture) -> None:
        self._arch = arch

    def frames(self, offset: int) -> Sequence[Frame]:
        return [UNRESOLVED]

    def step(self, offset: int, interrupted: bool) -> Step:
        return steps.by_frame_pointer(self._arch, promised=True)._replace(interpreter=_METHOD_SLOT)


class Interpreted(Code):
    """A method as the interpreter runs it. The walk leaves it by the interpreter's step."""

    def __init__(self, method: Method) -> None:
        self._method = method

    def frames(self, offset: int) -> Sequence[Frame]:
        return [Frame(self._method.function, tier=INTERPRETER)]

    def step(self, offset: int, interrupted: bool) -> Step:
        return Step(None)


class Listed(Code):
    """What the JVM's perf map lists. Nothing says that this JVM keeps frame pointers."""

    def __init__(self, arch: Architecture, name: str) -> None:
        self._arch, self._name = arch, name

    def frames(self, offset: int) -> Sequence[Frame]:
        if self._name == INTERPRETER_STUB:
            return [UNRESOLVED._replace(tier=INTERPRETER)]
        if method := _MAPPED_METHOD.fullmatch(self._name):
            return [
                Frame(
                    jvm_owners.method(method[1]), tier=COMPILED, unsure=jvm_reasons.MAY_HIDE_INLINED
                )
            ]
        return [Frame(jvm_owners.stub(self._name))]

    def step(self, offset: int, interrupted: bool) -> Step:
        return steps.by_frame_pointer(self._arch, promised=False)


class Compiled(Code):
    def __init__(
        self,
        arch: Architecture,
        methods: Mapping[int, Method],
        method: int,
        scopes: bytes,
        code: bytes,
    ) -> None:
        self._methods, self._method = methods, method
        self._scope_text, self._steps = _checked(scopes, _SCOPES), FramedSteps(arch, lambda: code)

    def frames(self, offset: int) -> Sequence[Frame]:
        # A scope describes the instructions that come before its offset.
        row = bisect_right(self._scopes, offset, key=itemgetter(0))
        if row == len(self._scopes) or len(scope := self._scopes[row]) == 1:
            return [self._frame(self._method, None, inlined=False)]
        return [
            self._frame(scope[at], scope[at + 1], inlined=at + 2 < len(scope))
            for at in range(1, len(scope), 2)
        ]

    def step(self, offset: int, interrupted: bool) -> Step:
        return self._steps.step(offset, interrupted)

    def _frame(self, method_id: int, bytecode_index: int | None, inlined: bool) -> Frame:
        if (method := self._methods.get(method_id)) is None:
            return UNRESOLVED._replace(inlined=inlined)
        line = None if bytecode_index is None else method.line_at(bytecode_index)
        return Frame(method.function, line, None, COMPILED, inlined)

    @cached_property
    def _scopes(self) -> list[list[int]]:
        return _numbers(self._scope_text)
