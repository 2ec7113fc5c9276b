"""The locations in code that a runtime found when it was asked, rather than announced."""

from truestack.model.code import Code, FoundCode
from truestack.model.reasons import Reason
from truestack.unwind.walk import Location, LocationTable

_SOURCE = "found"


class FoundLocations:
    """They hold until they `expire`, all at once."""

    def __init__(self) -> None:
        # With the instruction of each. Holding them keeps their witnesses from being mistaken for
        # later ones, since the walk knows a witness by its place in memory.
        self._located: list[tuple[int, Location]] = []
        self._witnessed: dict[tuple[Code, int, Reason | None], Location] = {}

    def __len__(self) -> int:
        return len(self._located) + len(self._witnessed)

    def adopt(self, instruction: int, location: Location, doubt: Reason | None) -> None:
        location.source, location.doubt = _SOURCE, doubt
        self._located.append((instruction, location))

    def witnessed(self, found: FoundCode) -> Location:
        """For what the words of a frame have shown."""
        key = found.code, found.offset, found.doubt
        if (location := self._witnessed.get(key)) is None:
            location = self._witnessed[key] = Location(found.code, found.offset)
            location.source, location.doubt = _SOURCE, found.doubt
        location.is_stale = found.is_fleeting
        return location

    def expire(self, table: LocationTable) -> None:
        for instruction, _ in self._located:
            table.drop(instruction, instruction + 1)
        for location in self._witnessed.values():
            location.is_stale = True
        self._located, self._witnessed = [], {}
