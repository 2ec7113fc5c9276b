"""Copies the tables of a code object, so that it can be named after it has gone."""

import struct
from collections.abc import Callable, Sequence

from truestack.errors import FormatError
from truestack.formats.v8_tables import baseline_offsets
from truestack.runtimes.v8.code import ProcessContext
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.heap.code_objects import CodeHeader
from truestack.runtimes.v8.heap.deopt_points import DeoptPoints
from truestack.runtimes.v8.heap.heap_code import (
    BaselineCode,
    Inlined,
    InterpretedCode,
    OptimizedCode,
    OptimizedTables,
)
from truestack.runtimes.v8.heap.memory import Memory, UnreadableError, smi, strong
from truestack.runtimes.v8.heap.objects import Bytecode, Objects, SharedFunction
from truestack.runtimes.v8.overwriting import original_instructions

# InliningPosition, in src/codegen/source-position.h.
_INLINING = struct.Struct("<Qi4x")
_TRANSLATIONS = 0
# Far more than V8 inlines into one function, so that a garbage table costs little.
_MOST_INLINED = 1 << 13

Namer = Callable[[SharedFunction], JsFunction | None]


class Copier:
    """For the code of one heap in one epoch. Every method raises FormatError."""

    def __init__(self, memory: Memory, objects: Objects, context: ProcessContext) -> None:
        self._memory, self._objects, self._context = memory, objects, context
        self._build, self._layout = memory.build, memory.layout

    def bytecode_of(self, baseline: CodeHeader) -> Bytecode:
        bytecode = self._objects.bytecode_in(baseline.fields[self._layout.code_deopt_data // 8])
        if bytecode is None:
            raise UnreadableError("baseline code without bytecode")
        return bytecode

    def baseline(self, header: CodeHeader, source: InterpretedCode) -> BaselineCode:
        memory, bytecode = self._memory, source.bytecode
        table = memory.byte_array(header.fields[self._layout.code_positions // 8]) or b""
        instructions = memory.read(
            bytecode.pointer - 1 + self._build.bytecode_header, bytecode.size
        )
        starts, offsets = baseline_offsets(table, instructions, self._build.facts.bytecode_sizes)
        return BaselineCode(self._context, header, source, starts, offsets)

    def deopt_data(self, optimized: CodeHeader) -> Sequence[int]:
        data = self._memory.array(optimized.fields[self._layout.code_deopt_data // 8])
        if len(data) < self._layout.deopt_entries:
            raise UnreadableError("optimized code without the data of deopts")
        return data

    def optimized_function(self, data: Sequence[int]) -> tuple[SharedFunction, int]:
        """And the number of this compilation among those of its isolate."""
        pointer = data[self._build.deopt_function]
        if self._build.wrapper_types and self._memory.type_of(pointer) in self._build.wrapper_types:
            pointer = self._memory.word(pointer + 7)
        return self._objects.function(pointer), smi(data[self._build.deopt_optimization_id])

    def optimized(
        self,
        header: CodeHeader,
        data: Sequence[int],
        function: JsFunction,
        name: Namer,
        instructions: bytes | None = None,
    ) -> OptimizedCode:
        """`instructions` that are known from elsewhere are better, since a deopt changes them."""
        memory, layout, build = self._memory, self._layout, self._build
        instructions = instructions or original_instructions(memory.read, header.start, header.size)
        metadata = memory.read(header.start + header.size, header.metadata_size)
        translations = memory.byte_array(data[_TRANSLATIONS]) or b""
        points = DeoptPoints(
            build, header.tier or "", data, translations, instructions or b"", metadata
        )
        packed = memory.byte_array(data[build.deopt_inlinings]) or b""
        if len(packed) % _INLINING.size or len(packed) > _MOST_INLINED * _INLINING.size:
            raise UnreadableError("not a table of inlined calls")
        inlinings = list(_INLINING.iter_unpack(packed))
        wanted = points.functions.union(index for _, index in inlinings if index >= 0)
        literals = memory.array(data[build.deopt_literals]) if wanted else ()
        if len(wanted) > min(len(literals), _MOST_INLINED):
            raise UnreadableError("too many inlined functions")
        functions = {index: self._inlined(literals, index, name) for index in wanted}
        positions = memory.byte_array(header.fields[layout.code_positions // 8]) or b""
        tables = OptimizedTables(points, functions, positions, layout.position_flag_bits, inlinings)
        return OptimizedCode(self._context, header, function, instructions, tables)

    def _inlined(self, literals: Sequence[int], index: int, name: Namer) -> Inlined:
        try:
            if 0 <= index < len(literals):
                shared = self._objects.function(strong(literals[index]))
                return Inlined(name(shared), shared.bytecode)
        except FormatError:  # the reference is weak
            pass
        return Inlined(None, None)
