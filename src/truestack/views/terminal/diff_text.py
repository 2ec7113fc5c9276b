"""A difference as text: the whole run, the functions that changed, and deopts."""

from collections.abc import Sequence

from truestack.analysis.deopt_changes import DeoptChanges
from truestack.analysis.deopts import DeoptSite
from truestack.analysis.diff import Difference, FunctionChange
from truestack.analysis.gate import Gate
from truestack.analysis.highlights import (
    FEW_ROWS,
    Row,
    changed_functions,
    drifted,
    notable_deopts,
    novelty,
)
from truestack.analysis.noise import GREATEST_DRIFT, Change, Verdict
from truestack.analysis.spans import WAITS
from truestack.analysis.thread_states import SHORTEST_WAIT_NS
from truestack.formats.text import counted, printable
from truestack.model.metrics import Metric, Unit
from truestack.model.wall_time import STATES
from truestack.views.terminal.diff_windows import basis, extent_text, window_remarks
from truestack.views.terminal.screen import Screen, Span, Style, width_of
from truestack.views.terminal.wording import counted_rows, mark, name_of, place_of
from truestack.views.units import duration, quantity

_FUNCTIONS_SHOWN = 12
_NAME_WIDTH = 40
_MANIFOLD = 100
_MUCH_LONGER = 0.25
_ADVICE = {
    "idle": "which takes no CPU time: see --metric awaited, of runs recorded with --async",
    "blocked": "which takes no CPU time: see --metric blocked",
    "queued": "so it had more competition for a CPU",
}
_STYLES = {Verdict.SLOWER: Style.RED, Verdict.FASTER: Style.GREEN, Verdict.UNCLEAR: Style.DIM}


def print_diff(
    difference: Difference, names: tuple[str, str], screen: Screen, *, everything: bool = False
) -> None:
    _Printer(difference, screen, everything).print(names)


def print_diff_heading(difference: Difference, names: tuple[str, str], screen: Screen) -> None:
    _Printer(difference, screen, everything=False).print_heading(names)


def gate_outcome(gate: Gate, difference: Difference) -> str:
    limit, whole = f"the limit of {gate.limit:g}%", difference.overall
    worse, noun = verdict_word(Verdict.SLOWER, difference), _noun(difference)
    if gate.whole_run:
        subject = "the run" if difference.metric is Metric.CPU else difference.metric.title
        evenly = "; most functions are, as on a busier machine" * drifted(difference)
        if _is_manifold(difference):
            before, after = (quantity(each, difference.unit) for each in whole[:2])
            return f"failed: {subject} grew from {before} to {after}, above {limit}"
        return f"failed: {subject} is {whole.relative:.1%} {worse}, above {limit}{evenly}"
    if gate.functions:
        worst = gate.functions[0]
        added = f"{worst.self.delta / whole.before:.1%} of the run's {noun}"
        return f"failed: {printable(worst.function.label)} is {worse} by {added}, above {limit}"
    if gate.inconclusive:
        or_noise = ", or lower --noise on a steady machine" * (difference.noise > 0)
        return (
            f"passed, but inconclusive: {_growth(difference)} is above {limit} and"
            f" within noise; record for longer{or_noise}"
        )
    for row in difference.functions:
        if row.self.verdict is Verdict.SLOWER and row.self.relative:
            share = row.self.delta / whole.before
            if 100 * share <= gate.limit:
                return (
                    f"passed: {printable(row.function.label)} is {row.self.relative:.0%} {worse},"
                    f" but that is {share:.1%} of the run's {noun}, within {limit}"
                )
    return f"passed: nothing is clearly {worse} by more than {limit}"


def drift_remark(difference: Difference) -> str | None:
    if difference.windows or not drifted(difference):
        return None
    change = f"changed by {difference.drift - 1:+.0%}"
    if any(row.self.verdict is not Verdict.UNCLEAR for row in difference.functions):
        return (
            f"Beside those that are listed, the typical function {change}: through them, or with"
            " another input or load on the machine."
        )
    if not 1 / GREATEST_DRIFT <= difference.drift <= GREATEST_DRIFT:
        return f"The typical function {change}, as doing more or less of the same work would cause."
    return f"The typical function {change}, as another input or load on the machine would cause."


def chance_deopts_remark(deopts: DeoptChanges, shown: DeoptChanges) -> str | None:
    new, vanished = (len(sites) - len(kept) for sites, kept in zip(deopts, shown, strict=True))
    if not new + vanished:
        return None
    return f"{new} new and {vanished} vanished deopt sites are rare and cheap, and may be chance"


def verdict_word(verdict: Verdict, difference: Difference) -> str:
    if difference.metric is Metric.CPU:
        return verdict
    more, less = ("larger", "smaller") if difference.unit is Unit.BYTES else ("longer", "shorter")
    return more if verdict is Verdict.SLOWER else less


def wall_remarks(difference: Difference) -> list[str]:
    """What grew that a comparison of CPU time cannot show."""
    old, new = difference.main_threads
    if old is None or new is None or difference.metric is not Metric.CPU:
        return []
    much = max(_MUCH_LONGER * old.wall, SHORTEST_WAIT_NS)
    return [
        f"The main thread was {state} for longer, {_ADVICE[state]}."
        for state, earlier, later in zip(STATES, old, new, strict=True)
        if state in _ADVICE and later - earlier > much
    ]


def _is_manifold(difference: Difference) -> bool:
    """Whether a percentage would say little, as when a run begins to wait."""
    whole = difference.overall
    return difference.metric is not Metric.CPU and whole.delta >= _MANIFOLD * whole.before


def _growth(difference: Difference) -> str:
    whole = difference.overall
    if _is_manifold(difference):
        return f"+{quantity(whole.delta, difference.unit)}"
    return f"{whole.relative:+.1%}"


def _noun(difference: Difference) -> str:
    return "bytes" if difference.unit is Unit.BYTES else "time"


class _Printer:
    def __init__(self, difference: Difference, screen: Screen, everything: bool) -> None:
        self._difference, self._screen, self._everything = difference, screen, everything

    def print(self, names: tuple[str, str]) -> None:
        difference, screen = self._difference, self._screen
        if self.print_heading(names):
            self._print_functions()
        elif not any(difference.deopts or ()):
            screen.line("No deopt came or went.")
        if difference.deopts is not None:
            self._print_deopt_changes(difference.deopts)
        if difference.warnings:
            screen.line()
        for warning in difference.warnings:
            screen.paragraph(Span("warning: ", Style.YELLOW), warning)

    def print_heading(self, names: tuple[str, str]) -> bool:
        """Returns whether there are amounts to compare."""
        difference = self._difference
        if not difference.functions and difference.metric not in WAITS:
            return False
        self._print_overall(names)
        for remark in window_remarks(difference):
            self._screen.paragraph(" " * 8, remark)
        self._print_wall_times()
        return True

    def _print_functions(self) -> None:
        difference, screen = self._difference, self._screen
        changed, through_calls, unclear = changed_functions(difference, everything=self._everything)
        noun = _noun(difference)
        self._print_table(f"Changed in self {noun}", changed, _FUNCTIONS_SHOWN)
        self._print_table(
            f"Changed in total {noun}, through what they call", through_calls, FEW_ROWS
        )
        if not changed and not through_calls:
            screen.line()
            screen.line("No function changed by more than noise explains.")
        if self._everything or not changed:
            self._print_table(f"Within noise, by self {noun}", unclear, FEW_ROWS)

    def _print_overall(self, names: tuple[str, str]) -> None:
        difference, screen, whole = self._difference, self._screen, self._difference.overall
        if difference.metric is not Metric.CPU:
            screen.line(Span("metric  ", Style.DIM), difference.metric.title)
        sides = zip(("before", "after"), names, difference.found, difference.samples, strict=True)
        for index, (side, name, amount, samples) in enumerate(sides):
            size = "" if difference.unit is Unit.COUNT else f"{self._amount(amount)} in "
            screen.line(
                Span(f"{side:<8}", Style.DIM),
                f"{size}{counted_rows(samples, difference.metric)}  {name}",
            )
            if difference.windows:
                screen.line(
                    " " * 8, Span(extent_text(difference.windows.extents[index]), Style.DIM)
                )
        lead = Span("change  ", Style.DIM)
        if difference.in_shares:
            what = "sizes" if difference.unit is Unit.BYTES else "times"
            screen.paragraph(
                lead, f"in shares: {what} after are multiplied by {difference.scale:.3g}"
            )
            return
        verdict = verdict_word(whole.verdict, difference)
        if whole.verdict is Verdict.UNCLEAR:
            allowance = (
                ": no function accounts for it" * (not difference.windows) + " (see --noise)"
            )
            verdict = "within noise" + (allowance if abs(whole.delta) > whole.error else "")
        error = self._amount(whole.error)
        if not _is_manifold(difference):
            error = f"{whole.error / whole.before:.1%}"
        screen.line(
            lead,
            Span(f"{_growth(difference)} ± {error}", Style.BOLD),
            "  ",
            Span(verdict, _STYLES[whole.verdict]),
            f", {basis(difference)}" if difference.windows else "",
        )
        if remark := drift_remark(difference):
            screen.paragraph(" " * len(lead.text), remark)

    def _print_wall_times(self) -> None:
        difference, screen = self._difference, self._screen
        before, after = difference.wall_ns
        if not before or not after:
            return
        change = f"{duration(before)} before, {duration(after)} after ({after / before - 1:+.0%})"
        screen.line(Span("wall    ", Style.DIM), change)
        old, new = difference.main_threads
        if old is None or new is None:
            return
        changes = [each for each in zip(STATES, old, new, strict=True) if any(each[1:])]
        listed = [f"{state} {duration(a)} to {duration(b)}" for state, a, b in changes]
        screen.items(Span("main    ", Style.DIM), listed)
        for remark in wall_remarks(difference):
            screen.paragraph(" " * 8, remark, Style.YELLOW)

    def _print_table(self, heading: str, rows: Sequence[Row], limit: int) -> None:
        if not rows:
            return
        screen, shown = self._screen, rows if self._everything else rows[:limit]
        names = [name_of(row.function, screen, _NAME_WIDTH) for row, _ in shown]
        width = min(max(width_of(name.text) for name in names), _NAME_WIDTH)
        screen.line()
        screen.line(Span(heading, Style.BOLD))
        screen.line(Span(f"{'before':>9}{'after':>9}{'change':>10}{'error':>11}", Style.DIM))
        for (row, change), name in zip(shown, names, strict=True):
            style, sign = _STYLES[change.verdict], "-" if change.delta < 0 else "+"
            screen.line(
                f"{self._amount(change.before):>9}{self._amount(change.after):>9}",
                Span(f"{sign + self._amount(abs(change.delta)):>10}", style),
                Span(f"{'± ' + self._amount(change.error):>11}", Style.DIM),
                Span(f"{relative_change(row, change):>7}  ", style),
                name,
                " " * (width - width_of(name.text)),
                Span("  " + place_of(row.function, screen), Style.DIM),
                Span(mark("unsure", row.unsure), Style.YELLOW),
            )
            if row.under:
                screen.line(
                    Span(f"{'under':>46}  ", Style.DIM),
                    name_of(row.under, screen, _NAME_WIDTH),
                    Span("  " + place_of(row.under, screen), Style.DIM),
                )
        self._print_omitted(len(rows) - len(shown))

    def _print_deopt_changes(self, deopts: DeoptChanges) -> None:
        shown = deopts if self._everything else notable_deopts(deopts, self._difference)
        for heading, sites in zip(("New deopts", "Vanished deopts"), shown, strict=True):
            self._print_deopts(heading, sites)
        if remark := chance_deopts_remark(deopts, shown):
            self._screen.line()
            self._screen.paragraph("", f"{remark}; --all shows them.", Style.DIM)

    def _print_deopts(self, heading: str, sites: Sequence[DeoptSite]) -> None:
        if not sites:
            return
        screen, shown = self._screen, sites if self._everything else sites[:FEW_ROWS]
        screen.line()
        screen.line(Span(heading, Style.BOLD))
        for site in shown:
            check = site.stack[0] if site.stack else site.function
            function = site.check.function
            screen.line(
                f"{duration(site.cost_ns) if site.cost_ns else '':>9}",
                f"{counted(len(site.events), 'time'):>12}  ",
                name_of(function, screen, _NAME_WIDTH),
                f": {site.reason}",
                Span("  deopt loop" if site.loop else "", Style.RED),
                Span("  " + place_of(check, screen, column=True), Style.DIM),
            )
        self._print_omitted(len(sites) - len(shown))

    def _print_omitted(self, number: int) -> None:
        if number:
            self._screen.line(Span(f"  and {number:,} more; --all shows them", Style.DIM))

    def _amount(self, amount: float) -> str:
        return quantity(amount, self._difference.unit)


def relative_change(row: FunctionChange, change: Change) -> str:
    if row.before is None or row.after is None or change.relative is None:
        return novelty(row) or ""
    if abs(change.relative) < 0.1:
        return f"{change.relative:+.1%}"
    return f"{change.relative:+.0%}" if change.relative < 10 else f"{change.relative + 1:.0f}x"
