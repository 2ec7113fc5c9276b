"""The words for a difference between two sets of windows, in the terminal and the page."""

from datetime import datetime

from truestack.analysis.diff import Difference, Extent
from truestack.formats.text import counted
from truestack.model.metrics import Metric


def extent_text(extent: Extent) -> str:
    """In local time, as `--since` takes it."""
    start, end = (
        datetime.fromtimestamp(each // 10**9).astimezone()
        for each in (extent.start_ns, extent.end_ns)
    )
    until = f"{end:%H:%M:%S}" if end.date() == start.date() else f"{end:%Y-%m-%d %H:%M:%S}"
    return (
        f"{counted(extent.windows, 'window')} of {counted(extent.hosts, 'host')},"
        f" {start:%Y-%m-%d %H:%M:%S} to {until} {end:%Z}"
    )


def basis(difference: Difference) -> str:
    """What is equal on both sides, once the whole of the later one has been scaled."""
    return "for each host" if difference.metric is Metric.RETAINED else "for equal time watched"


def window_remarks(difference: Difference) -> list[str]:
    """How the functions' amounts and errors are to be read."""
    windows = difference.windows
    if windows is None:
        return []
    remarks = []
    if windows.for_equal_work:
        remarks.append(
            "Functions are compared for equal work. The typical one changed by"
            f" {difference.drift - 1:+.1%}, as other load, other hosts or an even slowdown would"
            " cause, and that is taken out."
        )
    elif not difference.in_shares:
        remarks.append(
            f"Too few functions are well sampled to tell the load, so they are compared"
            f" {basis(difference)}."
        )
    spreads = ("hosts", windows.spread_of_hosts), ("times", windows.spread_of_times)
    if measured := [name for name, is_measured in spreads if is_measured]:
        remarks.append(f"Errors are from the spread between {' and between '.join(measured)}.")
    return remarks
