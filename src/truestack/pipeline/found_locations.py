"""The locations in code that a runtime found when it was asked, rather than announced."""

from collections.abc import Callable

from truestack.model.code import Code, CodeAddress, FoundCode
from truestack.model.reasons import Reason
from truestack.unwind.walk import Location, LocationTable

_SOURCE = "found"
_EXPIRIES_IN_A_GENERATION = 8

# The address is None for what a witness has found, since the walk takes no step from that.
_Key = tuple[Code, int, Reason | None, CodeAddress | None]


class FoundLocations:
    """What is at each address must be asked again once they `expire`.

    The same answer then gets the same location, or each collection would add all of a program's
    stacks to the window anew. An answer that two generations have not repeated is forgotten.
    """

    def __init__(self) -> None:
        self._found_at: list[int] = []
        self._missed_at: list[int] = []
        # The walk knows a witness by its place in memory, so none may be freed before the expiry.
        self._with_witness: list[Location] = []
        self._recent: dict[_Key, Location] = {}
        self._older: dict[_Key, Location] = {}
        self._expiries = 0

    def __len__(self) -> int:
        return len(self._found_at) + len(self._missed_at) + len(self._recent)

    def at(self, address: CodeAddress, found: FoundCode, make: Callable[[], Location]) -> Location:
        self._found_at.append(address.instruction)
        if found.witness is None and not found.code.is_permanent:
            return self._shared((found.code, found.offset, found.doubt, address), make)
        location = make()
        location.source, location.doubt = _SOURCE, found.doubt
        self._with_witness.append(location)
        return location

    def missed(self, address: CodeAddress) -> None:
        self._missed_at.append(address.instruction)

    def witnessed(self, found: FoundCode) -> Location:
        """For what the words of a frame have shown."""
        key = found.code, found.offset, found.doubt, None
        location = self._shared(key, lambda: Location(found.code, found.offset))
        location.is_stale = found.is_fleeting
        return location

    def expire(self, table: LocationTable, *, misses_too: bool = False) -> None:
        for instruction in self._found_at + (self._missed_at if misses_too else []):
            table.drop(instruction, instruction + 1)
        table.forget_frames()
        self._found_at, self._missed_at, self._with_witness = [], [], []
        self._expiries += 1
        if self._expiries % _EXPIRIES_IN_A_GENERATION == 0:
            self._older, self._recent = self._recent, {}

    def clear(self, table: LocationTable) -> None:
        self.expire(table)
        self._older, self._recent = {}, {}

    def _shared(self, key: _Key, make: Callable[[], Location]) -> Location:
        if (location := self._recent.get(key)) is None:
            if (location := self._older.pop(key, None)) is None:
                location = make()
                location.doubt = key[2]
            self._recent[key] = location
        return location
