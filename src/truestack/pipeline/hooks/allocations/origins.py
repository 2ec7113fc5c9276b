"""The stacks and labels of sampled objects, which must outlive the window that walked them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.model.builder import ProfileBuilder
from truestack.model.frames import Frame, Function
from truestack.model.metrics import Labels, Metric
from truestack.model.profile import SAMPLE


class _Origin(NamedTuple):
    # Root first.
    frames: tuple[Frame, ...]
    end: int
    labels: Labels
    site: int


class Origins:
    """Those of one heap, by number. Stacks that differ only in tiers have one site."""

    def __init__(self) -> None:
        self._origins: list[_Origin] = []
        # Of the open window's builder: each origin's node and labels.
        self._placed: dict[int, tuple[int, int]] = {}
        self._sites: dict[tuple[tuple[Function, int | None], ...], int] = {}

    def add(
        self, builder: ProfileBuilder, samples: NDArray[np.void]
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The origin and the site of each of these rows of the builder's."""
        keys = np.stack([samples[name] for name in ("stack", "end", "labels")], axis=1)
        distinct, which = np.unique(keys, axis=0, return_inverse=True)
        parents, items = builder.stacks.parents.tolist(), builder.stacks.frames.tolist()
        first, label_sets = len(self._origins), builder.label_sets
        for node, end, labels in distinct.tolist():
            self._placed[len(self._origins)] = node, labels
            frames = []
            while node >= 0:
                frames.append(builder.frames[items[node]])
                node = parents[node]
            self._append(tuple(reversed(frames)), end, label_sets[labels])
        sites = np.array([each.site for each in self._origins[first:]], np.intp)
        return first + which.ravel(), sites[which.ravel()]

    def rows(self, builder: ProfileBuilder, objects: NDArray[np.void]) -> NDArray[np.void]:
        """Retained samples, one for each origin of these objects, without time or thread."""
        origins, which, counts = np.unique(
            objects["origin"], return_inverse=True, return_counts=True
        )
        rows = np.zeros(len(origins), SAMPLE)
        rows["value"], rows["count"] = np.bincount(which, objects["bytes"]), counts
        places = [self._place(builder, origin) for origin in origins.tolist()]
        rows["stack"], rows["labels"], rows["end"] = np.array(places).T
        rows["metric"] = Metric.RETAINED
        return rows

    def end_window(self, objects: NDArray[np.void]) -> None:
        """Keeps only the origins of these objects, which get their new numbers."""
        rows = np.flatnonzero(objects["origin"] >= 0)
        used, which = np.unique(objects["origin"][rows], return_inverse=True)
        old, self._origins, self._placed, self._sites = self._origins, [], {}, {}
        numbers: dict[_Origin, int] = {}
        for origin in (old[index] for index in used.tolist()):
            if numbers.setdefault(origin, len(numbers)) == len(self._origins):
                self._append(origin.frames, origin.end, origin.labels)
        renumbered = np.array([numbers[old[index]] for index in used.tolist()], np.intp)[which]
        objects["origin"][rows] = renumbered
        objects["site"][rows] = np.array([each.site for each in self._origins])[renumbered]

    def _append(self, frames: tuple[Frame, ...], end: int, labels: Labels) -> None:
        lines = tuple((each.function, each.line) for each in frames if not each.function.internal)
        site = self._sites.setdefault(lines, len(self._sites))
        self._origins.append(_Origin(frames, end, labels, site))

    def _place(self, builder: ProfileBuilder, number: int) -> tuple[int, int, int]:
        origin = self._origins[number]
        if number not in self._placed:
            self._placed[number] = builder.stack(origin.frames), builder.labels(dict(origin.labels))
        return *self._placed[number], origin.end
