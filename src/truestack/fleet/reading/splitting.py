"""Splits the two sides of a comparison into a bounded number of parts, by host and by time."""

import math
from itertools import pairwise

from truestack.fleet.tables import HOUR_NS

# More hosts share a part, so that memory does not grow with the fleet.
HOST_GROUPS = 32

# For each side. Fewer and longer blocks depend less on each other, and tell their spread worse.
_BLOCKS = 10

# From the start of a side's first window to the end of its last, since the epoch.
Span = tuple[int, int]


def block_edges(before: Span, after: Span) -> list[int]:
    """The times at which a new block starts. Where the sides overlap, they share their blocks."""
    edges = set()
    for start, end in pairwise(sorted({*before, *after})):
        lengths = [last - first for first, last in (before, after) if first <= start < last]
        blocks = math.ceil(_BLOCKS * (end - start) / min(lengths)) if lengths else 1
        edges |= {start + (end - start) * block // blocks for block in range(blocks)}
    if are_hours_apart(before, after):
        edges = {edge - edge % HOUR_NS for edge in edges}
    return sorted(edges)[1:]


def are_hours_apart(*spans: Span) -> bool:
    """Whether blocks start on the hour, so that a rollup's hourly sums can be read."""
    return all(end - start >= _BLOCKS * HOUR_NS * 0.8 for start, end in spans)
