"""Memory, collections and the lines that retain memory: the summary's parts."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.allocation_sites import notable_sites, reading_times
from truestack.analysis.findings import Finding
from truestack.analysis.memory import (
    Level,
    collects_heavily,
    is_elsewhere,
    largest_process,
    most_paused_thread,
    paused_share,
    pauses,
)
from truestack.analysis.memory_findings import lacks_allocations, memory_findings
from truestack.analysis.trends import LEAST_READINGS
from truestack.model.memory import Gauge
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import Profile
from truestack.views.finding_wording import message, told_apart
from truestack.views.memory_wording import (
    COLLECTION_WORDS,
    GARBAGE_ADVICE,
    GAUGE_WORDS,
    trend_words,
)
from truestack.views.terminal.groups import whose
from truestack.views.terminal.screen import Screen, Span, Style
from truestack.views.terminal.wording import OWNER_STYLES, label, percent, place_of
from truestack.views.units import byte_size, duration

# Shorter pauses in all are not worth a line.
_NOTABLE_PAUSES_NS = 10_000_000
_SPARKS = "▁▂▃▄▅▆▇█"
_SPARK_WIDTH = 12


def print_memory_lead(profile: Profile, whole: Profile, screen: Screen) -> None:
    """The heaviest finding of each kind. Garbage is a fault only where collecting it is one."""
    heaviest: dict[str, Finding] = {}
    for finding in memory_findings(profile, whole):
        heaviest.setdefault(finding.code, finding)
    costs_time = profile.metric is Metric.CPU and collects_heavily(profile)
    if profile.metric is not Metric.ALLOCATED and not costs_time:
        heaviest.pop("garbage", None)
    for finding in heaviest.values():
        screen.paragraph("", message(finding, profile), Style.YELLOW)


def print_memory(profile: Profile, whole: Profile, screen: Screen) -> None:
    gauges = largest_process(profile)
    shown = [gauges[gauge] for gauge in (Gauge.RESIDENT, Gauge.HEAP_SIZE) if gauge in gauges]
    facts: list[str | Span] = [*map(_level, shown)]
    if shown:
        facts += _whose(profile, shown[0].thread)
    screen.items(label("Memory"), facts)
    _print_collections(profile, whole, screen)


def _level(level: Level) -> str:
    start, peak, end = map(byte_size, (level.start, level.peak, level.end))
    change = end if start == end else f"{start} to {end}"
    return f"{GAUGE_WORDS[level.gauge]} {change}" + f", peak {peak}" * (peak not in (start, end))


def _whose(profile: Profile, thread: int) -> Iterator[Span]:
    if is_elsewhere(profile, thread):
        yield whose(profile, thread)


def _print_collections(profile: Profile, whole: Profile, screen: Screen) -> None:
    thread = most_paused_thread(profile)
    found = [each for each in pauses(profile) if each.thread == thread]
    is_notable = sum(each.total_ns for each in found) >= _NOTABLE_PAUSES_NS
    if thread is None or not (is_notable or profile.metric.unit is Unit.BYTES):
        return
    facts: list[str | Span] = [
        f"{'about ' * each.estimated}{each.collections:,} {COLLECTION_WORDS[each.kind]}:"
        f" {duration(each.total_ns)}"
        + f", longest {duration(each.longest_ns)}{' or more' * each.may_be_longer}"
        * (each.collections > 1 and each.longest_ns > 0)
        for each in found
    ]
    if any(each.estimated for each in found):
        facts.append(Span("estimated from samples", Style.DIM))
    screen.items(label("GC"), [*facts, *_whose(profile, thread)])
    if collects_heavily(profile):
        share = percent(paused_share(profile, thread) or 0, 0)
        advice = f"; {GARBAGE_ADVICE}" * lacks_allocations(whole)
        text = f"pauses took {share} of the thread's busy time{advice}"
        screen.paragraph(label(""), text, Style.YELLOW)


def print_trends(profile: Profile, screen: Screen) -> None:
    """The lines that held the most, each with its course over the readings."""
    read = reading_times(profile)
    if max(map(len, read.values()), default=0) < LEAST_READINGS:
        text = f"It takes {LEAST_READINGS} readings of a heap to tell what grows."
        screen.paragraph("", text, Style.DIM)
        screen.line()
        return
    if not (sites := notable_sites(profile)):
        return
    titles = f"{'last':>8} {'peak':>8}  {'over time':{_SPARK_WIDTH}}  {'trend':17} "
    screen.line(Span(titles, Style.DIM), Span("Lines that retain memory", Style.BOLD))
    for site in sites:
        remarks = [
            f"under {told_apart(site.caller.function)}" if site.caller else "",
            "outside the heap" * site.is_outside_heap,
            f"thread {profile.threads[site.thread].tid}" * (len(read) > 1),
        ]
        screen.line(
            f"{byte_size(site.retained):>8} {byte_size(site.peak):>8}  ",
            _sparkline(read[site.thread], site.sizes),
            Span(f"  {trend_words(site.course):17} ", Style.YELLOW if site.grows else Style.PLAIN),
            Span(site.at.function.label, OWNER_STYLES[site.at.function.owner]),
            Span(f"  {place_of(site.at, screen)}", Style.DIM),
            Span("  unsure" * site.unsure, Style.YELLOW),
            "".join(f"  {remark}" for remark in remarks if remark),
        )
    screen.line()


def _sparkline(times: NDArray[np.int64], sizes: NDArray[np.float64]) -> str:
    """From the first reading to the last, and from nothing to the peak."""
    levels = np.interp(np.linspace(times[0], times[-1], _SPARK_WIDTH), times, sizes)
    return "".join(_SPARKS[round(level / sizes.max() * (len(_SPARKS) - 1))] for level in levels)
