"""From a code-deopt line to the stack of the check that failed."""

import re
from bisect import bisect_left, insort

from truestack.formats.v8_log import CodeDeopt, unescape
from truestack.model.frames import UNRESOLVED, Frame, Kind
from truestack.model.positions import SourceFrame, SourcePosition
from truestack.model.profile import Deopt
from truestack.model.reports import THIS_PROCESS
from truestack.runtimes.v8.code import JsCode
from truestack.runtimes.v8.code_table import CodeTable, ScriptRow
from truestack.runtimes.v8.deopt_reasons import explain, is_routine
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.owners import script_owner
from truestack.runtimes.v8.row_objects import RowObjects, escaped_url_of
from truestack.runtimes.v8.scripts import Script, existing_place, file_name
from truestack.runtimes.v8.v8_reasons import BY_NEAREST_START

_PLACE = re.compile(r"(.*):(-?\d{1,10}):(-?\d{1,10})", re.DOTALL)
# How V8 writes a place in a function that is inlined into itself.
_BARE_OFFSET = re.compile(r"(?:inlined\(\d+\)|not inlined):(\d{1,10})")
_FEW = 64


class DeoptReader:
    """The line's own text gives the places; the code's table, where it has one, the functions."""

    def __init__(self, table: CodeTable, objects: RowObjects) -> None:
        self._table, self._objects = table, objects
        # The latest script of each name.
        self._scripts: dict[str, ScriptRow] = {}
        self._worth_a_sweep = _FEW
        self._starts: dict[str, list[tuple[int, int, int, JsFunction]]] = {}

    def catch_up(self) -> None:
        """Learns the names of the table's new scripts."""
        new, self._table.named_scripts = self._table.named_scripts, []
        for name, row in new:
            self._scripts[unescape(escaped_url_of(row).encode() if name is None else name)] = row
        if len(self._scripts) > self._worth_a_sweep:
            self._scripts = {url: row for url, row in self._scripts.items() if not row.is_dead}
            self._worth_a_sweep = 2 * len(self._scripts) + _FEW

    def read(self, record: CodeDeopt, code: JsCode | None) -> Deopt:
        """The deopt, timed by the log."""
        places = record.stack.removeprefix("<").removesuffix(">").split("> inlined at <")
        known: list[SourceFrame[JsFunction]] = [SourceFrame(None, None)] * len(places)
        if code is not None:
            known[-1] = SourceFrame(code.function, record.offset if len(places) == 1 else None)
            position = SourcePosition(record.offset, record.inlining_id)
            if (table := code.table) and len(expanded := table.expand(position)) == len(places):
                known = expanded
        tier = code.tier if code else None
        stack = tuple(
            self._frame(place, source, code)._replace(tier=tier, inlined=depth < len(places))
            for depth, (place, source) in enumerate(zip(places, known, strict=True), 1)
        )
        kind, reason = record.kind.removeprefix("deopt-"), record.reason
        return Deopt(
            time_ns=1000 * record.time,
            process=THIS_PROCESS,
            function=stack[-1].function,
            tier=tier,
            kind=kind,
            reason=reason,
            explanation=explain(kind, reason),
            stack=stack,
            routine=is_routine(kind, reason),
        )

    def _frame(self, text: str, known: SourceFrame[JsFunction], code: JsCode | None) -> Frame:
        function, offset = known
        if (bare := _BARE_OFFSET.fullmatch(text)) and code is not None:
            function, offset = function or code.function, int(bare[1])
        if function and offset is not None and function.script and function.script.text:
            return Frame(*function.locate(offset))
        if (place := _PLACE.fullmatch(text)) is None:
            return Frame(function.named) if function else UNRESOLVED
        url, line, column = place[1], int(place[2]), int(place[3])
        script = function.script if function else self._script_named(url, code)
        if script and (offset := script.offset_of(line, column)) is not None:
            function = function or script.origin.function_at(offset)
            if function is not None:
                return Frame(*function.locate(offset))
        # With a text, the log's own line and column may not be those of the file.
        shown = (None, None) if script and script.text else existing_place(line, column)
        if function is not None:
            return Frame(function.named, *shown)
        if function := self._last_to_start(url, line, column):
            return Frame(function.named, *shown, unsure=BY_NEAREST_START)
        file = file_name(url)
        nameless = UNRESOLVED.function._replace(kind=Kind.JS, owner=script_owner(file), file=file)
        return Frame(nameless, *shown, unsure=UNRESOLVED.unsure)

    def _script_named(self, url: str, code: JsCode | None) -> Script | None:
        """Several scripts may have one name, or none; the outer function's is the likeliest."""
        outer = code.function.script if code else None
        if outer and (outer.url or "unknown") == url:
            return outer
        self.catch_up()
        row = self._scripts.get(url)
        return self._objects.script(row) if row else None

    def _last_to_start(self, url: str, line: int, column: int) -> JsFunction | None:
        unplaced, self._table.unplaced = self._table.unplaced, []
        for function in map(self._objects.function, unplaced):
            _, script, first_line, first_column = function.parts
            starts = self._starts.setdefault(script, [])
            insort(starts, (first_line or 0, first_column or 0, len(starts), function))
        starts = self._starts.get(url, [])
        index = bisect_left(starts, (line, column + 1))
        return starts[index - 1][3] if index else None
