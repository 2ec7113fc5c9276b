"""Call trees and the flat list of functions."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from truestack.analysis.totals import FunctionTotal
from truestack.analysis.trees import TreeRow
from truestack.formats.text import counted
from truestack.model.frames import Function, Owner
from truestack.model.profile import NO_PARENT
from truestack.views.terminal.screen import Screen, Span, Style
from truestack.views.terminal.wording import Scale, mark, name_of, place_of

# Past this many columns, guides give way to the depth as a number.
_WIDEST_GUIDES = 120
_NEGLIGIBLE_SHARE = 0.005
_WORTH_A_MARK = 0.05


def print_tree(
    rows: Sequence[TreeRow], scale: Scale, screen: Screen, *, bottom_up: bool, abridge: bool
) -> None:
    """With `abridge`, a terminal gets only the ends of each chain of the runtime's own calls."""
    title = "Functions, each above its callers" if bottom_up else "Callers, each above its callees"
    columns = (
        f"{scale.heading:>8} {'share':>6}" if bottom_up else f"{scale.heading:>8}  total   self"
    )
    screen.line(Span(f"{columns}  ", Style.DIM), Span(title, Style.BOLD))
    widest = screen.width // 3 if screen.width else _WIDEST_GUIDES
    passed = _passed_through(rows, scale) if abridge and screen.width else {}
    for index, (row, guides) in enumerate(zip(rows, _guides(rows, widest), strict=True)):
        if index in passed:
            if passed[index]:
                text = f"{guides}… {passed[index]} more in the {row.function.owner}"
                screen.line(" " * (len(columns) + 2), Span(text, Style.DIM))
            continue
        if index and row.parent == NO_PARENT and rows[index - 1].parent != NO_PARENT:
            screen.line()
        numbers = f"{scale.size(row.total):>8} {scale.share(row.total):>6} "
        if not bottom_up:
            numbers += f"{scale.share(row.self):>6} "
        marks = [
            Span(mark("async", row.awaits), Style.DIM),
            Span("  recursive" if row.recursive else "", Style.DIM),
            Span(mark("inlined", row.inlined) if row.inlined >= _WORTH_A_MARK else "", Style.DIM),
            Span(mark("unsure", row.unsure), Style.YELLOW),
        ]
        used = len(numbers) + 1 + len(guides) + sum(len(each.text) for each in marks)
        function = _function(row.function, screen, used)
        screen.line(numbers, " ", Span(guides, Style.DIM), *function, *marks)


def print_functions(
    rows: Sequence[FunctionTotal],
    unsure: Mapping[Function, float],
    scale: Scale,
    screen: Screen,
    min_share: float,
) -> None:
    columns = f"{'self':>8} {'':6} {'total':>8} {'':6}  "
    screen.line(Span(columns, Style.DIM), Span("Functions", Style.BOLD))
    shown = [row for row in rows if scale.fraction(row.total) >= min_share]
    for function, own, total in shown:
        numbers = "".join(f"{scale.size(each):>8} {scale.share(each):>6} " for each in (own, total))
        doubt = Span(mark("unsure", unsure.get(function, 0)), Style.YELLOW)
        screen.line(numbers, " ", *_function(function, screen, len(columns + doubt.text)), doubt)
    if hidden := len(rows) - len(shown):
        print_threshold(counted(hidden, "function"), min_share, screen)


def print_threshold(what: str, min_share: float, screen: Screen) -> None:
    screen.line()
    text = f"Not shown: {what} below {min_share * 100:g}%. --min-percent 0 shows all."
    screen.paragraph("", text, Style.DIM)


def _function(function: Function, screen: Screen, used: int) -> list[Span]:
    room = (screen.width or 0) - used
    place = place_of(function, screen, room=min(room - len(function.label) - 8, 36))
    name = name_of(function, screen, max(room - len(place) - 2, 24))
    return [name, Span(f"  {place}" if place else "", Style.DIM)]


def _passed_through(rows: Sequence[TreeRow], scale: Scale) -> dict[int, int]:
    """Rows that only hand their time on, with the length of each run of them at its first."""
    children = Counter(row.parent for row in rows)

    def passes(index: int) -> bool:
        row = rows[index]
        return (
            row.parent != NO_PARENT
            and not row.unsure
            and children[row.parent] == children[index] == 1
            and row.function.owner in (Owner.RUNTIME, Owner.KERNEL)
            and len({each.function.owner for each in rows[index - 1 : index + 2]}) == 1
            and scale.fraction(row.self) < _NEGLIGIBLE_SHARE
        )

    found: dict[int, int] = {}
    for passing, run in groupby(range(len(rows)), passes):
        first, *others = run
        if passing and others:
            found |= {first: 1 + len(others), **dict.fromkeys(others, 0)}
    return found


def _guides(rows: Sequence[TreeRow], widest: int) -> Iterator[str]:
    """What stands before each name. A chain of only children is not indented, so depth fits."""
    children = Counter(row.parent for row in rows)
    remaining = children.copy()
    # For each row, what stands before its children, and whether it is a link in a chain.
    below: list[tuple[str, bool]] = []
    for row in rows:
        if row.parent == NO_PARENT:
            below.append(("", False))
            yield ""
            continue
        indent, in_chain = below[row.parent]
        remaining[row.parent] -= 1
        if children[row.parent] == 1:
            below.append((indent, True))
            yield indent + "↳ "
            continue
        indent += "  " * in_chain
        if len(indent) > widest:
            indent = f"[{row.depth}] "
        more = remaining[row.parent] > 0
        below.append((indent + ("│ " if more else "  "), False))
        yield indent + ("├ " if more else "└ ")
