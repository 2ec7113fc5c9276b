"""The code that a source has placed, and how much of it the source still vouches for."""

from collections.abc import Iterable
from typing import Self

from truestack.model.code import CodeOutdated
from truestack.unwind.code_map import CodeMap, Placement


class DatedCode:
    """`outdated` is the latest such event, and concerns all code dated at or before its time."""

    def __init__(self) -> None:
        self.map = CodeMap()
        self.outdated: CodeOutdated | None = None
        # For each frame, the date of the oldest replaceable code that it has named.
        self.frame_dates: dict[int, int] = {}

    def forked(self) -> Self:
        child = type(self)()
        child.map, child.outdated = self.map.copy(), self.outdated
        return child

    def date_at(self, time: int) -> int:
        """Events of one time count in the order in which they came."""
        return time + (self.outdated is not None and time == self.outdated.time)

    def why_outdated(self, date: int | None) -> str | None:
        outdated = self.outdated
        return outdated.reason if outdated and date is not None and date <= outdated.time else None

    def note_frames(self, frames: Iterable[int], date: int | None) -> None:
        if date is not None:
            for frame in frames:
                self.frame_dates[frame] = min(date, self.frame_dates.get(frame, date))

    def frames_until(self, time: int) -> set[int]:
        return {frame for frame, date in self.frame_dates.items() if date <= time}


def date_of(placement: Placement) -> int | None:
    """None for code that nothing can replace unannounced."""
    return None if placement.code is None or placement.code.is_permanent else placement.time
