"""The code, functions and scripts of one isolate, as its log tells of them."""

import re
from typing import NamedTuple

from truestack.formats import v8_log
from truestack.formats.v8_log import CodeCreation, CodeDeopt, CodeSourceInfo
from truestack.formats.v8_log_reader import V8LogReader
from truestack.model.code import BytecodeLoaded, CodeEvent, CodeFreed, CodeLoaded, CodeMoved
from truestack.model.frames import INTERPRETER, Frame, Kind, Owner
from truestack.model.profile import Compilation, Deopt
from truestack.model.reports import THIS_PROCESS
from truestack.runtimes.v8 import owners, tables
from truestack.runtimes.v8.builtins import Builtin, BuiltinBlock
from truestack.runtimes.v8.code import (
    MAGLEV,
    TIERS,
    TURBOFAN,
    JsCode,
    MachineCode,
    Stub,
    Surroundings,
    WasmCode,
    regexp_frame,
)
from truestack.runtimes.v8.deopts import DeoptReader
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.scripts import Script, Scripts

_INLINES_WASM = (13, 0)
_ENDS_WITH_LINE = re.compile(rb":-?\d+\Z")


class _Compiled(NamedTuple):
    time: int
    function: JsFunction
    tier: str


class Isolate:
    """Times here are nanoseconds since the log began."""

    def __init__(self, around: Surroundings, scripts: Scripts) -> None:
        self.reader = V8LogReader()
        self.version = (0, 0)
        self.code_range: int | None = None
        self.time = 0
        # When V8 stopped logging for a while, if no line since then has been read.
        self.suspended_at: int | None = None
        # Whether the log has shown any, which is the only sign that they were being logged.
        self.has_code = self.has_wasm = self.has_deopts = self.has_positions = False
        self._around, self._shared = around, scripts
        self._builtins = BuiltinBlock(around)
        self._code: dict[int, MachineCode] = {}
        self._functions: dict[int, JsFunction] = {}
        self._scripts: dict[int, Script] = {}
        self._deopt_reader = DeoptReader()
        self._deopts: list[Deopt] = []
        self._compiled: list[_Compiled] = []
        # The numbers of code kinds differ between versions, so they are learned.
        self._builtin_kind: bytes | None = None
        self._bytecode_kind: bytes | None = None

    def apply(self, record: v8_log.Record) -> CodeEvent | None:
        """A move has no time of its own, and gets that of the last line that had one."""
        if isinstance(record, CodeCreation):
            return self._create(record)
        if isinstance(record, CodeSourceInfo):
            self._describe(record)
        elif isinstance(record, v8_log.CodeMove):
            if code := self._code.pop(record.start, None):
                self._code[record.destination] = code
                return CodeMoved(self.time, record.start, record.destination)
            self.reader.oddities["move of unknown code"] += 1
        elif isinstance(record, v8_log.FunctionMove):
            if function := self._functions.pop(record.start, None):
                self._functions[record.destination] = function
        elif isinstance(record, v8_log.CodeDelete):
            self._code.pop(record.start, None)
            return CodeFreed(self.time, record.start)
        elif isinstance(record, v8_log.ScriptSource):
            url = record.name.decode(errors="replace")
            self._add_script(record.script, Script(self._shared, url, record.text))
        elif isinstance(record, CodeDeopt):
            self.time, self.has_deopts = max(self.time, 1000 * record.time), True
            code = self._code.get(record.start)
            code = code if isinstance(code, JsCode) else None
            self._deopts.append(self._deopt_reader.read(record, code))
        elif isinstance(record, v8_log.EmbeddedBuiltins):
            self.time, self.has_code = max(self.time, 1000 * record.time), True
            self._builtin_kind = self._builtin_kind or record.kind
            block = self._builtins = self._builtins.extended(record)
            return CodeLoaded(self.time, block.start, block.end - block.start, block)
        elif isinstance(record, v8_log.Version):
            self.version = record
        elif isinstance(record, v8_log.CodeRange):
            self.code_range = record.start
        return None

    def report(self, log_began: int) -> None:
        """Hands over the new deopts and tier history, and warns of what was skipped."""
        reports = self._around.reports
        reports.deopts += [
            deopt._replace(time_ns=log_began + deopt.time_ns) for deopt in self._deopts
        ]
        reports.compilations += [
            Compilation(log_began + time, THIS_PROCESS, function.named, tier)
            for time, function, tier in self._compiled
            if function.is_named or tier in (MAGLEV, TURBOFAN)
        ]
        self._deopts, self._compiled = [], []
        if oddities := +self.reader.oddities:
            listed = ", ".join(f"{what} ({count:,})" for what, count in oddities.most_common(6))
            reports.warn(f"Parts of V8's log were not understood, and the rest was read: {listed}.")

    def _add_script(self, number: int, script: Script) -> None:
        self._scripts[number] = script
        self._deopt_reader.add_script(script)

    def _create(self, record: CodeCreation) -> CodeEvent | None:
        if record.time is not None:
            self.time = max(self.time, 1000 * record.time)
        if self.suspended_at is not None and self.time > self.suspended_at:
            # They may have moved meanwhile.
            self.suspended_at, self._functions = None, {}
        # A function that has no code of its own, as an asm.js module, is logged at a builtin.
        if self._builtins.start <= record.start < self._builtins.end:
            return None
        around, place = self._around, (record.start, record.size)
        code: MachineCode
        announced_late = False
        if record.tag in (b"Builtin", b"BytecodeHandler"):
            is_handler = record.tag != b"Builtin"
            self._builtin_kind = self._builtin_kind if is_handler else record.kind
            code = Builtin(around, *place, record.name.decode(errors="replace"), is_handler)
        elif record.tag == b"RegExp":
            code = Stub(around, *place, regexp_frame(v8_log.unescape(record.name)))
        elif record.tag == b"Callback":
            function = owners.builtin(v8_log.unescape(record.name))
            function = function._replace(kind=Kind.NATIVE, owner=Owner.NATIVE, internal=False)
            code = Stub(around, *place, Frame(function))
        elif record.tag not in v8_log.FUNCTION_TAGS:
            name = f"{record.tag.decode(errors='replace')}: {v8_log.unescape(record.name)}"
            code = Stub(around, *place, Frame(owners.builtin(name)._replace(internal=True)))
        elif self._is_wasm(record):
            label = v8_log.unescape_bytes(record.name)
            code = WasmCode(around, *place, label, may_inline=self.version >= _INLINES_WASM)
            announced_late = self.has_wasm = True
        else:
            code = self._js_code(record)
        self._code[record.start], self.has_code = code, True
        # With --interpreted-frames-native-stack, a function's copy of the interpreter is a builtin.
        is_interpreted = isinstance(code, JsCode) and code.tier == INTERPRETER
        if is_interpreted and record.kind != self._builtin_kind:
            return BytecodeLoaded(self.time, *place, code)
        return CodeLoaded(self.time, *place, code, announced_late)

    def _is_wasm(self, record: CodeCreation) -> bool:
        """WebAssembly has the tag of JavaScript, but its label names no script and no line."""
        if self.version < (7, 0) or record.kind in (self._bytecode_kind, self._builtin_kind):
            return False
        return record.tier_mark in (b"", b"*") and not _ENDS_WITH_LINE.search(record.name)

    def _js_code(self, record: CodeCreation) -> JsCode:
        mark = record.tier_mark.removeprefix(b"o").rstrip(b"'")
        if mark == b"~" and record.kind != self._builtin_kind:
            self._bytecode_kind = record.kind
        # Bytecode loses its mark when optimization is disabled for the function.
        tier = TIERS.get(mark) if mark else INTERPRETER if self.version >= (6, 0) else None
        if mark and tier is None:
            self.reader.oddities[f"tier mark {mark.decode(errors='replace')}"] += 1
        function = self._functions.get(record.function or 0)
        # Nothing tells of a function's death, so new bytecode at a known address is another one.
        is_new = record.kind == self._bytecode_kind
        if function is None or is_new or function.label != record.name:
            function = JsFunction(record.name)
            if not self.has_positions:
                self._deopt_reader.add_function_without_script(function)
            if record.function:
                self._functions[record.function] = function
        if tier is not None:
            self._compiled.append(_Compiled(self.time, function, tier))
        return JsCode(self._around, record.start, record.size, function, tier)

    def _describe(self, info: CodeSourceInfo) -> None:
        code = self._code.get(info.start)
        if not isinstance(code, JsCode):
            return
        self.has_positions = True
        code.info, function = info, code.function
        if info.functions:
            code.inlined = [self._functions.get(each) for each in tables.inlined_addresses(info)]
        if function.script is None:
            if info.script not in self._scripts:
                self._add_script(info.script, Script(self._shared, function.parts[1], None))
            function.script = self._scripts[info.script]
            function.start, function.end = info.function_start, info.function_end
            function.script.functions.append(function)
