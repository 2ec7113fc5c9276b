"""Moments as users give them, and where they lie on a profile's timeline."""

import math
from datetime import UTC, datetime, time, timedelta

from truestack.model.profile import Run

# Nanoseconds since the start of a profile, or a date.
Moment = int | datetime

_UNITS_NS = {"ms": 1e6, "s": 1e9, "m": 60e9, "h": 3600e9, "d": 86400e9}


class _TimeOfDay(datetime):
    """A date whose day the user did not give."""


def parse_length(text: str) -> int:
    """In nanoseconds, from `1.5`, which is in seconds, or from `200ms`, `5m`, `2h` or `1d`."""
    unit = next((unit for unit in _UNITS_NS if text.endswith(unit)), "s")
    value = float(text.removesuffix(unit)) * _UNITS_NS[unit]
    if not 0 <= value < math.inf:
        raise ValueError(text)
    return round(value)


def parse_moment(text: str) -> Moment:
    """A length into the profile, a length and `ago`, a date, or the last such time of day.

    Dates and times are local, unless they have a zone.
    """
    try:
        if text.endswith("ago"):
            length_ns = parse_length(text.removesuffix("ago").strip())
            return datetime.now(UTC) - timedelta(microseconds=length_ns // 1000)
        if text[2:3] == ":" or text[1:2] == ":":
            return _last_time_of_day(time.fromisoformat("0" * (text[1] == ":") + text))
        if "-" in text[1:]:
            return datetime.fromisoformat(text).astimezone(UTC)
        return parse_length(text)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is no moment such as 1.5s, '10m ago' or 2030-05-17T14:30"
        ) from None


def _last_time_of_day(clock: time) -> datetime:
    now = datetime.now(clock.tzinfo)
    today = datetime.combine(now.date(), clock)
    last = today if today <= now else today - timedelta(days=1)
    return _TimeOfDay.fromtimestamp(last.timestamp(), UTC)


def end_after(since: Moment | None, until: Moment | None) -> Moment | None:
    """At 14:30, the range from 14:00 to 15:00 ends today, though the last 15:00 was yesterday."""
    if isinstance(until, _TimeOfDay) and isinstance(since, datetime):
        is_before = until.timestamp() < since.timestamp()
        return until + timedelta(days=is_before)
    return until


def time_of(moment: Moment, run: Run) -> int | None:
    """The moment's `time_ns`, or None if it is a date and the run has none.

    A date within a pause that a merge closed lies where the pause was.
    """
    if not isinstance(moment, datetime):
        return moment
    if run.started is None or run.pauses is None:
        return None
    time_ns = round((moment.timestamp() - run.started) * 1e9)
    for pause_ns, length_ns in sorted(run.pauses.items()):
        if time_ns > pause_ns:
            time_ns = max(pause_ns, time_ns - length_ns)
    return time_ns
