"""The words for the rows of the summary, as plain text."""

import os
import re

from truestack.analysis.explanation import Row, Section
from truestack.analysis.folding import COMPILER, in_c_library, starts_thread
from truestack.analysis.hotspots import NOTABLE_CALLEE_SHARE
from truestack.analysis.packages import Part
from truestack.model.frames import ANONYMOUS, OUTSIDE_HEAP, Function, Kind, Owner
from truestack.views.terminal.wording import mark, percent

SECTION_TITLES = {
    Section.OWN: "Own code",
    Section.DEPENDENCIES: "Dependencies",
    Section.ELSEWHERE: "Elsewhere",
}

# The line on stacks tells of smaller shares.
_UNSURE_SHARE = 0.05
_WORTH_TELLING = 0.05
_NEARLY_ALL = 0.9
# Node calls these for each use of a global in a `vm` context, as in a test under Jest.
_CONTEXT_GLOBALS = re.compile(r"node::contextify::ContextifyContext::\w*Property\w+Callback")


def row_name(row: Row) -> str:
    if row.function is not None:
        return row.function.label
    if row.file is not None or row.package is None:
        name = os.path.basename(row.file or "")
        if row.package is not None:
            return f"{'rest of ' * row.is_rest}{row.package}/…/{name}"
        return f"{'rest of' if row.is_rest else 'functions in'} {name}"
    if _is_loading(row):
        return f"loading {row.package}"
    return f"rest of {row.package}" if row.is_rest else row.package


def row_remarks(row: Row) -> list[str]:
    """The most important first."""
    return list(filter(None, [row_doubt(row), *row_details(row)]))


def row_doubt(row: Row) -> str:
    return doubt_remark(row.unsure_weight, row.charged.weight)


def row_details(row: Row) -> list[str]:
    weight, remarks = row.charged.weight or 1, []
    is_marker = row.function is not None and row.function.kind is Kind.MARKER
    has_gathered = row.gathered_weight >= _WORTH_TELLING * weight and not is_marker
    if has_gathered and row.function is not None:
        remarks.append("with its callees")
    elif has_gathered:
        remarks.append(f"{percent(row.gathered_weight / weight, 0)} in smaller callees")
    if row.load_weight >= NOTABLE_CALLEE_SHARE * weight and not _is_loading(row):
        remarks.append(f"{percent(row.load_weight / weight, 0)} loading")
    if row.function is not None and not has_gathered:
        remarks.append(callee_remark(row.function, row.cause, weight))
    else:
        remarks += _causes_of_many(row)
    if row.via and row.via.weight >= NOTABLE_CALLEE_SHARE * row.called_weight:
        share = row.via.weight / (row.called_weight or 1)
        part = "" if share >= _NEARLY_ALL else f"{percent(share, 0)} "
        remarks.append(f"{part}under {findable(row.via.function)}")
    return list(filter(None, remarks))


def doubt_remark(unsure_weight: float, weight: float) -> str:
    share = unsure_weight / (weight or 1)
    return mark("unsure", share).strip() if share >= _UNSURE_SHARE else ""


def callee_remark(function: Function, callee: Part | None, weight: float) -> str:
    share = callee.weight / (weight or 1) if callee else 0
    if callee is None or callee.function.label == function.label or share < NOTABLE_CALLEE_SHARE:
        return ""
    is_machinery = function.owner in (Owner.GC, Owner.COMPILER) and in_c_library(callee.function)
    if is_machinery or starts_thread(callee.function):
        return ""
    if function.module and callee.function.module == function.module:
        return ""
    if callee.function == OUTSIDE_HEAP.function:
        return f"{percent(share, 0)} outside the heap"
    return f"{percent(share, 0)} in {_in_plain_words(callee.function) or callee.function.label}"


def _in_plain_words(cause: Function) -> str | None:
    """For native code whose name would tell the user nothing."""
    if cause.kind is Kind.KERNEL:
        return "the kernel"
    return "access to a vm context's globals" if _CONTEXT_GLOBALS.match(cause.name) else None


def findable(function: Function) -> str:
    """For where no place is shown. A top level or a nameless function is known by its file."""
    if not function.file or function.name not in (ANONYMOUS, "<module>"):
        return function.label
    file = os.path.basename(function.file)
    if function.name != ANONYMOUS or (function.line, function.column) == (1, 1):
        return file
    return function.title or (f"{file}:{function.line}" if function.line else file)


def _causes_of_many(row: Row) -> list[str]:
    weight, cause, remarks = row.charged.weight or 1, row.cause, []
    if row.compiling_weight >= NOTABLE_CALLEE_SHARE * weight:
        remarks.append(f"{percent(row.compiling_weight / weight, 0)} in {COMPILER.function.name}")
    is_notable = cause and cause.weight >= NOTABLE_CALLEE_SHARE * weight and not _is_loading(row)
    if cause and is_notable and cause.function not in (row.function, COMPILER.function):
        name = _in_plain_words(cause.function) or findable(cause.function)
        remarks.append(f"{percent(cause.weight / weight, 0)} in {name}")
    return remarks


def _is_loading(row: Row) -> bool:
    return row.function is None and row.load_weight >= _NEARLY_ALL * (row.charged.weight or 1)
