"""Findings about memory. They are the same whichever metric is shown.

Like those about waiting, the page takes them ready-made. Their weights are bytes.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.allocation_sites import Site, allocation_sites, heaps
from truestack.analysis.findings import Finding, Place, Value
from truestack.analysis.hotspots import USER_OWNERS
from truestack.analysis.memory import Level, is_elsewhere, levels
from truestack.analysis.selection import one_metric
from truestack.analysis.wait_findings import NO_FUNCTION
from truestack.model.frames import Frame, Kind
from truestack.model.memory import Gauge
from truestack.model.metrics import Metric
from truestack.model.profile import Profile

_MIB = 1 << 20
_MOST_OF_A_KIND = 3
_LEAST_LEAK = 4 * _MIB
# Of all that was allocated.
_GARBAGE_SHARE = 0.1
_LEAST_GARBAGE = 32 * _MIB
_LEAST_GARBAGE_A_SECOND = 5 * _MIB
# After the first quarter of the time, in which a runtime starts; and at any time.
_LATE_GROWTH = 64 * _MIB
_SUDDEN_GROWTH = 256 * _MIB
# Of the size that it grew from.
_GROWTH_SHARE = 0.2


def memory_findings(profile: Profile, whole: Profile | None = None) -> list[Finding]:
    """Leaks first, for a profile that is not folded. `whole` is the profile before filters."""
    found = list(islice(_leaks(profile), _MOST_OF_A_KIND))
    if not found:
        found += islice(_growth(profile, whole or profile), 1)
    return found + list(islice(_garbage(profile), _MOST_OF_A_KIND))


def lacks_allocations(whole: Profile) -> bool:
    """Whether `record --allocations` would tell more of this program."""
    is_recorded = Metric.ALLOCATED in whole.metrics or Metric.RETAINED in whole.metrics
    return not is_recorded and any(function.kind is Kind.JS for function in whole.functions)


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
    held = sum(heap.sizes.max(initial=0) for heap in heaps(profile))
    found = []
    for group in _by_line(site for site in allocation_sites(profile) if site.grows):
        courses, at = [site.course for site in group if site.course], group[0].at
        gain = sum(each.gain for each in courses)
        arguments = _about(group[0]) | {
            "bytes": gain,
            "bytes_per_second": round(sum(each.bytes_per_second for each in courses)),
            "start_ns": min(each.start_ns for each in courses),
            "end_ns": max(each.end_ns for each in courses),
        }
        if gain >= _LEAST_LEAK:
            found.append(Finding("leak", at.function, at, gain, held, arguments))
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
        times, sizes = _from_birth(level, whole)
        if not _has_grown(times, sizes):
            continue
        top = int(sizes.argmax())
        low = int(sizes[: top + 1].argmin())
        start, peak = int(sizes[low]), int(sizes[top])
        arguments: dict[str, Value | float] = {
            "start_bytes": start,
            "peak_bytes": peak,
            "duration_ns": int(times[top] - times[low]),
        }
        if is_elsewhere(profile, level.thread):
            process = profile.processes[profile.threads[level.thread].process]
            arguments["process"] = f"{process.name or ''} {process.pid or ''}".strip()
        if lacks_allocations(whole):
            arguments["advice"] = "--allocations"
        if peak > start:
            at = Frame(NO_FUNCTION)
            yield Finding("memory-growth", NO_FUNCTION, at, peak - start, peak, arguments)


def _from_birth(level: Level, whole: Profile) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A busy recorder reads a process late, and one that it launched began with nothing."""
    times, sizes = level.times_ns, level.sizes
    first = next(each for each in levels(whole) if each[:2] == level[:2]).times_ns[0]
    if whole.run.exit_status is None or first != times[0]:
        return times, sizes
    stretches = whole.stretches
    born = stretches["time_ns"][stretches["thread"] == level.thread].min(initial=first)
    if 4 * (first - born) <= times[-1] - born:
        return times, sizes
    return np.insert(times, 0, born), np.insert(sizes, 0, 0)


def _has_grown(times: NDArray[np.int64], sizes: NDArray[np.int64]) -> bool:
    """Memory that was given back does not count."""
    _, quarter, _, late, _ = np.linspace(times[0], times[-1], 5)
    # An exit frees memory, so the last reading may say little.
    reached = sizes[times >= late].max()
    starts = (sizes[0], _SUDDEN_GROWTH), (np.interp(quarter, times, sizes), _LATE_GROWTH)
    return any(reached - start >= max(least, _GROWTH_SHARE * start) for start, least in starts)
