"""One profile in Markdown."""

from collections.abc import Sequence

from truestack.analysis.all_findings import all_findings
from truestack.analysis.amounts import Amount
from truestack.analysis.explanation import Explanation, explain
from truestack.analysis.selection import one_event
from truestack.model.profile import Profile
from truestack.views.explanation_wording import row_name, row_remarks
from truestack.views.markdown import parts
from truestack.views.markdown.text import LONGEST_NAME, block, code, document, printed, prose, table
from truestack.views.terminal.screen import Screen
from truestack.views.terminal.summary import print_heading, print_stacks
from truestack.views.terminal.waiting import print_wall_time
from truestack.views.terminal.wording import Scale, why_no_samples

_ROWS = 8
_WARNINGS, _LONGEST_WARNING = 3, 300
_NOTABLE_REST = 0.05


def report_markdown(
    profile: Profile, whole: Profile, *, internals: bool = False, limit: int | None = None
) -> str:
    """`whole` is the profile before filters. `limit` replaces the budget of each list."""
    shown, found = one_event(profile), all_findings(profile, whole)
    explained = explain(shown, internals=internals)

    def print_facts(screen: Screen) -> None:
        print_heading(shown, whole, screen)
        print_wall_time(profile, whole, screen)
        print_stacks(shown, whole, screen)

    blocks = ["## Profile"]
    blocks.append(block(printed(print_facts)))
    blocks.append(warnings_list(profile.run.warnings))
    if found:
        blocks += ["### Findings", parts.findings_list(found, shown, limit)]
    scale = Scale(Scale.of(shown).unit, explained.whole)
    if explained.rows:
        blocks += [f"### Where the {scale.heading} went", _table(explained, scale, limit or _ROWS)]
    else:
        blocks.append(why_no_samples(shown, whole))
    heaviest = sorted(explained.rows, key=lambda row: -row.charged.weight)
    subjects = parts.subjects_of(found, shown)
    subjects += [parts.Subject(row.function, shown.metric) for row in heaviest if row.function]
    if sections := parts.function_sections(profile, subjects, blocks, limit):
        blocks += ["### Callers and hot lines", *sections]
    return document(blocks)


def warnings_list(warnings: Sequence[str]) -> str:
    items = [f"- **Warning:** {prose(each, _LONGEST_WARNING)}" for each in warnings[:_WARNINGS]]
    return "\n".join(
        items + [f"- And {len(warnings) - _WARNINGS} more."] * (len(warnings) > _WARNINGS)
    )


def _table(explained: Explanation, scale: Scale, limit: int) -> str:
    rows = sorted(explained.rows, key=lambda row: -row.charged.weight)[:limit]
    cells = [
        [
            scale.size(row.charged),
            scale.share(row.charged),
            scale.share(row.total),
            parts.named(row.function) if row.function else code(row_name(row)),
            prose(", ".join(row_remarks(row)), 2 * LONGEST_NAME),
        ]
        for row in rows
    ]
    rest = scale.whole.weight - sum(row.charged.weight for row in rows)
    if rest >= _NOTABLE_REST * scale.whole.weight:
        amount = Amount(1, rest)
        cells.append([scale.size(amount), scale.share(amount), "", "all else", ""])
    return table([scale.heading, "share", "total", "code", "of which"], 3, cells)
