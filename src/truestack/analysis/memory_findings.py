"""Findings about memory. They are the same whichever metric is shown.

Like those about waiting, the page takes them ready-made. Their weights are bytes.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.allocation_sites import Heap, Site, allocation_sites, heaps, latest_gainer
from truestack.analysis.batch_tools import is_batch_tool
from truestack.analysis.findings import Finding, Place, Value
from truestack.analysis.hotspots import USER_OWNERS
from truestack.analysis.memory import Level, gauges_of, is_elsewhere, levels
from truestack.analysis.selection import one_metric
from truestack.analysis.trends import LEAST_READINGS, Course, Trend, course
from truestack.analysis.unread_time import thread_times
from truestack.analysis.wait_findings import NO_FUNCTION
from truestack.model.frames import OUTSIDE_HEAP, Frame, Kind
from truestack.model.memory import Gauge
from truestack.model.metrics import Metric
from truestack.model.profile import Profile
from truestack.model.traits import Role

_MIB = 1 << 20
_MOST_OF_A_KIND = 3
_LEAST_LEAK = 4 * _MIB
# Over many lines. Loading and compiling code add a few MiB to any heap.
_LEAST_SPREAD = 16 * _MIB
# Of all that was allocated.
_GARBAGE_SHARE = 0.1
_LEAST_GARBAGE = 32 * _MIB
_LEAST_GARBAGE_A_SECOND = 5 * _MIB
# After the first quarter of the time, in which a runtime starts; and at any time.
_LATE_GROWTH = 64 * _MIB
_SUDDEN_GROWTH = 256 * _MIB
# Of the size that it grew from.
_GROWTH_SHARE = 0.2
# Steady growth that no reading of the heap explains.
_UNREAD_GROWTH = 24 * _MIB


def memory_findings(profile: Profile, whole: Profile | None = None) -> list[Finding]:
    """Leaks first, for a profile that is not folded. `whole` is the profile before filters."""
    found = list(islice(_leaks(profile), _MOST_OF_A_KIND))
    if not found and not is_batch_tool(whole or profile):
        found += islice(chain(_unread_growth(profile), _growth(profile, whole or profile)), 1)
    return found + list(islice(_garbage(profile), _MOST_OF_A_KIND))


def lacks_allocations(whole: Profile) -> bool:
    """Whether `record --allocations` would tell more of this program."""
    is_recorded = Metric.ALLOCATED in whole.metrics or Metric.RETAINED in whole.metrics
    # It is for Node alone. Other engines are stripped, or give their functions no file.
    if is_recorded or Role.NAMELESS in map(whole.traits.role, whole.functions):
        return False
    return any(function.kind is Kind.JS and function.file for function in whole.functions)


def _by_line(sites: Iterable[Site]) -> list[list[Site]]:
    """Workers that run the same code have one fault."""
    alike: dict[Frame, list[Site]] = defaultdict(list)
    for site in sites:
        alike[site.at].append(site)
    return list(alike.values())


def _about(site: Site) -> dict[str, Value | float]:
    known: dict[str, Value | float | None] = {
        "place": Place(site.at.line, site.at.column) if site.at.line else None,
        "caller": site.caller and site.caller.function,
        "caller_line": site.caller and site.caller.line,
        "route": site.route,
        "outside_heap": site.is_outside_heap or None,
        "unsure": site.unsure or None,
    }
    return {name: value for name, value in known.items() if value is not None}


def _leaks(profile: Profile) -> list[Finding]:
    by_thread = {heap.thread: heap for heap in heaps(profile)}
    held = sum(heap.sizes.max(initial=0) for heap in by_thread.values())

    def leak(site: Site, courses: list[Course], **more: Value | float) -> Finding:
        gain, unread = sum(each.gain for each in courses), by_thread[site.thread].unread
        arguments = (_about(site) | more) | {
            "bytes": gain,
            "bytes_per_second": round(sum(each.bytes_per_second for each in courses)),
            "start_ns": min(each.start_ns for each in courses),
            "end_ns": max(each.end_ns for each in courses),
        }
        if courses[0].next_step_ns is not None:
            arguments["in_steps"] = True
        if unread and unread.is_notable:
            arguments["unread_ns"] = unread.span_ns
        if site.at.function == OUTSIDE_HEAP.function:
            arguments["native"] = True
        return Finding("leak", site.at.function, site.at, gain, held, arguments)

    found, explained = [], set()
    for group in _by_line(site for site in allocation_sites(profile) if site.grows):
        finding = leak(group[0], [site.course for site in group if site.course])
        if finding.weight >= _LEAST_LEAK:
            found.append(finding)
            explained |= {site.thread for site in group}
    for thread, heap in by_thread.items():
        grows = heap.course and heap.course.trend is Trend.GROWING
        if heap.course and grows and heap.course.gain >= _LEAST_SPREAD and thread not in explained:
            found.append(leak(latest_gainer(heap.sites), [heap.course], whole_heap=True))
    return sorted(found, key=lambda finding: -finding.weight)


def _garbage(profile: Profile) -> Iterator[Finding]:
    if Metric.ALLOCATED not in profile.metrics:
        return
    made = one_metric(profile, Metric.ALLOCATED).samples
    total, seconds = float(made["value"].sum()), int(np.ptp(profile.all_samples["time_ns"])) / 1e9
    least = max(_GARBAGE_SHARE * total, _LEAST_GARBAGE, _LEAST_GARBAGE_A_SECOND * seconds)
    groups = _by_line(sorted(allocation_sites(profile), key=lambda site: -site.garbage))
    for group in sorted(groups, key=lambda each: -sum(site.garbage for site in each)):
        garbage, at = sum(site.garbage for site in group), group[0].at
        is_mostly = 2 * garbage > sum(site.allocated for site in group)
        if garbage >= least and seconds and is_mostly and at.function.owner in USER_OWNERS:
            rate = {"bytes": garbage, "bytes_per_second": round(garbage / seconds)}
            yield Finding("garbage", at.function, at, garbage, total, _about(group[0]) | rate)


def _growth(profile: Profile, whole: Profile) -> Iterator[Finding]:
    for level in levels(profile):
        if level.gauge is not Gauge.RESIDENT:
            continue
        if _has_grown(level.times_ns, level.sizes, _spare_room(profile, level.thread)):
            advice = {"advice": "--allocations"} if lacks_allocations(whole) else {}
            yield from _rise(profile, level, **advice)


def _spare_room(profile: Profile, thread: int) -> float:
    """What the heaps of its process took for garbage, as far as readings to their end prove it."""
    process, room = profile.threads[thread].process, 0.0
    for heap in heaps(profile):
        is_read = heap.unread is not None and not heap.unread.is_notable
        size = heap.unread.gauges.get(Gauge.HEAP_SIZE) if heap.unread and is_read else None
        if size and profile.threads[heap.thread].process == process:
            room += max(size.peak - heap.sizes.max(), 0)
    return room


def _unread_growth(profile: Profile) -> Iterator[Finding]:
    """Where a heap was read too seldom to show a leak, its gauges still may."""
    for heap in heaps(profile):
        start, end = thread_times(profile, heap.thread)
        if len(heap.times_ns) >= LEAST_READINGS and 3 * (end - heap.times_ns[-1]) < end - start:
            continue
        for level in _telling_gauges(profile, heap, start, end):
            found = course(level.times_ns, level.sizes.astype(np.float64), 0)
            if found.trend is Trend.GROWING and found.gain >= _UNREAD_GROWTH:
                yield from _rise(profile, level, unread=True)


def _telling_gauges(profile: Profile, heap: Heap, start: int, end: int) -> Iterator[Level]:
    """Resident memory also grows as V8 takes room for garbage, so it comes second."""
    gauges = gauges_of(profile, heap.thread)
    used = gauges.get(Gauge.HEAP_USED)
    # It is read only by collections, and those stop once V8 makes a leak's objects old at once.
    if used and (len(used.sizes) < LEAST_READINGS or 10 * (end - used.times_ns[-1]) > end - start):
        used = None
    if used:
        yield used
    outside = sum(site.allocated for site in heap.sites if site.is_outside_heap)
    if (resident := gauges.get(Gauge.RESIDENT)) and (not used or outside >= _UNREAD_GROWTH):
        times, sizes = resident.times_ns, resident.sizes
        # Neither the runtime's start counts, nor a last reading that caught the exit.
        counts = (times >= start + (end - start) // 4) & (times < times[-1])
        if counts.any():
            yield resident._replace(times_ns=times[counts], sizes=sizes[counts])


def _rise(profile: Profile, level: Level, **more: Value | float) -> Iterator[Finding]:
    top = int(level.sizes.argmax())
    low = int(level.sizes[: top + 1].argmin())
    start, peak = int(level.sizes[low]), int(level.sizes[top])
    arguments = more | {
        "start_bytes": start,
        "peak_bytes": peak,
        "duration_ns": int(level.times_ns[top] - level.times_ns[low]),
    }
    if level.gauge is Gauge.HEAP_USED:
        arguments["heap"] = True
    if is_elsewhere(profile, level.thread):
        process = profile.processes[profile.threads[level.thread].process]
        arguments["process"] = f"{process.label or ''} {process.pid or ''}".strip()
    if peak > start:
        at = Frame(NO_FUNCTION)
        yield Finding("memory-growth", NO_FUNCTION, at, peak - start, peak, arguments)


def _has_grown(times: NDArray[np.int64], sizes: NDArray[np.int64], spare: float) -> bool:
    """Memory that was given back does not count."""
    _, quarter, _, late, _ = np.linspace(times[0], times[-1], 5)
    # An exit frees memory, so the last reading may say little.
    reached = sizes[times >= late].max() - spare
    starts = (sizes[0], _SUDDEN_GROWTH), (np.interp(quarter, times, sizes), _LATE_GROWTH)
    return any(reached - start >= max(least, _GROWTH_SHARE * start) for start, least in starts)
