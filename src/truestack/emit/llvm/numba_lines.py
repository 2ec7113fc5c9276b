"""Makes Numba emit lines, and changes nothing else.

Numba's own switch, `debug=True`, also turns on bounds checks, forbids inlining and keeps
variables alive. So its flags stay as they are, and the lines are added as it lowers its IR.
"""

import copy
import importlib
import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any

from truestack.emit.llvm.moved_instructions import InstructionLines
from truestack.emit.llvm.numba_metadata import Metadata, Source, try_out
from truestack.emit.llvm.patching import Patcher

_PARALLEL_LOOP = "__numba_parfor_gufunc"
# Set on the location of a statement that Numba inlined: for each function that it was taken out
# of, innermost first, that function and the line which called it.
_INLINED = "truestack_inlined"
_METADATA = "truestack_metadata"


class LineEmitter:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self.patcher = Patcher("Numba's code lacks lines and inlined functions", warn)
        self._inlining = Patcher("Functions that Numba itself inlined are not shown", warn)
        self._moving = Patcher("Code that LLVM moved may count with the line before it", warn)
        # The body of a parallel loop is lowered in the middle of the function that it is from.
        self._lowering: list[_Lowering | None] = []

    def start(self) -> None:
        with self.patcher.guard():
            self._ir = importlib.import_module("llvmlite.ir")
            try_out(self._ir, importlib.import_module("llvmlite.binding"))
            self._library_class = _core("codegen").JITCodeLibrary
            lowering = _core("lowering")
            # First, because lines without it are rejected by LLVM.
            self.patcher.before(self._library_class, "add_ir_module", self._complete)
            self.patcher.around(lowering.BaseLower, "lower", self._lower)
            for lower_class in (lowering.Lower, _core("pylowering").PyLower):
                self.patcher.before(lower_class, "lower_inst", self._mark)
            self.patcher.around(lowering.Lower, "decref", self._decref)
        with self._inlining.guard():
            self._inlining.before(_core("inline_closurecall"), "_replace_returns", _tag_inlined)
        if not self.patcher.failed:
            with self._moving.guard():
                self._llvm = importlib.import_module("llvmlite.binding").ffi.lib
                self._moving.around(self._library_class, "_optimize_functions", self._simplify)
                self._moving.around(self._library_class, "_optimize_final_module", self._optimize)

    @cached_property
    def _lines(self) -> InstructionLines:
        return InstructionLines(self._llvm._name)

    def _simplify(self, original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Nothing is inlined yet, so an instruction's name still tells which it is."""
        remembered = None
        if not self._moving.failed:
            with self._moving.guard(), self._llvm._lock:
                remembered = self._lines.remember(arguments[1])
        result = original(*arguments, **options)
        if remembered:
            with self._moving.guard(), self._llvm._lock:
                self._lines.restore(arguments[1], remembered)
        return result

    def _optimize(self, original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        result = original(*arguments, **options)
        if not self._moving.failed:
            with self._moving.guard(), self._llvm._lock:
                self._lines.disown_stray_calls(arguments[0]._final_module)
        return result

    def _lower(self, original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        lowering = None
        with self.patcher.guard():
            lower = arguments[0]
            is_for_this_process = isinstance(lower.library, self._library_class)
            if is_for_this_process and not lower.context.enable_debuginfo:
                outer = self._lowering[-1] if self._lowering else None
                lowering = _Lowering(lower, self._metadata(lower.module), outer)
        self._lowering.append(lowering)
        try:
            return original(*arguments, **options)
        finally:
            self._lowering.pop()

    def _mark(self, lower: Any, statement: Any) -> None:
        if (lowering := self._lowering[-1]) and lowering.lower is lower:
            lowering.mark(statement)

    def _decref(self, original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Numba gives this no line, for a debugger's sake, but freeing an array takes time."""
        result = original(*arguments, **options)
        with self.patcher.guard():
            builder = arguments[0].builder
            if self._lowering[-1] and builder.debug_metadata:
                for instruction in reversed(builder.block.instructions):
                    if "dbg" in instruction.metadata:
                        break
                    instruction.set_metadata("dbg", builder.debug_metadata)
        return result

    def _complete(self, _library: Any, ir_module: Any) -> None:
        self._metadata(ir_module).complete()

    def _metadata(self, module: Any) -> Metadata:
        if not hasattr(module, _METADATA):
            setattr(module, _METADATA, Metadata(self._ir, module))
        metadata: Metadata = getattr(module, _METADATA)
        return metadata


class _Lowering:
    """One Python function, or the body of one of its parallel loops, on its way to LLVM."""

    def __init__(self, lower: Any, metadata: Metadata, outer: "_Lowering | None") -> None:
        self.lower, self._metadata = lower, metadata
        self._source: Source = Source.of(lower.func_ir.func_id)
        # Where statements belong that Numba made up: in a parallel loop, to the loop itself.
        self._home: Any = None
        if outer and self._source.name.startswith(_PARALLEL_LOOP):
            self._source, self._home = outer._source, outer._current
        self._current: Any = None

    def mark(self, statement: Any) -> None:
        location, builder = statement.loc, self.lower.builder
        if not hasattr(location, _INLINED) and not self._source.holds(location):
            location = self._home
        self._current = location
        line, inlined = location.line if location else 0, []
        for source, call_line in getattr(location, _INLINED, ()):
            inlined.append((source, line))
            line = call_line
        if "dbg" not in builder.function.metadata:
            self._metadata.attach(builder.function, self._source)
        builder.debug_metadata = self._metadata.location(builder.function, line, inlined[::-1])


def _tag_inlined(blocks: Any, *_: Any) -> None:
    """Both of Numba's inliners pass the callee's blocks here, and know the call and the callee."""
    frame = sys._getframe(1)
    while frame.f_back and "callee_ir" not in frame.f_locals:
        frame = frame.f_back
    callee, call = Source.of(frame.f_locals["callee_ir"].func_id), frame.f_locals["instr"].loc
    outward = ((callee, call.line), *getattr(call, _INLINED, ()))
    for block in blocks.values():
        for statement in block.body:
            inward = getattr(statement.loc, _INLINED, ())
            # The original is shared with the callee's other copies.
            statement.loc = copy.copy(statement.loc)
            setattr(statement.loc, _INLINED, inward + outward)


def _core(module: str) -> Any:
    return importlib.import_module(f"numba.core.{module}")
