"""`--by package`: what each package costs, and what loaded what."""

from collections.abc import Sequence

from truestack.analysis.amounts import Amount
from truestack.analysis.loads import LoadRow
from truestack.analysis.packages import PackageCost, Part
from truestack.formats.text import counted, printable
from truestack.model.frames import Function, Kind, Owner
from truestack.model.profile import NO_PARENT
from truestack.views.explanation_wording import doubt_remark, findable
from truestack.views.terminal.call_trees import print_threshold
from truestack.views.terminal.screen import Screen, Span, Style, padded, width_of
from truestack.views.terminal.wording import OWNER_STYLES, Scale, percent, place_of

_NAME_WIDTH = 40
_WORTH_NAMING = 0.1
_DEEPEST_GUIDES = 30


def print_packages(
    rows: Sequence[PackageCost],
    loads: Sequence[LoadRow],
    scale: Scale,
    screen: Screen,
    min_share: float,
) -> None:
    shown = [row for row in rows if scale.fraction(row.total) >= min_share]
    width = min(max((width_of(row.name) for row in shown), default=0), _NAME_WIDTH)
    columns = f"{'self':>8} {'':6} {'total':>8} {'load':>8}  "
    screen.line(Span(columns, Style.DIM), Span("By package", Style.BOLD))
    for row in shown:
        doubt = doubt_remark(row.unsure_weight, row.self.weight)
        parts = [_part("in", row.hottest, row.self), _part("under", row.via, row.self)]
        screen.line(
            f"{scale.size(row.self):>8} {scale.share(row.self):>6} ",
            f"{scale.size(row.total):>8} {scale.size(row.load):>8}  ",
            Span(padded(printable(row.name), width), OWNER_STYLES[Owner.DEPENDENCY]),
            Span(doubt and f"  {doubt}", Style.YELLOW),
            Span("  " + " · ".join(filter(None, parts)), Style.DIM),
        )
    samples = scale.whole.samples - sum(row.self.samples for row in rows)
    rest = Amount(samples, scale.whole.weight - sum(row.self.weight for row in rows))
    if rest.samples:
        numbers = f"{scale.size(rest):>8} {scale.share(rest):>6} "
        screen.line(numbers.ljust(len(columns)), "(no package)")
    shown_loads = {i: row for i, row in enumerate(loads) if scale.fraction(row.total) >= min_share}
    if shown_loads:
        screen.line()
        _print_loads(shown_loads, scale, screen)
    hidden = [
        counted(count, what)
        for count, what in (
            (len(rows) - len(shown), "package"),
            (len(loads) - len(shown_loads), "load"),
        )
        if count
    ]
    if hidden:
        print_threshold(" and ".join(hidden), min_share, screen)


def _part(word: str, part: Part | None, whole: Amount) -> str:
    if part is None or part.weight < _WORTH_NAMING * whole.weight:
        return ""
    return f"{percent(part.weight / (whole.weight or 1), 0)} {word} {findable(part.function)}"


def _print_loads(rows: dict[int, LoadRow], scale: Scale, screen: Screen) -> None:
    title = Span("Loading, each importer above what it loaded", Style.BOLD)
    screen.line(Span(f"{scale.heading:>8}  total {'self':>8}  ", Style.DIM), title)
    last_child = {row.parent: index for index, row in rows.items()}
    below = {NO_PARENT: ""}
    for index, row in rows.items():
        guides, is_last = below[row.parent], last_child[row.parent] == index
        below[index] = guides
        if row.depth:
            below[index] += ("   " if is_last else "│  ") * (row.depth < _DEEPEST_GUIDES)
            guides += "└─ " if is_last else "├─ "
        owner = Owner.DEPENDENCY if row.package else Owner.OWN
        name = row.package or place_of(Function("", Kind.MARKER, owner, row.file), screen)
        screen.line(
            f"{scale.size(row.total):>8} {scale.share(row.total):>6} {scale.size(row.self):>8}  ",
            Span(guides, Style.DIM),
            Span(name, OWNER_STYLES[owner]),
        )
