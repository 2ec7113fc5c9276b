"""What our exports add to other tools' JSON, under the key `truestack`, to be read back."""

from typing import Annotated

import msgspec

Id = Annotated[int, msgspec.Meta(ge=-(2**62), lt=2**62)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]


class ExportedTrack(msgspec.Struct, omit_defaults=True):
    """One thread's samples of one event."""

    # The event of CPU time, or the name of any other metric.
    event: str
    host: str | None = None
    pid: Id | None = None
    process: str | None = None
    tid: Id | None = None
    thread: str | None = None
    # Where the format has only weights: the number of samples behind each.
    counts: list[Count] | None = None
