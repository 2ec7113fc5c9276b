"""A function's source, with the time of each line and its deopts in place."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from truestack.analysis.amounts import Amount
from truestack.analysis.deopts import DeoptSite
from truestack.analysis.lines import LONG_LINE, FunctionLines, LineTime
from truestack.analysis.lookup import choice
from truestack.analysis.source import Source
from truestack.formats.text import counted
from truestack.model.frames import INTERPRETER, Frame, Function, Kind
from truestack.model.metrics import Unit
from truestack.model.profile import Profile
from truestack.views.terminal.deopts import how_often
from truestack.views.terminal.excerpts import Excerpt, excerpt
from truestack.views.terminal.screen import Screen, Span, Style, width_of
from truestack.views.terminal.wording import Scale, percent, place_of
from truestack.views.units import duration

_CONTEXT = 2
_LONGEST_GAP_SHOWN = 8
_HOT_SHARE = 0.2
_OTHERS_SHOWN = 8
_SHORT_TIERS = {INTERPRETER: "interp.", "sparkplug": "spark.", "turbofan": "turbo."}


def print_lines(
    found: FunctionLines, others: Sequence[Function], profile: Profile, screen: Screen
) -> None:
    """`others` are the functions that matched as well."""
    scale = Scale.of(profile)
    place = place_of(found.function, screen, column=True, room=60)
    screen.line(Span(found.function.label, Style.BOLD), Span(f"  {place}", Style.DIM))
    amounts = [("total", found.total), ("self", found.self), ("(profiler)", found.profiler)]
    facts = [f"{name} {scale.size(a)} ({scale.share(a)})" for name, a in amounts if a.samples]
    screen.items(Span(""), facts or ["no samples"])
    screen.line()
    _Listing(found, scale, screen).print()
    if remarks := _remarks(found):
        screen.line()
        for remark in remarks:
            screen.paragraph("", remark, Style.DIM)
    if others:
        screen.line()
        less = "fewer bytes" if scale.unit is Unit.BYTES else "less time"
        screen.line(f"Also matching, with {less}: {counted(len(others), 'function')}")
        for other in others[:_OTHERS_SHOWN]:
            screen.items(Span("  "), [choice(profile, other)])


class _Listing:
    def __init__(self, found: FunctionLines, scale: Scale, screen: Screen) -> None:
        self._found, self._scale, self._screen = found, scale, screen
        self._tiers = found.tiers
        self._numbers = _numbers_shown(found)
        # Self time has a column of its own only where the tiers do not add up to it.
        in_tiers = sum(each.samples for row in found.lines for each in row.tiers.values())
        self._with_self = in_tiers < found.self.samples or not self._tiers
        tiers = [_SHORT_TIERS.get(tier, tier) if screen.width else tier for tier in self._tiers]
        self._headings = ["total", "share", *["self"] * self._with_self, *tiers]
        self._widths = [7, 6, *(max(len(each), 7) for each in self._headings[2:])]
        texts = [self._text(number) for number in self._numbers]
        self._dedent = min((_indent(text) for text in texts if text.strip()), default=0)
        labels = [_label(row) for row in found.lines]
        self._label_width = max(map(len, ["line", *labels])) + 1
        self._margin = sum(self._widths) + len(self._widths) + self._label_width + 1
        self._room = screen.width and max(screen.width - self._margin - 2, 20)

    def print(self) -> None:
        heading = self._columns(self._headings, "line")
        self._screen.line(Span(heading, Style.DIM))
        rows: dict[int | None, list[LineTime]] = defaultdict(list)
        for row in self._found.lines:
            rows[row.line].append(row)
        previous = None
        for number in self._numbers:
            if previous and number > previous + 1 and self._found.source:
                self._screen.line(Span(self._columns([], "⋮"), Style.DIM))
            for row in rows[number] or [LineTime(number, None, Amount(), Amount(), {}, [])]:
                self._print_row(row)
            previous = number
        for row in rows[None]:
            self._print_row(row)

    def _text(self, number: int | None) -> str:
        return (self._found.source and self._found.source.line(number)) or ""

    def _excerpt(self, number: int | None, column: int | None, room: int | None) -> Excerpt:
        text = self._text(number)[self._dedent :]
        return excerpt(self._found.function, text, column and column - self._dedent, room)

    def _columns(self, cells: Sequence[str], label: str) -> str:
        numbers = " ".join(map(str.rjust, cells, self._widths))
        return numbers.ljust(self._margin - self._label_width - 1) + label.rjust(self._label_width)

    def _print_row(self, row: LineTime) -> None:
        found, scale = self._found, self._scale
        share = row.total.weight / (found.total.weight or 1)
        cells = [scale.size(row.total), percent(share) if row.total.samples else ""]
        cells += map(scale.size, [row.self] * self._with_self)
        cells += [scale.size(row.tiers.get(tier, Amount())) for tier in self._tiers]
        style = Style.PLAIN if row.total.samples or row.deopts else Style.DIM
        style = Style.BOLD if share >= _HOT_SHARE else style
        shown = self._excerpt(row.line, row.column, self._room)
        self._screen.line(
            Span(self._columns(cells, _label(row)), style),
            Span(" │ ", Style.DIM),
            Span(shown.text, style) if row.line else Span("(line not known)", Style.DIM),
        )
        for site, frame in row.deopts:
            offset = self._excerpt(row.line, frame.column, None).offset
            self._print_deopt(site, frame, shown.offset if row.column else offset)

    def _print_deopt(self, site: DeoptSite, frame: Frame, offset: int) -> None:
        facts = [how_often(site)]
        if site.cost_ns:
            facts.append(duration(site.cost_ns))
        if frame is not site.stack[0]:
            facts.append(f"in inlined {site.stack[0].function.label}")
        elif site.function != frame.function:
            facts.append(f"inlined into {site.function.label}")
        text = f"{'deopt loop' if site.loop else 'deopt'}: {site.reason} ({', '.join(facts)})"
        style = Style.RED if site.loop else Style.YELLOW
        caret = " " * offset + "^" if frame.column and offset < (self._room or LONG_LINE) else ""
        margin = Span(" " * self._margin + "│ ", Style.DIM)
        caret_end = self._margin + 2 + len(caret)
        if not self._room or len(caret) + width_of(text) < self._room:
            self._screen.line(margin, Span(f"{caret} {text}", style))
        elif caret and width_of(text) + 2 <= caret_end:
            self._screen.line(Span(f"{text} ^".rjust(caret_end), style))
        else:
            self._screen.line(margin, Span(caret, style))
            self._screen.paragraph("  ", text, style)


def _label(row: LineTime) -> str:
    if not row.line:
        return "?"
    return f"{row.line}:{row.column}" if row.column else str(row.line)


def _numbers_shown(found: FunctionLines) -> list[int]:
    """The lines with figures, the function's first, and enough between and after to read them."""
    marked = {row.line for row in found.lines if row.line}
    source, first = found.source, found.function.line
    if source is None:
        return sorted(marked)
    anchors = sorted(marked | {first} if first else marked)
    if not anchors:
        return []
    anchors.append(_closing_line(source, anchors[0], anchors[-1]))
    wanted = set(anchors)
    for above, below in itertools.pairwise(anchors):
        reach = below - above if below - above <= _LONGEST_GAP_SHOWN else _CONTEXT + 1
        wanted.update(range(above, above + reach), range(below, below - reach, -1))
    readable = {
        n for n in wanted if (text := source.line(n)) is not None and len(text) <= LONG_LINE
    }
    return sorted(marked | readable)


def _closing_line(source: Source, first: int, last: int) -> int:
    """Profiles do not say where a function ends, so this goes by indentation, for a few lines."""
    opening = _indent(source.line(first) or "")
    end = last
    for number in range(last + 1, last + 2 * _LONGEST_GAP_SHOWN):
        text = source.line(number)
        if text is None or not text.strip():
            continue
        if _indent(text) <= opening and text.strip() != "{":
            return number if text.lstrip().startswith("}") and _indent(text) == opening else end
        end = number
    return end


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _remarks(found: FunctionLines) -> list[str]:
    remarks = []
    if unknown := next((row for row in found.lines if not row.line and row.total.samples), None):
        remarks.append(_why_no_line(found, unknown))
    if found.file_differs:
        remarks.append("The source is not in the profile, and the file on disk lacks these lines.")
    elif found.source is None and any(row.line for row in found.lines):
        remarks.append("The source is neither in the profile nor on this machine.")
    elif found.source and found.source.from_disk:
        remarks.append(
            "The source was read from disk just now, and may have changed since the run."
        )
    return remarks


def _why_no_line(found: FunctionLines, unknown: LineTime) -> str:
    function, placed = found.function, [row for row in found.lines if row.line]
    if function.kind is Kind.NATIVE and function.module and not placed and not function.line:
        remedy = "Compile with -g, or install the binary's debug symbols."
        return f"Some samples have no line, since none was recorded. {remedy}"
    has_lines = {INTERPRETER, *(tier for row in placed for tier in row.tiers)}
    if function.line and unknown.tiers and has_lines.isdisjoint(unknown.tiers):
        tiers = " and ".join(unknown.tiers)
        return f"Some samples have no line, since none was recorded for its {tiers} code."
    return "Some samples have no line, since nothing ties their code to one in this file."
