"""The windows behind a profile that was read from a place, as web/src/windows/data.ts has them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from truestack.model.profile import Profile

# From and to. Like every time here, they count from the epoch.
Span = tuple[int, int]


class Window(NamedTuple):
    id: str
    host: str
    service: str
    version: str | None
    span: Span
    sampled_ns: int
    longest_stall_ns: int
    # Writes a page of this window alone.
    command: str


class Opened(NamedTuple):
    """What was read of a place, or of one of its windows. `whole` is before the other filters."""

    profile: Profile
    whole: Profile
    windows: "Windows"


class Windows(NamedTuple):
    # Where the profile's times count from.
    origin_ns: int
    span: Span
    number: int
    hosts: int
    # Where no host has a window.
    gaps: Sequence[Span]
    # For equal parts of `span`, how many hosts were watched on average.
    coverage: Sequence[float]
    # Where samples are sums: the length of their steps, and for each step by its start, the time
    # that its windows cover.
    step_ns: int | None
    steps: Mapping[int, Span]
    # All of them, or of sums, each step's busiest and those with its longest stalls.
    listed: Sequence[Window]
    opened: Mapping[str, Opened]


def describe_windows(
    windows: Windows, profile: Profile, encode: Callable[[Opened], str]
) -> dict[str, Any]:
    """Times become the page's: microseconds since the profile's start."""
    origin_ns = windows.origin_ns

    def times(span: Span) -> list[int]:
        return [(each - origin_ns) // 1000 for each in span]

    step_ns = windows.step_ns
    return {
        "epoch": origin_ns / 1e6,
        "span": times(windows.span),
        "count": windows.number,
        "hosts": windows.hosts,
        "services": _services(profile),
        "gaps": list(map(times, windows.gaps)),
        "coverage": [round(each, 2) for each in windows.coverage],
        "sums": step_ns
        and {
            "step": step_ns // 1000,
            "origin": -(origin_ns % step_ns) // 1000,
            "covered": {
                start // step_ns - origin_ns // step_ns: times(span)
                for start, span in windows.steps.items()
            },
        },
        "listed": [
            {
                "id": each.id,
                "host": each.host,
                "service": each.service,
                "version": each.version,
                "span": times(each.span),
                "sampled": each.sampled_ns,
                "longestStall": each.longest_stall_ns,
                "command": each.command,
                "payload": encode(windows.opened[each.id]) if each.id in windows.opened else None,
            }
            for each in windows.listed
        ],
    }


def _services(profile: Profile) -> list[str | None]:
    """For each process, the service that all its samples are of."""
    found: list[set[str | None]] = [set() for _ in profile.processes]
    samples, size = profile.samples, len(profile.label_sets)
    for pair in np.unique(samples["thread"].astype(np.int64) * size + samples["labels"]).tolist():
        thread, labels = divmod(pair, size)
        found[profile.threads[thread].process].add(dict(profile.label_sets[labels]).get("service"))
    return [each.pop() if len(each) == 1 else None for each in found]
