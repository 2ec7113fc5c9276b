"""From a code-deopt line to the stack of the check that failed."""

import re
from collections.abc import Mapping

from truestack.formats.v8_log import CodeDeopt
from truestack.model.frames import UNRESOLVED, Frame, Kind
from truestack.model.positions import SourceFrame, SourcePosition
from truestack.model.profile import Deopt
from truestack.runtimes.v8.code import JsCode
from truestack.runtimes.v8.deopt_reasons import explain, is_routine
from truestack.runtimes.v8.owners import script_owner
from truestack.runtimes.v8.scripts import JsFunction, Script, file_name

_PLACE = re.compile(r"(.*):(\d{1,10}):(\d{1,10})", re.DOTALL)
# How V8 writes a place in a function that is inlined into itself.
_BARE_OFFSET = re.compile(r"(?:inlined\(\d+\)|not inlined):(\d{1,10})")


def deopt_of(
    record: CodeDeopt,
    code: JsCode | None,
    scripts: Mapping[str | None, Script],
    process: int,
    log_began: int,
) -> Deopt:
    """The line's own text gives the places; the code's table, where it has one, the functions."""
    places = record.stack.removeprefix("<").removesuffix(">").split("> inlined at <")
    known: list[SourceFrame[JsFunction]] = [SourceFrame(None, None)] * len(places)
    if code is not None:
        known[-1] = SourceFrame(code.function, record.offset if len(places) == 1 else None)
        position = SourcePosition(record.offset, record.inlining_id)
        if code.table and len(expanded := code.table.expand(position)) == len(places):
            known = expanded
    tier = code.tier if code else None
    stack = tuple(
        _frame(place, source, code, scripts)._replace(tier=tier, inlined=depth < len(places))
        for depth, (place, source) in enumerate(zip(places, known, strict=True), 1)
    )
    kind = record.kind.removeprefix("deopt-")
    return Deopt(
        log_began + 1000 * record.time,
        process,
        stack[-1].function,
        tier,
        kind,
        record.reason,
        explain(kind, record.reason),
        stack,
        is_routine(kind, record.reason),
    )


def _frame(
    text: str,
    known: SourceFrame[JsFunction],
    code: JsCode | None,
    scripts: Mapping[str | None, Script],
) -> Frame:
    function, offset = known
    if (bare := _BARE_OFFSET.fullmatch(text)) and code is not None:
        function, offset = function or code.function, int(bare[1])
    place = _PLACE.fullmatch(text)
    # The text counts in a script's line offset, such as vm.Script takes, and samples do not.
    if function and offset is not None and function.script and function.script.place(offset):
        return Frame(*function.locate(offset))
    if place is None:
        return Frame(function.named) if function else UNRESOLVED
    url, line, column = place[1], int(place[2]), int(place[3])
    if function is None:
        outer = code.function.script if code else None
        # Several scripts may have one name, or none; the outer function's is then the likeliest.
        script = outer if outer and (outer.url or "unknown") == url else scripts.get(url)
        function = script.function_at(line, column) if script else None
    if function is not None:
        return Frame(*function.at(line, column))
    file = file_name(url)
    nameless = UNRESOLVED.function._replace(kind=Kind.JS, owner=script_owner(file), file=file)
    return Frame(nameless, line, column, unsure=UNRESOLVED.unsure)
