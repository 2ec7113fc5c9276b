"""Pairs the items of two runs by a key."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def unique_pairs(
    before: Iterable[T], after: Iterable[T], key: Callable[[T], Hashable]
) -> dict[T, T]:
    """The items whose key occurs exactly once on each side. A key of None matches nothing."""
    later = grouped(after, key)
    return {
        items[0]: later[value][0]
        for value, items in grouped(before, key).items()
        if value is not None and len(items) == 1 and len(later.get(value, ())) == 1
    }


def unpaired(before: Iterable[T], after: Iterable[T], pairs: dict[T, T]) -> tuple[list[T], list[T]]:
    taken = set(pairs.values())
    return [each for each in before if each not in pairs], [
        each for each in after if each not in taken
    ]
