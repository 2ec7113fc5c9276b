"""The time after a heap's last reading. A signal or --duration may leave most of a run unread.

What lived then is not known. But a line cannot have gained more than it allocated, nor than the
gauges rose.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.memory import Level, gauges_of
from truestack.analysis.nodes import nodes_where
from truestack.analysis.trends import STEADY_PART, Course, Trend
from truestack.model.frames import Kind
from truestack.model.memory import Gauge
from truestack.model.metrics import Metric
from truestack.model.profile import Profile

# Of a thread's time. An exit takes a moment too.
_NOTABLE_SHARE, _LEAST_NOTABLE_NS = 0.1, 500_000_000


class Unread(NamedTuple):
    """From a reading to the last moment at which its thread could allocate."""

    start_ns: int
    end_ns: int
    is_notable: bool
    gauges: dict[Gauge, Level]

    @property
    def span_ns(self) -> int:
        return self.end_ns - self.start_ns


def thread_times(profile: Profile, thread: int) -> tuple[int, int]:
    """The first moment that the profile has of a thread, and the last at which it could allocate.

    That leaves out its exit, and the collections in vain before an abort for want of memory.
    """
    is_script = nodes_where(profile, lambda function: function.kind is Kind.JS)
    tables = profile.samples, profile.other_samples
    rows = np.concatenate([each.compress(each["thread"] == thread) for each in tables])
    times, stretches = rows["time_ns"], profile.stretches[profile.stretches["thread"] == thread]
    if not len(stretches):
        return int(times.min()), int(times.max())
    idle = stretches[stretches["idle_ns"] > 0]
    is_active = np.isin(rows["metric"], (Metric.ALLOCATED, Metric.RETAINED))
    ends = times[is_active | is_script[rows["stack"]]], idle["time_ns"] + idle["span_ns"]
    first = min(times.min(), stretches["time_ns"].min())
    return int(first), int(np.concatenate(ends).max(initial=first))


def unread_after(profile: Profile, thread: int, reading_ns: int) -> Unread:
    first, end = thread_times(profile, thread)
    is_notable = end - reading_ns >= max(_NOTABLE_SHARE * (end - first), _LEAST_NOTABLE_NS)
    return Unread(reading_ns, end, is_notable, gauges_of(profile, thread))


def followed_up(
    course: Course,
    times: NDArray[np.int64],
    sizes: NDArray[np.float64],
    unread: Unread,
    made: NDArray[np.void],
    is_outside_heap: bool,
) -> Course:
    """The course of these readings, unless it cannot have gone on. `made` may add to them."""
    if course.trend is not Trend.GROWING or not unread.is_notable:
        return course
    end, whole = unread.end_ns, unread.end_ns - course.start_ns

    def most_gained(since: int) -> float:
        allocated = float(made["value"][made["time_ns"] > since].sum())
        return min(allocated, _room(course, unread, since, is_outside_heap))

    if course.next_step_ns is not None:
        latest = most_gained(max(unread.start_ns, end - whole // 2))
        has_stopped = end > course.next_step_ns and latest < STEADY_PART * sizes[-1]
    else:
        third = end - whole // 3
        late = sizes[-1] - np.interp(third, times, sizes) + most_gained(max(unread.start_ns, third))
        has_stopped = late < STEADY_PART * course.bytes_per_second * whole / 3e9
    return course._replace(trend=Trend.LEVELLED) if has_stopped else course


def _room(course: Course, unread: Unread, since: int, is_outside_heap: bool) -> float:
    """The most that the gauges allow anything to have gained from then on."""
    used, resident = unread.gauges.get(Gauge.HEAP_USED), unread.gauges.get(Gauge.RESIDENT)
    if used and not is_outside_heap and (rise := _rise(used, since, unread.end_ns)) is not None:
        return rise
    # Pages may be used again, or never touched. So this one must have shown the growth before.
    if resident and (_rise(resident, course.start_ns, course.end_ns) or 0) >= course.gain / 2:
        rise = _rise(resident, since, unread.end_ns)
        return np.inf if rise is None else rise
    return np.inf


def _rise(level: Level, start: int, end: int) -> float | None:
    """The largest in that time, scaled up to all of it. None unless most of it was read."""
    first = max(int(level.times_ns.searchsorted(start, "right")) - 1, 0)
    within = slice(first, int(level.times_ns.searchsorted(end, "right")))
    times, sizes = level.times_ns[within], level.sizes[within]
    covered = int(times[-1] - max(times[0], start)) if len(times) else 0
    if 2 * covered <= end - start:
        return None
    return float((sizes - np.minimum.accumulate(sizes)).max()) * (end - start) / covered
