"""Memory over time, and the collector's pauses."""

from enum import IntEnum

import numpy as np


class Gauge(IntEnum):
    """What a reading is of. The numbers are saved in profiles."""

    # Of a whole process. Its row names the process's main thread.
    RESIDENT = 0
    # The rest are of one thread's heap, as a collection left it: all that the heap had taken from
    # the system, the objects in it, and those objects after a major collection.
    HEAP_SIZE = 1
    HEAP_USED = 2
    HEAP_LIVE = 3

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


class Collection(IntEnum):
    """The numbers are saved in profiles."""

    # Only an estimate may not know.
    UNKNOWN = 0
    MINOR = 1
    MAJOR = 2

    @property
    def label(self) -> str:
        return self.name.lower()


# A level at one moment, so readings are never added up over time.
READING = np.dtype([("time_ns", "<i8"), ("thread", "<i4"), ("gauge", "u1"), ("bytes", "<i8")])

# A pause of a thread for a collection. With a `count` above 1, that many pauses of one kind, the
# first of which began at about `time_ns`: such a row is a moment, and lasts no time.
COLLECTION = np.dtype(
    [
        ("time_ns", "<i8"),
        ("span_ns", "<i8"),  # summed
        # One of them took at least this long. It is the `span_ns` of a single exact pause.
        ("longest_ns", "<i8"),
        ("error_ns", "<i8"),  # by which it may have begun later than `time_ns`
        ("thread", "<i4"),
        ("count", "<u4"),
        ("kind", "u1"),
        ("exact", "u1"),  # 1 from the runtime's own counters, 0 estimated from samples
    ]
)
