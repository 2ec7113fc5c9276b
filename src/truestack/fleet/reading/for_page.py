"""Reads a place for the page: sums in steps of time, the gaps, and a few whole windows."""

import math
import os
import shlex
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from truestack.analysis.selection import Selection, SelectionError, select
from truestack.fleet.reading.choice import WINDOW_LABEL
from truestack.fleet.reading.description import SHORTEST_GAP_NS
from truestack.fleet.reading.profiles import Fleet, Grain, open_fleet
from truestack.fleet.tables import DAY_NS, HOUR_NS
from truestack.views.html.windows import Opened, Span, Window, Windows

# The page holds every stack once for each step.
_MOST_STEPS = 30
_STEPS_S = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
# From this length on, steps are whole hours, for which a rollup has sums.
_HOURLY_NS = 6 * HOUR_NS
_COLUMNS_OF_COVERAGE = 400
_MOST_GAPS = 500
# Of each of two kinds: the busiest, and those with the longest stalls.
_LISTED_IN_A_STEP = 5
_OPENED = 4


def read_for_page(place: str | os.PathLike[str], selection: Selection) -> Opened:
    with open_fleet(place, selection) as fleet:
        step_ns = _step(fleet)
        whole = fleet.profile(Grain(step_ns=step_ns))
        profile = select(whole, fleet.rest)
        windows = _windows(fleet, step_ns if whole.run.summed else None)
    opened = {}
    for window in _notable(windows) if whole.run.summed else ():
        # The filters may find nothing in it, or it may have been removed since.
        with suppress(SelectionError):
            opened[window.id] = read_for_page(place, _only(window, selection))
    return Opened(profile, whole, windows._replace(opened=opened))


def _step(fleet: Fleet) -> int:
    [(span_ns, length_ns)] = fleet.choice.fetch(
        f"""SELECT max(to_ns) - min(from_ns), median(end_ns - start_ns)
            FROM {fleet.choice.clipped}"""
    )
    span_ns = span_ns or 0
    # A window is always a little longer than it was meant to be.
    least = max(span_ns / _MOST_STEPS, 0.9 * (length_ns or 0), HOUR_NS * (span_ns >= _HOURLY_NS))
    steps = (seconds * 10**9 for seconds in _STEPS_S)
    return next((each for each in steps if each >= least), math.ceil(least / DAY_NS) * DAY_NS)


def _windows(fleet: Fleet, step_ns: int | None) -> Windows:
    fetch = fleet.choice.fetch
    chosen = fleet.choice.clipped
    [(first_ns, start, end, count, hosts)] = fetch(
        f"""SELECT min(start_ns), min(from_ns), max(to_ns), count(*), count(DISTINCT host)
            FROM {chosen}"""
    )
    gaps = fetch(
        f"""SELECT reached_ns, from_ns
            FROM (SELECT from_ns, max(to_ns) OVER (ORDER BY from_ns, to_ns
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reached_ns FROM {chosen})
            WHERE from_ns - reached_ns >= {SHORTEST_GAP_NS}
            ORDER BY from_ns - reached_ns DESC LIMIT {_MOST_GAPS}"""
    )
    steps, notable = [], ""
    if step_ns:
        step = f"start_ns - start_ns % {step_ns}"
        steps = fetch(f"SELECT {step}, min(from_ns), max(to_ns) FROM {chosen} GROUP BY 1")
        busy, stalled = (
            f"row_number() OVER (PARTITION BY {step} ORDER BY {size} DESC, window_id)"
            f" <= {_LISTED_IN_A_STEP}"
            for size in ("sampled_ns", "longest_stall_ns")
        )
        notable = f"QUALIFY {busy} OR longest_stall_ns > 0 AND {stalled}"
    listed = fetch(
        f"""SELECT window_id, host, service, version, start_ns, end_ns, coalesce(sampled_ns, 0),
                coalesce(longest_stall_ns, 0)
            FROM chosen {notable} ORDER BY start_ns, host"""
    )
    location = fleet.choice.place.location
    return Windows(
        # Windows that are not summed are read whole, and cut afterwards.
        origin_ns=start if step_ns else first_ns,
        span=(start, end),
        number=count,
        hosts=hosts,
        gaps=sorted(gaps),
        coverage=_coverage(fleet, chosen, (start, end)),
        step_ns=step_ns,
        steps={first: (since, until) for first, since, until in steps},
        listed=[
            Window(id_, host, service, version, (since, until), cpu, stall, _command(location, id_))
            for id_, host, service, version, since, until, cpu, stall in listed
        ],
        opened={},
    )


def _coverage(fleet: Fleet, chosen: str, span: Span) -> list[float]:
    width = max(-(-(span[1] - span[0]) // _COLUMNS_OF_COVERAGE), 1)
    found = fleet.choice.fetch(
        f"""SELECT n, sum(least(b, (n + 1) * {width}) - greatest(a, n * {width})) / {width}
            FROM (SELECT a, b, unnest(generate_series(a // {width}, b // {width})) AS n
                FROM (SELECT from_ns - {span[0]} AS a, to_ns - {span[0]} AS b FROM {chosen}))
            GROUP BY n"""
    )
    watched = dict(found)
    return [watched.get(column, 0.0) for column in range(_COLUMNS_OF_COVERAGE)]


def _notable(windows: Windows) -> list[Window]:
    stalled = [each for each in windows.listed if each.longest_stall_ns]
    stalled = sorted(stalled, key=lambda each: -each.longest_stall_ns)[:_OPENED]
    busy = sorted(windows.listed, key=lambda each: -each.sampled_ns)[:_OPENED]
    return list(dict.fromkeys(stalled + busy))


def _only(window: Window, selection: Selection) -> Selection:
    """Its times spare listing the others."""
    since, until = (
        datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time_ns // 1000 + margin)
        for time_ns, margin in zip(window.span, (0, 1), strict=True)
    )
    labels = [each for each in selection.labels if each[0] != WINDOW_LABEL]
    labels.append((WINDOW_LABEL, window.id))
    return replace(selection, labels=labels, since=since, until=until, start_ns=None, end_ns=None)


def _command(location: str, window_id: str) -> str:
    return shlex.join(["truestack", "view", location, "--label", f"{WINDOW_LABEL}={window_id}"])
