"""Walks and sums stacks for the exporters."""

from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from truestack.model.profile import NO_PARENT

T = TypeVar("T")


class Paths(Generic[T]):
    """Spells out the stacks of a prefix tree, with `values[label]` in place of each label."""

    def __init__(
        self, parents: NDArray[np.int32], labels: NDArray[np.int32], values: Sequence[T]
    ) -> None:
        self._parents: list[int] = parents.tolist()
        self._values: list[T] = [values[label] for label in labels.tolist()]

    def leaf_first(self, node: int) -> list[T]:
        parents, values, path = self._parents, self._values, []
        while node != NO_PARENT:
            path.append(values[node])
            node = parents[node]
        return path

    def root_first(self, node: int) -> list[T]:
        return self.leaf_first(node)[::-1]


def totals_by(samples: NDArray[np.void], *columns: str) -> Iterator[tuple[int, ...]]:
    """For each distinct key of `columns`, in order: that key, the count and the value."""
    if not len(samples):
        return iter(())
    samples = samples[np.lexsort([samples[column] for column in reversed(columns)])]
    changes = np.any([samples[column][1:] != samples[column][:-1] for column in columns], axis=0)
    starts = np.flatnonzero(np.concatenate([[True], changes]))
    sums = [np.add.reduceat(samples[each], starts, dtype=np.int64) for each in ("count", "value")]
    keys = [samples[column][starts] for column in columns]
    return zip(*(column.tolist() for column in (*keys, *sums)), strict=True)
