"""What can be seen at an address: each kind of code, and how a frame vouches for it."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from truestack.errors import FormatError
from truestack.model.code import Code, Slot
from truestack.model.frames import Frame
from truestack.runtimes.v8 import owners
from truestack.runtimes.v8.builtins import Builtin
from truestack.runtimes.v8.code import SPARKPLUG, MachineCode, ProcessContext, Stub
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.heap import regexps
from truestack.runtimes.v8.heap.code_objects import CodeHeader
from truestack.runtimes.v8.heap.copying import Copier, Namer
from truestack.runtimes.v8.heap.heap_code import InterpretedCode, RegExpCode
from truestack.runtimes.v8.heap.heaps import Heap
from truestack.runtimes.v8.heap.memory import Memory
from truestack.runtimes.v8.heap.objects import Bytecode, Objects, SharedFunction
from truestack.runtimes.v8.heap.sightings import Sighting
from truestack.runtimes.v8.processors import CONVENTIONS

# StandardFrameConstants::kFunctionOffset
CLOSURE = Slot(-16)
_WASM_WRAPPER = "WebAssembly wrapper"


class View(NamedTuple):
    """The means to read one heap in one epoch."""

    heap: Heap
    memory: Memory
    context: ProcessContext
    objects: Objects
    copier: Copier
    name: Namer
    # Tries to find the function of some bytecode.
    search: Callable[[Bytecode], None]


Viewer = Callable[[Heap], View]


class _OfFunction(Sighting):
    slot = CLOSURE

    def __init__(self, viewer: Viewer, view: View, start: int, size: int) -> None:
        super().__init__(view.heap, start, size)
        self._viewer = viewer

    def is_run_by(self, slot: int) -> bool:
        objects = self._viewer(self.heap).objects
        try:
            pointer = objects.shared_by(slot)
        except FormatError:
            return False
        try:
            return self._is_for(objects.function(pointer))
        except FormatError:  # it has died or moved
            return self.function is not None and pointer == self.function.pointer

    def may_be_returned_to(self, address: int) -> bool:
        if not isinstance(self.code, MachineCode) or not (instructions := self.code.instructions()):
            return False
        call_before = CONVENTIONS[self.code.arch].call_before
        return call_before(instructions, address - self.start) is not None

    def _is_for(self, shared: SharedFunction) -> bool:
        return self.function is not None and self.function.key == shared.key


class SightedBytecode(_OfFunction):
    """Its start is its pointer."""

    def __init__(self, viewer: Viewer, view: View, pointer: int) -> None:
        self._bytecode = view.objects.bytecode(pointer)
        super().__init__(viewer, view, pointer, 1)
        self._named: JsFunction | None = None

    @property
    def function(self) -> SharedFunction | None:
        return self._bytecode.function

    @property
    def identity(self) -> Hashable | None:
        return self.function and (self.function.key, self._bytecode.size)

    def copy(self) -> bool:
        find = partial(_function_of, self._viewer, self.heap, self._bytecode)
        self.code = InterpretedCode(self._bytecode, find)
        return True

    @property
    def needs_a_frame(self) -> bool:
        """Also while its script cannot be read, so that this failure is not kept."""
        if self._named is None and self.function is not None:
            self._named = self._viewer(self.heap).name(self.function)
        return self._named is None

    def seek_function(self) -> None:
        if self.function is None:
            self._viewer(self.heap).search(self._bytecode)

    def holds_offset(self, offset: int) -> bool:
        return -1 <= offset < self._bytecode.size

    def _is_for(self, shared: SharedFunction) -> bool:
        self._bytecode.adopt(shared)
        return super()._is_for(shared)


class SightedBaseline(SightedBytecode):
    def __init__(self, viewer: Viewer, view: View, header: CodeHeader) -> None:
        super().__init__(viewer, view, view.copier.bytecode_of(header).pointer)
        self.start, self.size, self._header = header.start, header.size, header

    def copy(self) -> bool:
        super().copy()
        assert isinstance(self.code, InterpretedCode)
        with suppress(FormatError):
            self.code = code = self._viewer(self.heap).copier.baseline(self._header, self.code)
            return code.instructions() is not None
        return False


class SightedOptimized(_OfFunction):
    def __init__(self, viewer: Viewer, view: View, header: CodeHeader) -> None:
        super().__init__(viewer, view, header.start, header.size)
        self._header, self._data = header, view.copier.deopt_data(header)
        self._function, self._compilation = view.copier.optimized_function(self._data)

    @property
    def function(self) -> SharedFunction:
        return self._function

    @property
    def identity(self) -> Hashable:
        return self._function.key, self._header.tier, self._compilation

    def copy(self) -> bool:
        view = self._viewer(self.heap)
        with suppress(FormatError):
            if (function := view.name(self._function)) is not None:
                self.code = view.copier.optimized(self._header, self._data, function, view.name)
                return True
        return False


class SightedRegExp(Sighting):
    def __init__(self, view: View, header: CodeHeader) -> None:
        super().__init__(view.heap, header.start, header.size)
        self._memory, self._header = view.memory, header
        self.slot = view.memory.build.conventions.regexp_argument
        self.code: RegExpCode = RegExpCode(view.context, header)

    @property
    def needs_a_frame(self) -> bool:
        return self.code.pattern is None

    def copy(self) -> bool:
        return True

    def is_run_by(self, slot: int) -> bool:
        pattern = regexps.pattern_compiled_to(self._memory, slot, self._header)
        if self.code.pattern is None and self.heap.refresh() == self.epoch:
            self.code.pattern = pattern
        return pattern is not None and pattern == self.code.pattern


class SightedStub(Sighting):
    def __init__(self, view: View, header: CodeHeader) -> None:
        super().__init__(view.heap, header.start, header.size)
        self._kind = header.kind
        self.code = _stub(view, header)

    @property
    def identity(self) -> Hashable:
        return self._kind

    def copy(self) -> bool:
        return True


def sighted(viewer: Viewer, header: CodeHeader) -> Sighting:
    """Raises FormatError."""
    view = viewer(header.heap)
    if header.tier == SPARKPLUG:
        return SightedBaseline(viewer, view, header)
    if header.tier is not None:
        return SightedOptimized(viewer, view, header)
    if header.kind == view.memory.layout.regexp_kind:
        return SightedRegExp(view, header)
    return SightedStub(view, header)


def _function_of(viewer: Viewer, heap: Heap, bytecode: Bytecode) -> JsFunction | None:
    view = viewer(heap)
    if bytecode.function is None:
        view.search(bytecode)
    return bytecode.function and view.name(bytecode.function)


def _stub(view: View, header: CodeHeader) -> Code:
    # The only builtin in the heap: --interpreted-frames-native-stack copies it for each function.
    if header.kind == view.memory.layout.regexp_kind - 1:
        return Builtin(view.context, header.start, header.size, owners.INTERPRETER_ENTRY, False)
    return Stub(view.context, header.start, header.size, Frame(owners.builtin(_WASM_WRAPPER)))
