"""Blocked time and stalls, against programs that time themselves."""

from collections.abc import Iterator
from statistics import median

from benchmarks.process import scratch
from benchmarks.sections.settings import Settings
from benchmarks.tables import percent, print_table
from tests.support import waits

_HEADER = (
    "Node",
    "Sampler",
    "Blocked time found",
    "Launched",
    "Error, ms",
    "Attached",
    "Error, ms",
)
_STALLS_IN_A_RUN = 12


def run(settings: Settings) -> None:
    rows = []
    for major, node in settings.nodes.items():
        for sampler in ("perf", "ptrace"):
            options = ("--sampler", sampler)
            row = [major, sampler, _blocked_share(node, options)]
            for way, shortest_ms in (waits.launched, 52), (waits.attached, 100):
                errors = list(_stall_errors(way, node, shortest_ms, options))
                found = [error for error in errors if error is not None]
                row += [f"{len(found)} of {len(errors)}", f"{median(found):.2f} / {max(found):.1f}"]
            rows.append(row)
    print_table("Waits and stalls", _HEADER, rows, "Errors are the median and the greatest.")


def _blocked_share(node: str, options: tuple[str, ...]) -> str:
    with scratch() as folder:
        profile, own = waits.launched(folder, node, waits.PROGRAMS / "blocking.js", options=options)
    found = sum(min(waits.blocked_ms(profile, name), each["took"]) for name, each in own.items())
    return percent(found, sum(each["took"] for each in own.values()))


def _stall_errors(way, node: str, shortest_ms: int, options) -> Iterator[float | None]:
    for loop in ("idle", "busy"):
        command = node, waits.PROGRAMS / "stalls.js", loop, _STALLS_IN_A_RUN, shortest_ms
        with scratch() as folder:
            profile, own = way(folder, *command, options=options)
        found = waits.stalls_by_function(profile, own["stalls"])
        for name, stall in own["stalls"].items():
            yield abs(found[name]["span_ns"] / 1e6 - stall["took"]) if name in found else None
