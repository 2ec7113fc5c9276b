"""The code, functions and scripts of one isolate, as its log tells of them."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import cast

from truestack.formats import v8_log
from truestack.formats.v8_log import CodeCreation, CodeDeopt, ProfilerStart, SharedLibrary, Tick
from truestack.formats.v8_log_reader import V8LogReader
from truestack.model.code import BytecodeLoaded, CodeEvent, CodeFreed, CodeLoaded, CodeMoved
from truestack.model.frames import ANONYMOUS, INTERPRETER, Frame, Function, Kind, Owner
from truestack.model.profile import Compilation, Deopt
from truestack.model.reports import THIS_PROCESS, Reports
from truestack.model.retitling import top_level_title
from truestack.model.traits import Role
from truestack.runtimes.v8 import journal, owners, v8_reasons
from truestack.runtimes.v8.builtins import Builtin, BuiltinBlock
from truestack.runtimes.v8.code import (
    JsCode,
    MachineCode,
    ProcessContext,
    Stub,
    WasmCode,
    regexp_frame,
)
from truestack.runtimes.v8.code_table import CodeRow, CodeTable, FunctionRow, ScriptRow, Tier
from truestack.runtimes.v8.deopts import DeoptReader
from truestack.runtimes.v8.log_blocks import LogCutter
from truestack.runtimes.v8.log_store import Block, LogStore, LongScript
from truestack.runtimes.v8.position_tables import inlined_addresses
from truestack.runtimes.v8.roles import role
from truestack.runtimes.v8.row_objects import TIER_NAMES, LoggedCode, RowObjects, escaped_url_of
from truestack.runtimes.v8.scripts import Scripts, file_name

_HAS_TIER_MARKS, _LOGS_WASM, _LOGS_PAGES, _INLINES_WASM = (6, 0), (7, 0), (11, 0), (13, 0)
_ENDS_WITH_LINE = re.compile(rb":-?\d+\Z")
_TIERS = {b"~": Tier.INTERPRETER, b"^": Tier.SPARKPLUG, b"+": Tier.MAGLEV, b"*": Tier.TURBOFAN}
# Equals no kind that the table has learned, or has yet to learn.
_ODD_KIND = -2
_MOST_ODDITIES = 6

# A time, a function and a tier.
_Compiled = tuple[int, FunctionRow, int]
# Lines of V8's own sampler, which say nothing of code.
SamplerRecord = Tick | SharedLibrary | ProfilerStart


class Isolate:
    """Times here are nanoseconds since the log began.

    The table reads the common lines itself, and the reader parses the rest. Machine code comes
    out as events. Bytecode is looked up in the table, unless that `announces_bytecode`.
    """

    def __init__(self, context: ProcessContext, scripts: Scripts, store: LogStore | None = None):
        self.reader, self.table = V8LogReader(), CodeTable()
        self.objects = RowObjects(context, scripts, self.table)
        self.version = (0, 0)
        self.code_range: int | None = None
        # Whether the log has shown any, which is the only sign that they were being logged.
        self.has_wasm = self.has_deopts = False
        # Takes machine code from before the first sample, if it wants to, in place of events.
        self.take_history: Callable[[list[CodeRow]], bool] | None = None
        self._context = context
        self._cutter = LogCutter(store or LogStore())
        self._builtins = BuiltinBlock(context)
        self._deopt_reader = DeoptReader(self.table, self.objects)
        self._deopts: list[Deopt] = []
        self._compiled: list[_Compiled] = []

    @property
    def has_code(self) -> bool:
        return self.table.has_code or self._builtins.end > 0

    def feed(self, chunk: bytes) -> Iterator[CodeEvent | SamplerRecord]:
        for piece in self._cutter.feed(chunk):
            match piece:
                case (Block() as block, bytes() as text):
                    yield from self._read_block(block, text)
                case (int() as number, LongScript() as script):
                    self.table.add_script(number, script.name, script)
        self._deopt_reader.catch_up()

    def finish(self) -> Iterator[CodeEvent | SamplerRecord]:
        """At the end of a log that will not grow."""
        return self._apply_all(self.reader.feed(self._cutter.rest()) + self.reader.finish())

    def forget_scripts(self) -> None:
        # A block is at least as long as a script in it.
        self.table.forget_scripts(journal.LARGE_SCRIPT)

    def apply(self, record: v8_log.Record) -> CodeEvent | None:
        """A move has no time of its own, and gets that of the last line that had one."""
        table = self.table
        match record:
            case CodeCreation():
                return self._create(record)
            case v8_log.CodeSourceInfo():
                bounds = record.function_start, record.function_end
                inlined = inlined_addresses(record)
                table.describe(record, record.start, record.script, *bounds, inlined)
            case v8_log.CodeMove():
                table.move_code(record.start, record.destination)
            case v8_log.FunctionMove():
                table.move_function(record.start, record.destination)
            case v8_log.CodeDelete():
                table.delete_code(record.start)
                return CodeFreed(table.time, record.start)
            case v8_log.ScriptSource():
                table.add_script(record.script, record.name, record)
            case CodeDeopt():
                self._deopt(record)
            case v8_log.EmbeddedBuiltins():
                table.saw_time(1000 * record.time)
                if table.builtin_kind < 0:
                    table.builtin_kind = _kind(record.kind)
                block = self._builtins = self._builtins.extended(record.rows)
                table.builtins_start, table.builtins_end = block.start, block.end
                return CodeLoaded(table.time, block.start, block.end - block.start, block)
            case v8_log.Version():
                self.version = record
                table.knows_version = record >= _HAS_TIER_MARKS
                table.logs_pages = record >= _LOGS_PAGES
            case v8_log.CodeRange():
                self.code_range = record.start
        return next(iter(self._news()), None)

    def report(self, log_began: int, *, is_complete: bool) -> None:
        """Hands over the new deopts and tier history.

        Unless the log `is_complete`, the latest compilations wait for the next call, since the
        line that gives their script may be still to come.
        """
        reports, objects = self._context.reports, self.objects
        reports.deopts += [x._replace(time_ns=log_began + x.time_ns) for x in self._deopts]
        due, self._compiled, self._deopts = self._compiled, self.table.compiled, []
        self.table.compiled = []
        if is_complete:
            due, self._compiled = due + self._compiled, []
        due += [each for row in objects.newly_named for each in _history(row)]
        objects.newly_named.clear()
        _report_compilations(reports, objects, log_began, due)
        _report_modules(reports, log_began, self.table.loaded)
        self.table.loaded = []
        objects.drop_the_dead()

    def retire(self, log_began: int) -> None:
        """After the last `report`. Its code may be named long after the rest is gone."""
        reports, objects = self._context.reports, self.objects
        self.warn_of_oddities()
        objects.on_named = lambda row: _report_compilations(
            reports, objects, log_began, _history(row)
        )

    def warn_of_oddities(self) -> None:
        self.reader.oddities["move of unknown code"] = self.table.unknown_moves
        if oddities := (+self.reader.oddities).most_common(_MOST_ODDITIES):
            self._context.reports.warn(v8_reasons.log_not_understood(parts=tuple(oddities)))

    def _read_block(self, block: Block, text: bytes) -> Iterator[CodeEvent | SamplerRecord]:
        reader, table, at = self.reader, self.table, 0
        while at < len(text):
            if reader.is_inside_name:
                start, at = at, text.index(b"\n", at) + 1
            else:
                start, at = table.scan(block, text, at)
                yield from self._news()
            if start < at:
                reader.lists_builtins &= not table.has_code
                yield from self._apply_all(reader.feed(text[start:at]))

    def _apply_all(self, records: Iterable[v8_log.Record]) -> Iterator[CodeEvent | SamplerRecord]:
        for record in records:
            if isinstance(record, (Tick, SharedLibrary, ProfilerStart)):
                yield record
            elif (event := self.apply(record)) is not None:
                yield event

    def _news(self) -> list[CodeEvent]:
        rows, self.table.news, objects = self.table.news, [], self.objects
        is_history = self.table.time < self.table.sampled_since and tuple not in map(type, rows)
        if is_history and self.take_history and self.take_history(cast(list[CodeRow], rows)):
            return []
        return [
            CodeMoved(*row)
            if isinstance(row, tuple)
            else (BytecodeLoaded if row.is_bytecode else CodeLoaded)(
                row.time, row.start, row.size, LoggedCode(objects, row)
            )
            for row in rows
        ]

    def _deopt(self, record: CodeDeopt) -> None:
        self.table.saw_time(1000 * record.time)
        self.has_deopts = True
        row = self.table.code_at(record.start)
        code = self.objects.code(row) if row and row.function else None
        deopt = self._deopt_reader.read(record, code if isinstance(code, JsCode) else None)
        # Those of our own hooks are nothing that the user could mend.
        functions = [deopt.function, *(frame.function for frame in deopt.stack)]
        if all(function.owner is not Owner.PROFILER for function in functions):
            self._deopts.append(deopt)

    def _create(self, record: CodeCreation) -> CodeEvent | None:
        table = self.table
        if record.time is not None:
            table.saw_time(1000 * record.time)
        # A function that has no code of its own, as an asm.js module, is logged at a builtin.
        if self._builtins.start <= record.start < self._builtins.end:
            return None
        context, place = self._context, (record.start, record.size)
        code: MachineCode
        announced_late = False
        if record.tag in (b"Builtin", b"BytecodeHandler"):
            is_handler = record.tag != b"Builtin"
            table.builtin_kind = table.builtin_kind if is_handler else _kind(record.kind)
            code = Builtin(context, *place, record.name.decode(errors="replace"), is_handler)
        elif record.tag == b"RegExp":
            code = Stub(context, *place, regexp_frame(v8_log.unescape(record.name)))
        elif record.tag == b"Callback":
            function = owners.builtin(v8_log.unescape(record.name))
            function = function._replace(kind=Kind.NATIVE, owner=Owner.NATIVE, internal=False)
            code = Stub(context, *place, Frame(function))
        elif record.tag not in v8_log.FUNCTION_TAGS:
            name = f"{record.tag.decode(errors='replace')}: {v8_log.unescape(record.name)}"
            code = Stub(context, *place, Frame(owners.builtin(name)._replace(internal=True)))
        elif self._is_wasm(record):
            label = v8_log.unescape_bytes(record.name)
            code = WasmCode(context, *place, label, may_inline=self.version >= _INLINES_WASM)
            announced_late = self.has_wasm = True
        else:
            self._add_function_code(record)
            return next(iter(self._news()), None)
        table.add_other_code(*place)
        return CodeLoaded(table.time, *place, code, announced_late)

    def _is_wasm(self, record: CodeCreation) -> bool:
        """WebAssembly has the tag of JavaScript, but its label names no script and no line."""
        known = self.table.bytecode_kind, self.table.builtin_kind
        if self.version < _LOGS_WASM or _kind(record.kind) in known:
            return False
        return record.tier_mark in (b"", b"*") and not _ENDS_WITH_LINE.search(record.name)

    def _add_function_code(self, record: CodeCreation) -> None:
        mark, kind = record.tier_mark.removeprefix(b"o").rstrip(b"'"), _kind(record.kind)
        if mark == b"~" and kind != self.table.builtin_kind:
            self.table.bytecode_kind = kind
        # Bytecode loses its mark when optimization is disabled for the function.
        tier = _TIERS.get(mark or (b"~" if self.version >= _HAS_TIER_MARKS else b""), Tier.UNKNOWN)
        if mark and tier is Tier.UNKNOWN:
            self.reader.oddities[f"tier mark {mark.decode(errors='replace')}"] += 1
        function = (record.function or 0) % (1 << 64)
        place = record.start, record.size
        self.table.add_function_code(record, *place, function, record.name, kind, tier)


def _history(function: FunctionRow) -> list[_Compiled]:
    return [(time, function, tier) for time, tier in function.report()]


def _report_compilations(
    reports: Reports, objects: RowObjects, log_began: int, compiled: list[_Compiled]
) -> None:
    for time, row, tier in compiled:
        function = objects.function(row).identity
        # `_report_modules` has told of these.
        if tier == Tier.INTERPRETER and role(function) is Role.TOP_LEVEL:
            continue
        compilation = Compilation(log_began + time, THIS_PROCESS, function, TIER_NAMES[tier])
        reports.compilations.append(compilation)


def _report_modules(reports: Reports, log_began: int, loaded: list[tuple[int, ScriptRow]]) -> None:
    """Every file's top level, sampled or not, since its time tells whom the loader worked for.

    It is named by its URL alone, which spares reading its text and its source map.
    """
    for time, row in loaded:
        file = file_name(v8_log.unescape(escaped_url_of(row).encode()))
        if file.startswith("/") and (owner := owners.script_owner(file)) is not Owner.PROFILER:
            top_level = Function(ANONYMOUS, Kind.JS, owner, file, 1, 1, title=top_level_title(file))
            compilation = Compilation(log_began + time, THIS_PROCESS, top_level, INTERPRETER)
            reports.compilations.append(compilation)


def _kind(field: bytes) -> int:
    return int(field) if field.isdigit() and len(field) < 16 else _ODD_KIND
