"""Gives code that V8's log has told of the tables that only its memory has."""

from truestack.runtimes.v8.code import SPARKPLUG, JsCode, MachineCode
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.heap.code_kinds import View
from truestack.runtimes.v8.heap.code_objects import CodeHeader
from truestack.runtimes.v8.heap.heap_code import InterpretedCode
from truestack.runtimes.v8.heap.objects import SharedFunction


def with_tables(logged: JsCode, header: CodeHeader, view: View) -> MachineCode | None:
    """None if the code in its place is another function's. Raises FormatError."""
    function = logged.function
    if header.tier == SPARKPLUG:
        bytecode = view.copier.bytecode_of(header)
        last = bytecode.script_offset(bytecode.size)
        if last is None or not function.start <= last <= function.end:
            return None
        return view.copier.baseline(header, InterpretedCode(bytecode, lambda: function))

    def name(shared: SharedFunction) -> JsFunction | None:
        return logged.sibling(*shared.key) or view.name(shared)

    data = view.copier.deopt_data(header)
    if logged.sibling(*view.copier.optimized_function(data)[0].key) is not function:
        return None
    return view.copier.optimized(header, data, function, name, logged.instructions())
