"""LLVM's debug metadata for one module: functions and lines, but no variables or types."""

import os
from typing import Any, NamedTuple

from truestack.emit.llvm import compiled_names

PRODUCER = "Numba with truestack"

_NO_FILE = "<numba>"
# Module::ModFlagBehavior::Warning, in llvm/include/llvm/IR/Module.h.
_WARN_ON_CONFLICT = 2
# The same as with Numba's `debug=True`, whose modules may be linked with ours.
_MODULE_FLAGS = {"Dwarf Version": 4, "Debug Info Version": 3}


class Source(NamedTuple):
    """A Python function."""

    name: str
    file: str
    line: int
    last_line: int
    # Numba wrote it, as for the methods of a jitclass.
    generated: bool

    @classmethod
    def of(cls, identity: Any) -> "Source":
        """From Numba's FunctionIdentity."""
        code = identity.code
        last_line = max((line for _, _, line in code.co_lines() if line), default=0)
        generated = code.co_filename == "<string>" and any(
            name.startswith("__numba_") for name in code.co_varnames + code.co_names
        )
        return cls(code.co_qualname, code.co_filename, code.co_firstlineno, last_line, generated)

    def holds(self, location: Any) -> bool:
        return bool(location.filename == self.file and self.line <= location.line <= self.last_line)


# By symbol.
_sources: dict[str, Source] = {}


def _machinery(symbol: str) -> Source:
    """A ufunc's loop notes where its function is, for `compiled_names.looped_over`."""
    prefix, _, wrapped = symbol.partition(".")
    if prefix == "__ufunc__" and (looped := _sources.get(wrapped)):
        return looped._replace(name=looped.name + compiled_names.UFUNC_LOOP, generated=True)
    return Source(compiled_names.readable(symbol), _NO_FILE, 0, 0, True)


def try_out(ir: Any, binding: Any) -> None:
    """Raises if this LLVM rejects our metadata, which later would fail the program's own call."""
    module = ir.Module()
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), []), "trial")
    builder, metadata = ir.IRBuilder(function.append_basic_block()), Metadata(ir, module)
    source = Source("trial", "trial.py", 1, 2, False)
    metadata.attach(function, source)
    builder.call(function, [])
    builder.debug_metadata = metadata.location(function, 2, [(source._replace(generated=True), 2)])
    builder.ret_void()
    metadata.complete()
    binding.parse_assembly(str(module)).verify()


class Metadata:
    def __init__(self, ir: Any, module: Any) -> None:
        self._ir, self._module = ir, module
        self._subprograms: dict[Any, Any] = {}
        unit = {
            "language": ir.DIToken("DW_LANG_C99"),
            "file": self._file(_NO_FILE),
            "producer": PRODUCER,
            "isOptimized": True,
            # With less, LLVM leaves out the file and the line at which each function starts.
            "emissionKind": ir.DIToken("FullDebug"),
            "nameTableKind": ir.DIToken("None"),
        }
        self._unit = module.add_debug_info("DICompileUnit", unit, is_distinct=True)
        self._type = module.add_debug_info("DISubroutineType", {"types": module.add_metadata([])})
        self._add_named("llvm.dbg.cu", self._unit)
        number = ir.IntType(32)
        for flag, value in _MODULE_FLAGS.items():
            node = module.add_metadata([number(_WARN_ON_CONFLICT), flag, number(value)])
            self._add_named("llvm.module.flags", node)

    def attach(self, function: Any, source: Source) -> None:
        _sources[function.name] = source
        function.set_metadata("dbg", self._subprogram(source))

    def location(self, function: Any, line: int, inlined: list[tuple[Source, int]]) -> Any:
        """`inlined` is the places in the functions that Numba inlined there, outermost first."""
        node = self._location(function.metadata["dbg"], line)
        for source, inner_line in inlined:
            if source not in self._subprograms:
                self._subprograms[source] = self._subprogram(source)
            node = self._location(self._subprograms[source], inner_line, inlinedAt=node)
        return node

    def complete(self) -> None:
        """LLVM drops the lines of what it inlines in a bare function, and rejects a bare call."""
        for function in self._module.functions:
            if not function.blocks:
                continue
            if "dbg" not in function.metadata:
                function.set_metadata("dbg", self._subprogram(_machinery(function.name)))
            nowhere = self._location(function.metadata["dbg"], 0)
            for block in function.blocks:
                latest = nowhere
                for instruction in block.instructions:
                    if "dbg" in instruction.metadata:
                        latest = instruction.metadata["dbg"]
                    elif isinstance(instruction, self._ir.CallInstr):
                        instruction.set_metadata("dbg", latest)
                        instruction._clear_string_cache()

    def _subprogram(self, source: Source) -> Any:
        file = self._file(source.file)
        fields = {
            "name": source.name,
            "scope": file,
            "file": file,
            "line": source.line,
            "scopeLine": source.line,
            "type": self._type,
            "isDefinition": True,
            "isOptimized": True,
            "unit": self._unit,
        }
        if source.generated:
            fields["flags"] = self._ir.DIToken("DIFlagArtificial")
        return self._module.add_debug_info("DISubprogram", fields, is_distinct=True)

    def _location(self, scope: Any, line: int, **more: Any) -> Any:
        return self._module.add_debug_info("DILocation", {"line": line, "scope": scope, **more})

    def _file(self, path: str) -> Any:
        name = path if path.startswith("<") else os.path.abspath(path)
        return self._module.add_debug_info("DIFile", {"directory": "", "filename": name})

    def _add_named(self, name: str, node: Any) -> None:
        named = self._module.namedmetadata.get(name) or self._module.add_named_metadata(name)
        if node not in named.operands:
            named.add(node)
