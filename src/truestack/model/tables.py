"""The `Profile`'s arrays of rows beside its samples."""

from truestack.model.memory import COLLECTION, READING
from truestack.model.wall_time import REQUEST, STALL, STRETCH

# Each has a `thread`, and is in order of `time_ns`.
TABLES = {
    "stretches": STRETCH,
    "stalls": STALL,
    "requests": REQUEST,
    "memory": READING,
    "collections": COLLECTION,
}
