"""The shapes of the objects that a place in the source has met, as its runtime remembered them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from truestack.model.frames import Frame


class Spot(NamedTuple):
    file: str
    line: int
    column: int


@dataclass(frozen=True)
class Shape:
    """Names only. No value of the program's is ever read."""

    # Empty where it is not known.
    constructor: str
    # In the order in which they were added. Only the first of a long list are kept.
    properties: tuple[str, ...] = ()
    # How many more there are.
    more: int = 0
    # The object is a hash table, so its shape lists no properties.
    is_dictionary: bool = False
    # What an array holds, as in "small integers, with holes".
    elements: str | None = None


@dataclass(frozen=True)
class SeenShapes:
    """`count` is at least two, and at least the number of `shapes`, which are distinct.

    Shapes that differ only in their prototypes, or in the types of their values, are listed once.
    """

    # None for an access by a key.
    property: str | None
    count: int
    shapes: tuple[Shape, ...]
    # The place had given up its own list. These are from the runtime's cache for all such places
    # that use this property, which holds only those that were met of late.
    is_megamorphic: bool = False


def spot_of(frame: Frame) -> Spot | None:
    file = frame.function.file
    return Spot(file, frame.line, frame.column or 0) if file and frame.line else None


def shapes_at(known: Mapping[Spot, SeenShapes], frame: Frame) -> SeenShapes | None:
    spot = spot_of(frame)
    return known.get(spot) if spot else None


def add_shapes(known: dict[Spot, SeenShapes], more: Mapping[Spot, SeenShapes]) -> None:
    """Of two readings of one place, the fuller stays."""
    for spot, seen in more.items():
        if spot not in known or seen.count > known[spot].count:
            known[spot] = seen
