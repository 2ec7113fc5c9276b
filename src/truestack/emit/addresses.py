"""A sorted set of addresses that stays quick to change, in whatever order they come."""

from bisect import bisect_left, insort

# Addresses are grouped by their high bits, so an insertion shifts at most one group.
_GROUP_BITS = 18


class Addresses:
    """`_keys` and each group are sorted, and no group is empty."""

    def __init__(self) -> None:
        self._keys: list[int] = []
        self._groups: dict[int, list[int]] = {}

    def add(self, address: int) -> None:
        key = address >> _GROUP_BITS
        if key in self._groups:
            insort(self._groups[key], address)
        else:
            self._groups[key] = [address]
            insort(self._keys, key)

    def remove(self, address: int) -> None:
        key = address >> _GROUP_BITS
        group = self._groups[key]
        del group[bisect_left(group, address)]
        if not group:
            del self._keys[bisect_left(self._keys, key)], self._groups[key]

    def around(self, address: int) -> tuple[int | None, int | None]:
        """The highest member below `address`, and the lowest at or above it."""
        key, keys = address >> _GROUP_BITS, self._keys
        group = self._groups.get(key, ())
        index = bisect_left(group, address)
        below = above = None
        if index:
            below = group[index - 1]
        elif earlier := bisect_left(keys, key):
            below = self._groups[keys[earlier - 1]][-1]
        if index < len(group):
            above = group[index]
        elif (later := bisect_left(keys, key + 1)) < len(keys):
            above = self._groups[keys[later]][0]
        return below, above
