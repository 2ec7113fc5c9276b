"""A difference in Markdown."""

from collections.abc import Sequence

from truestack.analysis.all_findings import all_findings
from truestack.analysis.deopts import DeoptSite
from truestack.analysis.diff import Difference
from truestack.analysis.finding_changes import finding_changes
from truestack.analysis.gate import Gate
from truestack.analysis.highlights import FEW_ROWS, Row, changed_functions, notable_deopts
from truestack.analysis.noise import Verdict
from truestack.formats.text import counted
from truestack.model.profile import Profile
from truestack.views.finding_wording import told_apart
from truestack.views.markdown import parts
from truestack.views.markdown.report import warnings_list
from truestack.views.markdown.text import block, code, document, printed, prose, table
from truestack.views.terminal.diff_text import gate_outcome, print_diff_heading, relative_change
from truestack.views.terminal.wording import mark
from truestack.views.units import duration, quantity

_ROWS = 8
_DEOPTS = 3


def diff_markdown(
    sides: tuple[Profile, Profile],
    difference: Difference,
    names: tuple[str, str],
    gate: Gate | None,
    limit: int | None = None,
) -> str:
    """`sides` are as they were compared. `limit` replaces the budget of each list."""
    before, after = sides
    blocks = ["## Profile, before and after"]
    if gate is not None:
        outcome, _, why = gate_outcome(gate, difference).partition(": ")
        blocks.append(f"**The gate {outcome}:** {prose(why)}.")
    if heading := printed(lambda screen: print_diff_heading(difference, names, screen)):
        blocks.append(block(heading))
    blocks.append(warnings_list(difference.warnings))

    new, kept, gone = finding_changes(all_findings(before), all_findings(after))
    if new:
        blocks += ["### New findings", parts.findings_list(new, after, limit)]
    for title, found in (("Findings of both runs", kept), ("Findings that are gone", gone)):
        listed = (
            f"{x.code} in {code(told_apart(x.function))}" if x.at.function.file else x.code
            for x in found
        )
        if items := list(dict.fromkeys(listed))[: limit or FEW_ROWS]:
            blocks.append(f"{title}: {', '.join(items)}.")

    in_self, through_calls, _ = changed_functions(difference)
    if in_self:
        blocks += ["### Changed in themselves", _table(in_self, difference, limit or _ROWS)]
    if through_calls:
        blocks.append("### Changed through what they call")
        blocks.append(_table(through_calls, difference, limit or FEW_ROWS))
    if not in_self and not through_calls:
        blocks.append("No function changed by more than noise explains.")
    if difference.deopts and (sites := notable_deopts(difference.deopts, difference).new):
        blocks += ["### New deopts", "\n".join(map(_deopt, sites[: limit or _DEOPTS]))]

    worse = [row for row, change in in_self + through_calls if change.verdict is Verdict.SLOWER]
    subjects = parts.subjects_of(new, after)
    functions = filter(None, (row.under or row.after for row in worse))
    subjects += [parts.Subject(function, difference.metric) for function in functions]
    if sections := parts.function_sections(after, subjects, blocks, limit):
        blocks += ["### Callers and hot lines, after", *sections]
    return document(blocks)


def _table(rows: Sequence[Row], difference: Difference, limit: int) -> str:
    def size(amount: float) -> str:
        return quantity(amount, difference.unit)

    cells = [
        [
            size(change.before),
            size(change.after),
            f"{'-' if change.delta < 0 else '+'}{size(abs(change.delta))} ± {size(change.error)}",
            relative_change(row, change),
            parts.named(row.function)
            + mark("unsure", row.unsure)[1:]
            + (f" under {code(told_apart(row.under))}" if row.under else ""),
        ]
        for row, change in rows[:limit]
    ]
    cells += [["", "", "", "", f"and {len(rows) - limit:,} more"]] * (len(rows) > limit)
    return table(["before", "after", "change", "", "function"], 4, cells)


def _deopt(site: DeoptSite) -> str:
    facts = [code(site.reason), counted(len(site.events), "time")]
    facts += [f"cost {duration(site.cost_ns)}"] if site.cost_ns else []
    facts += ["a deopt loop"] * site.loop
    return f"- In {code(site.check.function.label)} {parts.place(site.check)}: {', '.join(facts)}"
