"""What the report and the difference share: findings, and a function's callers and hot lines."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from truestack.analysis import trees
from truestack.analysis.all_findings import evidence_metric
from truestack.analysis.findings import Finding
from truestack.analysis.folding import fold_internals
from truestack.analysis.hotspots import USER_OWNERS
from truestack.analysis.lines import FunctionLines, function_lines
from truestack.analysis.selection import one_event
from truestack.analysis.sharing import per_profile
from truestack.analysis.source import Sources
from truestack.model.frames import Frame, Function
from truestack.model.metrics import Metric
from truestack.model.profile import Profile
from truestack.views.finding_wording import message
from truestack.views.markdown.text import LONGEST_NAME, block, code, prose
from truestack.views.terminal.excerpts import excerpt
from truestack.views.terminal.screen import Screen
from truestack.views.terminal.wording import Scale, mark, percent, place_of

# Functions are described until a document has about this many bytes.
BUDGET = 5000
_MOST_FUNCTIONS = 5
_MOST_FINDINGS, _FINDINGS_BUDGET = 6, 2200
_CHAINS, _CALLERS_IN_A_CHAIN, _DEEPEST_CALLER = 2, 3, 24
_CALLER_SHARE = 0.1
_HOT_LINES, _HOT_SHARE = 3, 0.1
_WIDEST_SOURCE = 110


class Subject(NamedTuple):
    function: Function
    # In which it matters, and a line that is shown even without samples.
    metric: Metric
    line: int | None = None


def place(at: Function | Frame) -> str:
    """A dependency's path starts at its package, and a long one loses its start."""
    text = place_of(at, Screen(io.StringIO())).rpartition("node_modules/")[2]
    return code(text if len(text) <= LONGEST_NAME else "…" + text[1 - LONGEST_NAME :])


def named(function: Function) -> str:
    return f"{code(function.label)} {place(function)}".strip()


def findings_list(found: Sequence[Finding], profile: Profile, limit: int | None) -> str:
    """Without a `limit`, the first of each code comes before any second."""
    ranks = [sum(x.code == each.code for x in found[:index]) for index, each in enumerate(found)]
    items: list[str] = []
    for _, finding in sorted(zip(ranks, found, strict=True), key=lambda each: each[0]):
        is_full = len(items) == _MOST_FINDINGS or len("".join(items).encode()) > _FINDINGS_BUDGET
        if len(items) == limit or (limit is None and is_full):
            break
        lead = f"**{finding.code}** {place(finding.at)}".strip()
        items.append(f"- {lead}: {prose(message(finding, profile))}")
    if rest := len(found) - len(items):
        items.append(f"- And {rest} more, which `truestack report --findings` lists.")
    return "\n".join(items)


def subjects_of(found: Iterable[Finding], profile: Profile) -> list[Subject]:
    """A fault's function before the one that is merely the hottest."""
    subjects: dict[Function, Subject] = {}
    for each in sorted(found, key=lambda finding: finding.code == "hottest"):
        function, metric = each.at.function, evidence_metric(each)
        # The call that blocks says more than the stall that it causes.
        if function not in subjects or each.code == "sync-call":
            subjects[function] = Subject(function, metric or profile.metric, each.at.line)
    return list(subjects.values())


def function_sections(
    profile: Profile, subjects: Iterable[Subject], written: Iterable[str], limit: int | None
) -> list[str]:
    """As many as `limit`, or else as fit after what is `written`, but at least one."""
    room = BUDGET - sum(len(each.encode()) for each in written)
    sections: dict[Function, str] = {}
    for subject in subjects:
        function = subject.function
        if function in sections or function.owner not in USER_OWNERS:
            continue
        if section := _section(profile, subject):
            room -= len(section.encode())
            if limit is None and room < 0 and sections:
                break
            sections[function] = section
        if len(sections) == (limit or _MOST_FUNCTIONS):
            break
    return list(sections.values())


@per_profile
def _flat(profile: Profile, metric: Metric) -> Profile:
    return fold_internals(one_event(profile.showing(metric)))


def _section(profile: Profile, subject: Subject) -> str:
    flat, function = _flat(profile, subject.metric), subject.function
    # Only saved text: a profile from elsewhere must not get this machine's files published.
    source = Sources(profile).of(function) if function.file in profile.sources else None
    found, scale = function_lines(flat, function, source, []), Scale.of(flat)
    if not found.total.samples:
        return ""
    cost = f"With its callees: {scale.size(found.total)}, {scale.share(found.total)} of the"
    cost += f" {scale.heading if subject.metric is Metric.CPU else subject.metric.title}."
    rows = [f"- {cost}", *(f"- {each}" for each in _caller_chains(flat, function))]
    listing = list(_hot_lines(found, subject.line, scale))
    return "\n\n".join([f"#### {named(function)}", "\n".join(rows), block(listing) * bool(listing)])


def _caller_chains(flat: Profile, function: Function) -> Iterator[str]:
    """Through the user's code. A chain ends where its callers part ways."""
    rows = trees.callers(flat, function, min_share=_CALLER_SHARE, max_depth=_DEEPEST_CALLER)
    # For each row, the nearest row below it that is listed: the function's own, or a caller's.
    listed_below, callers = [0] * len(rows), dict[int, list[int]]()
    for index, row in enumerate(rows[1:], 1):
        is_listed = row.function.owner in USER_OWNERS or row.unsure > 0.5
        listed_below[index] = index if is_listed else listed_below[row.parent]
        if is_listed:
            callers.setdefault(listed_below[row.parent], []).append(index)
    for first in sorted(callers.get(0, ()), key=lambda at: -rows[at].total.weight)[:_CHAINS]:
        chain, weight = [first], rows[first].total.weight
        while len(chain) < _CALLERS_IN_A_CHAIN and chain[-1] in callers:
            heaviest = max(callers[chain[-1]], key=lambda at: rows[at].total.weight)
            if 2 * rows[heaviest].total.weight <= weight:
                break
            chain.append(heaviest)
        names = (named(rows[at].function) + mark("unsure", rows[at].unsure)[1:] for at in chain)
        yield f"{percent(weight / (rows[0].total.weight or 1), 0)} under {' ← '.join(names)}"


def _hot_lines(found: FunctionLines, wanted: int | None, scale: Scale) -> Iterator[str]:
    """Each with its share, callees included, and the lines next to it."""
    placed = sorted((row for row in found.lines if row.line), key=lambda row: -row.total.weight)
    least = _HOT_SHARE * found.total.weight
    hot = [row for row in placed[:_HOT_LINES] if row.total.weight >= least or row is placed[0]]
    hot += [row for row in placed if row.line == wanted][:1]
    places = {(row.line or 0, row.column) for row in hot}
    if wanted and all(line != wanted for line, _ in places):
        places.add((wanted, None))
    if found.source:
        near = {line + step for line, column in places for step in (-1, 1) if column is None}
        places |= {(line, None) for line in near if line >= (found.function.line or 1)}
    shares = {(row.line, row.column): scale.share(row.total) for row in placed}
    earlier = None
    for line, column in sorted(places, key=lambda at: (at[0], at[1] or 0)):
        text, share = found.source and found.source.line(line), shares.get((line, column), "")
        if not text and not share:
            earlier = earlier and line
            continue
        if earlier and line > earlier + 1:
            yield f"{'⋮':>12}"
        shown = excerpt(found.function, text or "", column, _WIDEST_SOURCE).text
        yield f"{share:>6} {f'{line}:{column}' if column else line:>5} │ {shown}"
        earlier = line
