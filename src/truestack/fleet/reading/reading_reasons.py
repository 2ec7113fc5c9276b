"""What is said of a profile that was read from a place."""

from datetime import UTC, datetime

from truestack.formats.text import counted
from truestack.model.reasons import template, worded


@worded("windows-read")
def windows_read(*, windows: int, hosts: int, start: float, end: float) -> str:
    return (
        f"{counted(windows, 'window')} of {counted(hosts, 'host')},"
        f" from {date_in_words(start)} to {date_in_words(end)}"
    )


SEVERAL_SERVICES = template(
    "windows-of-several-services",
    "these windows are of {services:,} services; --label service=NAME chooses one",
)


@worded("windows-summed")
def windows_summed(*, pooled: int) -> str:
    processes = f", and so were {pooled:,} processes, by name" if pooled else ""
    return f"the samples were summed{processes}; choose fewer windows to see each at its time"


@worded("window-gaps")
def window_gaps(*, gaps: int, seconds: float, host: str, start: float, longest: float) -> str:
    where = f"{_length(longest)} on {host} from {date_in_words(start)}"
    if gaps == 1:
        return f"There is a gap without windows: {where}."
    total = _length(seconds)
    return f"There are {gaps:,} gaps without windows, {total} in all; the longest is {where}."


@worded("windows-never-stored")
def windows_never_stored(*, windows: int, hosts: int) -> str:
    return (
        f"Watchers on {counted(hosts, 'host')} dropped {counted(windows, 'window')},"
        " which could not be stored in time."
    )


@worded("fleet-files-skipped")
def files_skipped(*, file: str, cause: str, more: int) -> str:
    others = f" So {'was' if more == 1 else 'were'} {counted(more, 'other')}." if more else ""
    return f"The damaged file {file} was skipped ({cause}).{others}"


LONGEST_STALLS_KEPT = template(
    "longest-stalls-kept", "of {stalls:,} stalls in these windows, the longest {kept:,} are shown"
)
LAST_DEOPTS_KEPT = template(
    "last-deopts-kept", "of {deopts:,} deopts in these windows, the last {kept:,} are shown"
)


def date_in_words(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}Z"


def _length(seconds: float) -> str:
    for unit, size in ("d", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{seconds:.1f} s"
