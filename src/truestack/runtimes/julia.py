"""Julia, whose LLVM writes a jitdump, and tells gdb of inlining. Its code keeps frame pointers."""

import os
import re
from collections.abc import Sequence
from functools import cached_property

from truestack.formats.jitdump import LineRow
from truestack.model.code import Code, CodeEvent
from truestack.model.events import Mapped
from truestack.model.frames import ANONYMOUS, Frame, Function, Kind, Owner, as_machinery
from truestack.runtimes import gdb_objects, guest_reasons
from truestack.runtimes.gdb_objects import GdbObjects, InlinedCall
from truestack.runtimes.guest import SwitchedGuest
from truestack.runtimes.jit_code import DumpedCode
from truestack.runtimes.jitdump import Dumped
from truestack.runtimes.ownership import part_of_runtime

# src/codegen.cpp: the calling convention, the function, and a count.
_NAME = re.compile(
    r"(?:(?:julia|japi[13])_(?P<function>.+)_"
    r"|(?P<adapter>(?:jfptr|jlcapi)_.+(?=_)|tojlinvoke)_?)\d+"
)
# LLVM adds the size of an ELF header to the address of each line, for the sake of old perf.
_LINE_BIAS = 64
_LIBRARY = re.compile(r"/(?:libjulia-internal|(?P<compiler>libjulia-codegen|libLLVM.*jl))[^/]*$")
_COLLECTOR = re.compile(r"(?:_?i?jl_)?gc_(?:collect|mark|sweep)")
_COMPILER = re.compile(r"i?jl_(?:type_infer|compile_method)")


class _JuliaCode(DumpedCode):
    def __init__(self, julia: "Julia", dumped: Dumped) -> None:
        self._julia = julia
        super().__init__(julia.host, dumped, julia.function, keeps_frame_pointer=True)

    def frames(self, offset: int) -> Sequence[Frame]:
        (frame,) = super().frames(offset)
        if frame.function.internal:
            return [frame]
        function = frame.function._replace(owner=_owner(frame.function.file or ""))
        start, objects = self._dumped.load.address, self._julia.objects
        if not (calls := objects and objects.calls_at(start, start + offset)):
            self._host.reports.note(guest_reasons.JULIA_WITHOUT_INLINING)
            return [frame._replace(function=function, unsure=guest_reasons.JULIA_MAY_HIDE_INLINED)]
        row = self._row_at(offset)
        inlined = [_inlined(call, call.file or (row and row.file)) for call in calls[:-1]]
        return [*inlined, Frame(function, calls[-1].line)]

    def _from_memory(self) -> bytes:
        """The process may be gone by now."""
        load, objects = self._dumped.load, self._julia.objects
        return (objects and objects.instructions(load.address, load.size)) or super()._from_memory()

    @cached_property
    def _lines(self) -> list[LineRow]:
        rows = super()._lines
        if not rows or rows[0].address != self._dumped.load.address + _LINE_BIAS:
            return rows
        return [row._replace(address=row.address - _LINE_BIAS) for row in rows]


class Julia(SwitchedGuest):
    name = "julia"
    why_nameless = guest_reasons.JULIA_NAMELESS
    own_names = _NAME
    keeps_frame_pointers = True
    longest_dump_lag_ns = 0
    objects: GdbObjects | None = None

    def mapped(self, mapping: Mapped, is_binary: bool) -> bool:
        if not mapping.original_path.endswith(gdb_objects.SUFFIX):
            return super().mapped(mapping, is_binary)
        if self.objects is None and (file := self.host.target.open_mapped(mapping)):
            self.objects = GdbObjects(file)
        return True

    def read(self, final: bool) -> list[CodeEvent]:
        if self.objects:
            self.objects.read()
        return super().read(final)

    def close(self) -> None:
        if self.objects:
            self.objects.file.close()

    def frame(self, found: re.Match[str]) -> Frame:
        if found["adapter"]:
            return Frame(Function(found["adapter"], Kind.BUILTIN, Owner.RUNTIME, internal=True))
        return Frame(Function(found["function"], Kind.JIT, Owner.OWN))

    def dumped_code(self, dumped: Dumped) -> Code | None:
        return _JuliaCode(self, dumped) if _NAME.fullmatch(dumped.load.name) else None


def _inlined(call: InlinedCall, file: str | None) -> Frame:
    """Julia ends these names with a semicolon."""
    name = (call.scope.function.name or ANONYMOUS).removesuffix(";")
    return Frame(Function(name, Kind.JIT, _owner(file or ""), file), call.line, inlined=True)


def _owner(file: str) -> Owner:
    if "/packages/" in file:
        return Owner.DEPENDENCY
    # The files of Base have no folder. Nor have `-e` and the REPL, whose names lack the suffix.
    is_base = file.endswith(".jl") and not os.path.isabs(file)
    return Owner.RUNTIME if is_base or "/share/julia/" in file else Owner.OWN


def classify(frame: Frame) -> Frame | None:
    if not (library := _LIBRARY.search(frame.function.module or "")):
        return None
    part = part_of_runtime(frame.function.name, _COLLECTOR, _COMPILER)
    return as_machinery(frame, Owner.COMPILER if library["compiler"] else part)


SUPPORT = Julia.support(r"libjulia-internal\.so[.\d]*", classify)
