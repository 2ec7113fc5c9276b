"""Follows the elements of a growing array or Map back through the smaller ones that they replaced.

No collection need ever have seen those alive, but each was until it was copied into the next.
"""

import numpy as np
from numpy.typing import NDArray

# From this size on every object is sampled, so that none is missing between two.
_ALWAYS_SAMPLED = 192 << 10
# V8 grows an array by half, and doubles a hash table.
_LEAST_GROWTH, _MOST_GROWTH = 1.4, 2.1
_NONE = -1


class Stores:
    """Objects are named by their rows, which are in the order in which they were made."""

    def __init__(self, objects: NDArray[np.void]) -> None:
        self._made, self._replaced = objects["made"], np.full(len(objects), _NONE)
        large = np.flatnonzero(objects["bytes"] >= _ALWAYS_SAMPLED)
        large = large[np.argsort(objects["site"][large], kind="stable")]
        old, new = objects[large[:-1]], objects[large[1:]]
        growth = new["bytes"] / old["bytes"]
        follows = (old["site"] == new["site"]) & (old["freed"] > new["made"])
        follows &= (growth >= _LEAST_GROWTH) & (growth <= _MOST_GROWTH)
        self._replaced[large[1:][follows]] = large[:-1][follows]

    def as_of(self, moment: int, survives: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """These survivors of a later collection, with each store as it was at that moment."""
        found = survives.copy()
        for survivor in np.flatnonzero(survives & (self._replaced != _NONE)).tolist():
            row = survivor
            while self._made[row] > moment and (earlier := self._replaced[row]) != _NONE:
                if survives[earlier]:
                    break
                row = earlier
            if self._made[row] <= moment:
                found[survivor], found[row] = False, True
        return found
