"""Follows a process that runs wasmtime, whose code all keeps frame pointers and has no CFI."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from truestack.model.code import Code, Step
from truestack.model.frames import Frame, Function, Kind, Owner, as_machinery
from truestack.runtimes import source_reasons
from truestack.runtimes.guest import Guest
from truestack.runtimes.jit_code import FramedSteps
from truestack.runtimes.jitdump import Dumped
from truestack.unwind import steps

_FILE = r"wasmtime|_?libwasmtime\.so[.\d]*"
_PATH = re.compile(f"/(?:{_FILE})$")
_TRAMPOLINE = re.compile(
    r"\w+\[\d+\]::\w*trampoline|component-(?:trampolines|lower)|wasmtime_builtin_"
)
_MODULE_PREFIX = re.compile(r"^wasm\[\d+\]::function\[\d+\]::")
_COMPILER = re.compile(r"<?(?:cranelift_|regalloc2|winch_codegen|wasmtime_(?:internal_)?cranelift)")


class _WasmCode(Code):
    __slots__ = ("_name", "_steps")

    def __init__(self, name: str, framed: FramedSteps) -> None:
        self._name, self._steps = name, framed

    def frames(self, offset: int) -> Sequence[Frame]:
        if _TRAMPOLINE.match(self._name):
            return [Frame(Function(self._name, Kind.BUILTIN, Owner.RUNTIME, internal=True))]
        return [Frame(Function(_MODULE_PREFIX.sub("", self._name), Kind.WASM, Owner.OWN))]

    def step(self, offset: int, interrupted: bool) -> Step:
        return self._steps.step(offset, interrupted)


class Wasmtime(Guest):
    name = "wasmtime"
    why_nameless = source_reasons.WASMTIME_WITHOUT_DUMP

    def dumped_code(self, dumped: Dumped) -> Code | None:
        # Wasmtime writes neither, so the load is another JIT's.
        if dumped.unwinding or dumped.positions:
            return None
        return self._code(dumped.load.name, lambda: dumped.load.code)

    def named_code(self, start: int, size: int, name: str) -> Code:
        return self._code(name, partial(self.host.target.read_memory, start, size))

    def step_without_code(self, address: int, interrupted: bool) -> Step:
        return steps.by_frame_pointer(self.host.arch, promised=not interrupted)

    def _code(self, name: str, instructions: Callable[[], bytes | None]) -> Code:
        return _WasmCode(name, FramedSteps(self.host.arch, instructions))


def classify(frame: Frame) -> Frame | None:
    if not _PATH.search(frame.function.module or ""):
        return None
    owner = Owner.COMPILER if _COMPILER.match(frame.function.name) else Owner.RUNTIME
    return as_machinery(frame, owner)


SUPPORT = Wasmtime.support(_FILE, classify)
