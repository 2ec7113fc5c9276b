"""Makes code, functions and scripts from the rows of a code table, when something needs them."""

import codecs
from collections.abc import Callable, Container, Iterator, Sequence
from functools import partial
from typing import TypeVar

from truestack.formats import v8_log
from truestack.formats.v8_log import CodeCreation, CodeSourceInfo, ScriptSource
from truestack.formats.v8_log_reader import V8LogReader
from truestack.model.code import Code, Step
from truestack.model.frames import INTERPRETER, Frame, Function
from truestack.runtimes.v8.code import (
    MAGLEV,
    SPARKPLUG,
    TURBOFAN,
    JsCode,
    MachineCode,
    ProcessContext,
    Stub,
    regexp_frame,
)
from truestack.runtimes.v8.code_table import CodeRow, CodeTable, FunctionRow, ScriptRow, Tier
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.log_store import Block, LongScript, Source
from truestack.runtimes.v8.scripts import Script, Scripts, split_label

_Record = TypeVar("_Record")

TIER_NAMES: dict[int, str] = {
    Tier.INTERPRETER: INTERPRETER,
    Tier.SPARKPLUG: SPARKPLUG,
    Tier.MAGLEV: MAGLEV,
    Tier.TURBOFAN: TURBOFAN,
}
_FEW = 64
_PARSER = V8LogReader()


class RowObjects:
    """A living row has at most one function or script, so that each is named once."""

    def __init__(self, context: ProcessContext, scripts: Scripts, table: CodeTable) -> None:
        # The rows of functions that a frame has shown, since the list was last emptied.
        self.newly_named: list[FunctionRow] = []
        # Takes them instead, once nobody empties the list.
        self.on_named: Callable[[FunctionRow], None] = self.newly_named.append
        self._context, self._shared = context, scripts
        self._table: CodeTable | None = table
        self._functions: dict[FunctionRow, JsFunction] = {}
        self._scripts: dict[ScriptRow, Script] = {}
        self._worth_a_sweep = _FEW

    def code(self, row: CodeRow) -> MachineCode:
        if row.function is None:
            pattern = v8_log.unescape(creation_of(row).name)
            return Stub(self._context, row.start, row.size, regexp_frame(pattern))
        function = self.function(row.function)
        code = JsCode(self._context, row.start, row.size, function, TIER_NAMES.get(row.tier))
        code.sibling = self._function_spanning
        if (source := row.info_source) is not None:
            code.info = _record(CodeSourceInfo, source, row.info_line)
            if inlined := row.inlined:
                code.inlined = partial(self._inlined, inlined)
        return code

    def function(self, row: FunctionRow) -> JsFunction:
        if (function := self._functions.get(row)) is None:
            function = self._functions[row] = JsFunction(_label(row.source, row.line))
            function.on_named = partial(self._named, row)
        if function.script is None and row.script is not None:
            function.script = self.script(row.script)
            function.start, function.end = row.source_start, row.source_end
        return function

    def script(self, row: ScriptRow) -> Script:
        if (script := self._scripts.get(row)) is None:
            script = self._scripts[row] = Script(self._shared, _LoggedScript(self, row))
        return script

    def among(self, identities: Container[Function]) -> Iterator[tuple[int, JsFunction]]:
        """The living functions that have one of these, each after the id of its script."""
        for row, function in self._functions.items():
            if function.is_among(identities) and row.script and not row.is_dead:
                yield row.script.id, function

    def drop_the_dead(self) -> None:
        """Code that is yet to be named may make some of them again."""
        if len(self._functions) > self._worth_a_sweep:
            self._functions = {row: x for row, x in self._functions.items() if not row.is_dead}
            # A script without living functions may get new ones, and is then read anew.
            used = {row.script for row in self._functions}
            self._scripts = {row: x for row, x in self._scripts.items() if row in used}
            self._worth_a_sweep = len(self._functions) * 3 // 2 + _FEW

    def close(self) -> None:
        """Scripts refer back to this, and a cycle would keep their text for a long time."""
        self._functions, self._scripts, self._table = {}, {}, None

    def _function_spanning(self, script: int, start: int, end: int) -> JsFunction | None:
        row = self._table and self._table.function_spanning(script, start, end)
        return self.function(row) if row else None

    def _named(self, row: FunctionRow) -> None:
        self.on_named(row)

    def _inlined(self, rows: Sequence[FunctionRow | None], index: int) -> JsFunction | None:
        row = rows[index] if index < len(rows) else None
        return self.function(row) if row else None


class LoggedCode(Code):
    """Stands in the code map for a row, of which nothing is parsed until it is sampled."""

    __slots__ = ("_dump_extents", "_dump_offset", "_made", "_objects", "row")

    def __init__(self, objects: RowObjects, row: CodeRow) -> None:
        self._objects, self.row = objects, row
        self._made: MachineCode | None = None
        self._dump_offset: int | None = None
        self._dump_extents: object = None

    @property
    def made(self) -> MachineCode:
        if (code := self._made) is None:
            code = self._made = self._objects.code(self.row)
            code.dump_offset, code.dump_extents = self._dump_offset, self._dump_extents
        return code

    def take_instructions(self, offset: int, extents: object) -> None:
        """As `MachineCode.dump_offset` and `dump_extents`."""
        self._dump_offset, self._dump_extents = offset, extents
        if self._made is not None:
            self._made.dump_offset, self._made.dump_extents = offset, extents

    def frames(self, offset: int) -> Sequence[Frame]:
        return (self._made or self.made).frames(offset)

    def step(self, offset: int, interrupted: bool) -> Step:
        return (self._made or self.made).step(offset, interrupted)


class _LoggedScript:
    """A `ScriptOrigin`."""

    __slots__ = ("_objects", "_row")

    def __init__(self, objects: RowObjects, row: ScriptRow) -> None:
        self._objects, self._row = objects, row

    def escaped_url(self) -> str:
        return escaped_url_of(self._row)

    def units(self) -> str | None:
        source = self._row.source
        if source is None:
            return None
        if not isinstance(source, LongScript):
            return v8_log.code_units(_record(ScriptSource, source, self._row.line).text)
        decoder, units = codecs.getincrementaldecoder("unicode_escape")("replace"), ""
        for piece in source.pieces:
            units += decoder.decode(piece.unpack())  # in place, where a join would need a copy
        units += decoder.decode(b"", final=True)
        return units

    def offsets(self) -> None:
        return None

    def first_function(self) -> tuple[bytes, int] | None:
        return _first_function(self._row)

    def last_functions(self, count: int) -> list[tuple[bytes, int]]:
        rows = self._row.functions[-count:]
        return [(_label(row.source, row.line), row.source_start) for row in rows]

    def function_at(self, offset: int) -> JsFunction | None:
        row = self._row.function_at(offset)
        return self._objects.function(row) if row else None


def creation_of(row: CodeRow | FunctionRow) -> CodeCreation:
    return _record(CodeCreation, row.source, row.line)


def escaped_url_of(row: ScriptRow) -> str:
    source = row.source
    if source is None:
        first = _first_function(row)
        return split_label(first[0].decode(errors="replace"))[1] if first else ""
    if isinstance(source, Block):
        text = source.read()
        start = text.index(b",", text.index(b",", row.line) + 1) + 1
        return text[start : text.index(b",", start)].decode(errors="replace")
    assert isinstance(source, LongScript | ScriptSource)
    return source.name.decode(errors="replace")


def _first_function(row: ScriptRow) -> tuple[bytes, int] | None:
    if row.first_source is None:
        return None
    return _label(row.first_source, row.first_line), row.first_start


def _label(source: Source, line: int) -> bytes:
    """A function's line that the table has read itself has six fields before it, and two after."""
    if type(source) is Block:
        return source.line(line).split(b",", 6)[6].rsplit(b",", 2)[0]
    return _record(CodeCreation, source, line).name


def _record(kind: type[_Record], source: Source, line: int) -> _Record:
    record = _PARSER.parse(source.line(line)) if isinstance(source, Block) else source
    assert isinstance(record, kind)
    return record
