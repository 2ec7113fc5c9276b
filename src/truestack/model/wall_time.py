"""Where threads' wall time went, the long turns of event loops, and the requests served."""

from dataclasses import dataclass

import numpy as np

# Running; waiting for work, as in an event loop's poll; waiting for anything else; runnable without
# a CPU; and asleep too briefly for us to tell whether that was idle or blocked.
STATES = ("running", "idle", "blocked", "queued", "unseen")

# What one thread did in a stretch of time. The amounts are taken to be spread evenly over it. A
# thread's stretches may overlap, but no moment is in the amounts of two.
STRETCH = np.dtype(
    [
        ("time_ns", "<i8"),
        ("span_ns", "<i8"),
        ("thread", "<i4"),
        *((f"{state}_ns", "<i8") for state in STATES),
    ]
)

SHORTEST_STALL_NS = 50_000_000

# A long turn of an event loop. It is in the window in which it ended, and may begin before that.
STALL = np.dtype(
    [
        ("time_ns", "<i8"),
        ("span_ns", "<i8"),
        ("thread", "<i4"),
        ("error_ns", "<i8"),  # by which its length may be wrong
    ]
)

# An HTTP request, from its arrival to its response. Like a stall, it may begin before its window.
REQUEST = np.dtype(
    [
        ("time_ns", "<i8"),
        ("span_ns", "<i8"),  # summed, where `count` is above 1
        ("thread", "<i4"),
        ("labels", "<i4"),  # in `Profile.label_sets`
        # What its samples have as their `request`, and no other request of the profile has.
        # 0 for a row that only counts requests, and cannot be opened.
        ("id", "<u4"),
        ("count", "<u4"),
        # 1 if it had no answer when the program or the recording ended, and lasts until then.
        ("is_open", "u1"),
    ]
)


@dataclass(frozen=True)
class Quota:
    """A cgroup's limit on CPU time, and for how long it held the program back."""

    cpus: float
    throttled_ns: int
