"""How the terminal reports write numbers, functions and places."""

import contextlib
import os
from typing import NamedTuple

from truestack.analysis.allocation_sites import reading_times
from truestack.analysis.amounts import Amount, unit_of, whole_amount
from truestack.analysis.lines import LONG_LINE
from truestack.analysis.selection import event_counts
from truestack.analysis.source import local_path
from truestack.analysis.spans import WAITS
from truestack.formats.text import counted
from truestack.model.frames import Frame, Function, Owner
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import Profile
from truestack.views.terminal.screen import Screen, Span, Style, shortened, width_of
from truestack.views.units import QUANTITIES, duration, quantity

OWNER_NAMES = {
    Owner.OWN: "own code",
    Owner.DEPENDENCY: "dependencies",
    Owner.RUNTIME: "runtime",
    Owner.GC: "garbage collector",
    Owner.COMPILER: "compiler",
    Owner.NATIVE: "native",
    Owner.KERNEL: "kernel",
    Owner.PROFILER: "profiler",
}
OWNER_STYLES = {
    Owner.OWN: Style.GREEN,
    Owner.DEPENDENCY: Style.CYAN,
    Owner.RUNTIME: Style.BLUE,
    Owner.GC: Style.MAGENTA,
    Owner.COMPILER: Style.MAGENTA,
    Owner.NATIVE: Style.PLAIN,
    Owner.KERNEL: Style.YELLOW,
    Owner.PROFILER: Style.DIM,
}

# CPU time for this many samples, and none taken, is not chance.
_SURELY_SAMPLED = 10

_EIGHTHS = " ▏▎▍▌▋▊▉"


class Scale(NamedTuple):
    """Writes amounts in their profile's unit, and as shares."""

    unit: Unit
    whole: Amount

    @classmethod
    def of(cls, profile: Profile) -> "Scale":
        return cls(unit_of(profile), whole_amount(profile))

    @property
    def timed(self) -> bool:
        return self.unit is Unit.NANOSECONDS

    @property
    def heading(self) -> str:
        return QUANTITIES[self.unit]

    def fraction(self, amount: Amount) -> float:
        return amount.weight / (self.whole.weight or 1)

    def share(self, amount: Amount) -> str:
        return percent(self.fraction(amount)) if amount.samples else ""

    def size(self, amount: Amount) -> str:
        return quantity(amount.weight, self.unit) if amount.samples else ""


def label(text: str) -> Span:
    """What a line of the summary starts with."""
    return Span(text.ljust(10), Style.BOLD)


def counted_rows(count: int, metric: Metric) -> str:
    return counted(count, "wait" if metric in WAITS else "sample")


def percent(fraction: float, decimals: int = 1) -> str:
    """Never rounds a part to nothing or to the whole."""
    step = 10.0**-decimals
    if 0 < fraction * 100 < step / 2:
        return f"<{step:.{decimals}f}%"
    if fraction == 1:
        return "100%"
    value = min(fraction * 100, 100 - step) if fraction < 1 else fraction * 100
    return f"{value:.{decimals}f}%"


def mark(word: str, share: float) -> str:
    """What follows a row of which this share is async, inlined or unsure."""
    if not share:
        return ""
    return f"  {word}" if share > 0.95 else f"  {percent(share, 0)} {word}"


def bar(fraction: float, width: int) -> str:
    full, rest = divmod(round(min(max(fraction, 0), 1) * width * 8), 8)
    return ("█" * full + _EIGHTHS[rest])[:width].ljust(width)


def name_of(function: Function, screen: Screen, room: int | None = None) -> Span:
    name = shortened(function.label, room) if screen.width and room else function.label
    return Span(name, OWNER_STYLES[function.owner])


def place_of(at: Function | Frame, screen: Screen, *, column: bool = False, room: int = 36) -> str:
    """`file:line` of a function's start, or of what a frame is executing.

    A terminal gets as many of the path's last parts as fit in `room`.
    """
    function = at.function if isinstance(at, Frame) else at
    if function.file is None:
        return ""
    path = _near(local_path(function.file))
    if screen.width and function.file == function.module:
        path = os.path.basename(path)
    elif screen.width and width_of(path) > room:
        parts = path.rpartition("node_modules/")[2].split("/")
        tails = ["/".join(parts), *("…/" + "/".join(parts[i:]) for i in range(1, len(parts)))]
        path = next((tail for tail in tails if width_of(tail) <= room), parts[-1])
    # Far into a minified line, only the column tells functions apart.
    with_column = at.column and (column or at.column > LONG_LINE)
    numbers = [at.line, at.column] if with_column else [at.line]
    return ":".join([path, *map(str, numbers)]) if at.line else path


def why_no_samples(shown: Profile, whole: Profile) -> str:
    run = whole.run
    if not len(shown.samples) and len(whole.showing(shown.metric).samples):
        return f"No {shown.metric.title} passes the filters."
    if shown.metric in WAITS:
        return f"No {shown.metric.title}."
    if shown.metric is not Metric.CPU:
        return f"No samples of {shown.metric.title}."
    if len(shown.samples):
        return "No samples of running code: these were all taken while the program waited."
    if run.lost:
        return "No samples: all that were taken were lost."
    if run.cpu_ns is None or run.rate_hz is None:
        return "No samples: the file holds none."
    if run.cpu_ns / 1e9 * run.rate_hz >= _SURELY_SAMPLED:
        return f"No samples, although the program used {duration(run.cpu_ns)} of CPU time."
    return "No samples of running code: the program was too short, or only waited."


def print_scope(shown: Profile, whole: Profile, screen: Screen) -> bool:
    """Says which of the samples a view is of, unless that is plain. Returns whether it did."""
    whole = whole.showing(shown.metric)
    names, events, scale = whole.event_names, event_counts(whole), Scale.of(shown)
    remarks = (
        [] if shown.metric is Metric.CPU else [f"Showing {shown.metric.title}{_when_read(shown)}."]
    )
    for event in event_counts(shown):
        others = ", ".join(f"{names[i]} ({n:,})" for i, n in events.items() if i != event)
        if others:
            remarks.append(f"Showing {names[event]}; --event also takes {others}.")
        elif scale.unit is Unit.COUNT and names[event] not in ("cpu-clock", "samples"):
            remarks.append(f"Samples are of {names[event]}.")
        # A range of time may keep every wait, and only a part of each.
        is_cut = shown.metric in WAITS and scale.whole != whole_amount(whole)
        if scale.whole.samples < events.get(event, 0) or is_cut:
            size = "" if scale.unit is Unit.COUNT else f" ({scale.size(scale.whole)})"
            selected = counted_rows(scale.whole.samples, shown.metric)
            remarks.append(f"Shares are of the {selected}{size} that pass the filters.")
    for remark in remarks:
        screen.paragraph("", remark)
    return bool(remarks)


def _when_read(shown: Profile) -> str:
    read = reading_times(shown) if shown.metric is Metric.RETAINED else {}
    lasts = [f"{times[-1] / 1e9:.2f}" for times in read.values()]
    # A file of another profiler has no times.
    if not any(times.any() for times in read.values()):
        return ""
    first, last = min(lasts, key=float), max(lasts, key=float)
    when = f"at {last} s" if first == last else f"between {first} and {last} s"
    if len(read) > 1:
        return f", as {len(read)} heaps were last read {when}"
    count = sum(map(len, read.values()))
    return f", as read {when}" + f", the last of {count:,} readings" * (count > 1)


def print_remarks(profile: Profile, screen: Screen, *, notes: bool = False) -> None:
    """The run's warnings, which every view ends with, and its notes if asked."""
    remarks = [(Span("warning: ", Style.YELLOW), text) for text in profile.run.warnings]
    remarks += [(Span("note: ", Style.DIM), text) for text in profile.run.notes if notes]
    if remarks:
        screen.line()
    for lead, text in remarks:
        screen.paragraph(lead, text)


def _near(path: str) -> str:
    # The working directory may have been deleted.
    with contextlib.suppress(OSError):
        return path.removeprefix(os.getcwd() + "/")
    return path
