"""When each sampled object of one heap was made and freed, and so what was alive when.

Only a full collection tells garbage from what lives, and we start none. So a moment between two of
them is read backwards from the later one.
"""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.model.events import END_OF_TIME
from truestack.pipeline.hooks.allocations.stores import Stores
from truestack.pipeline.hooks.ring import Kind, Records

OBJECT = np.dtype(
    [
        ("made", "<i8"),
        ("freed", "<i8"),
        ("bytes", "<i8"),
        ("id", "<u4"),
        # Its stack and labels, and its functions and lines alone. Both are -1 until it is walked.
        ("origin", "<i4"),
        ("site", "<i4"),
        ("is_off_heap", "?"),
        ("is_folded", "?"),
    ]
)

# `a` of Kind.COLLECTED.
_YOUNG, _FULL, _AT_EXIT = range(3)
# Other threads free the contents of buffers, after the collection that found them dead.
_USUAL_SWEEP_NS, _SWEEPING_NS = 50_000_000, 250_000_000
_MOST_IN_DOUBT, _MOST_FALL = 1.15, 1.5
_READINGS_A_WINDOW, _SHORTEST_STEP_NS = 24, 10_000_000


class _Full(NamedTuple):
    # What was made before it began and has survived it, was alive when it began.
    began: int
    ended: int


class Lifetimes:
    """`objects` are in the order in which they were made, and no two have one time."""

    def __init__(self) -> None:
        self._objects = [np.zeros(0, OBJECT)]
        self._freed: list[NDArray[np.void]] = []
        self._folded: list[NDArray[np.uint32]] = []
        # The full collections that have not been read yet, and the ends of those of any kind.
        self._full: list[_Full] = []
        self._ends: list[int] = []
        # No reading is to come from before the first, and none of a free from before the second.
        self._read_until, self._heard_until = 0, 0
        self._last_read, self._last_level = _Full(0, 0), 0
        self.was_read_at_exit = False

    @property
    def has_been_read(self) -> bool:
        return bool(self._last_read.ended)

    def take(self, records: Records) -> None:
        if not len(records.slots):
            return
        for time in records.of(Kind.SAMPLING)["time"].tolist():
            self._read_until = time
        made = records.of(Kind.ALLOCATED)
        new = np.zeros(len(made), OBJECT)
        new["made"], new["id"], new["is_off_heap"] = made["time"], made["a"], made["c"] != 0
        new["bytes"] = made["wide"].clip(max=1 << 48)
        new["freed"], new["origin"], new["site"] = END_OF_TIME, -1, -1
        self._objects.append(new)
        self._freed.append(records.of(Kind.FREED))
        self._folded.append(records.of(Kind.FOLDED)["a"])
        for kind, began, ended in records.of(Kind.COLLECTED)[["a", "wide", "time"]].tolist():
            self._ends.append(ended)
            if kind != _YOUNG and 0 < began <= ended:
                self._full.append(_Full(began, ended))
            self.was_read_at_exit |= kind == _AT_EXIT
        self._heard_until = max([self._heard_until, *self._ends[-1:], *new["made"][-1:].tolist()])

    def hear_until(self, moment: int) -> None:
        """The threads that free buffers tell of it themselves, so silence is news too."""
        self._heard_until = max(self._heard_until, moment)

    def objects(self) -> NDArray[np.void]:
        """As of the last record. They may be changed in place."""
        self._objects = [objects := np.concatenate(self._objects)]
        if self._freed and len(objects):
            freed, by_id = np.concatenate(self._freed), np.argsort(objects["id"])
            rows = by_id[objects["id"][by_id].searchsorted(freed["a"]).clip(max=len(objects) - 1)]
            is_known = objects["id"][rows] == freed["a"]
            objects["freed"][rows[is_known]] = freed["time"][is_known]
            objects["is_folded"] |= np.isin(objects["id"], np.concatenate(self._folded))
        self._freed, self._folded = [], []
        return objects

    def readings(self, until: int, is_last: bool) -> Iterator[tuple[int, NDArray[np.void]]]:
        """Moments of the window that ends at `until`, each with the objects that count then."""
        objects = self.objects()
        objects = objects[objects["origin"] >= 0]
        has_buffers = bool(objects["is_off_heap"].any())
        heard = self._heard_until - _SWEEPING_NS if has_buffers and not is_last else END_OF_TIME
        due = [each for each in self._full if each.began < until and each.ended <= heard]
        self._full = self._full[len(due) :]
        since, self._read_until = self._read_until, max(until, self._read_until)
        if not due:
            return
        step = max((due[-1].began - since) // _READINGS_A_WINDOW, _SHORTEST_STEP_NS)
        aged, stores = self._have_aged(objects), Stores(objects)
        for full in due:
            survives = stores.as_of(full.began, self._survivors(objects, full))
            proved = survives & (objects["made"] < full.began)
            # What a cache replaced during a long marking was found dead, though it lived when
            # that began. A later collection may tell better.
            at_most = _read_backwards(objects, survives, aged, full.began)["bytes"].sum()
            survivors = objects[proved]
            level = int(survivors["bytes"].sum())
            if at_most > level * _MOST_IN_DOUBT and full is not due[-1]:
                continue
            # Nothing tells when, since the collection before, much was let go.
            has_fallen = self._last_level > level * _MOST_FALL
            for moment in () if has_fallen else range(since + step, full.began - step // 2, step):
                yield moment, _read_backwards(objects, stores.as_of(moment, proved), aged, moment)
                since = moment
            if full is due[-1] or full.began - since > step // 2:
                # One that began in an earlier window is told at the start of this one.
                since = max(full.began, since)
                yield since, survivors
            self._last_read, self._last_level = full, level

    def forget_before(self, until: int) -> None:
        """Lets go of what no later reading can count."""
        objects = self.objects()
        earliest = min([until, *(each.began for each in self._full)])
        was_lost = (objects["origin"] < 0) & (objects["made"] < until)
        self._objects = [objects[(objects["freed"] > earliest) & ~was_lost]]
        self._ends = self._ends[max(bisect_left(self._ends, earliest) - 1, 0) :]

    def _survivors(self, objects: NDArray[np.void], full: _Full) -> NDArray[np.bool_]:
        is_off_heap = objects["is_off_heap"]
        found_dead_by = np.where(is_off_heap, full.ended + _SWEEPING_NS, full.ended)
        survives: NDArray[np.bool_] = objects["freed"] > found_dead_by
        if self._heard_until < full.ended + _USUAL_SWEEP_NS and not self.was_read_at_exit:
            # The program was killed before the sweepers were done.
            survives &= ~is_off_heap | (objects["made"] < self._last_read.began)
        return survives & (objects["made"] < full.ended)

    def _have_aged(self, objects: NDArray[np.void]) -> NDArray[np.bool_]:
        """Whether each outlived a collection of any kind."""
        ends = np.array([*sorted(self._ends), END_OF_TIME])
        aged: NDArray[np.bool_] = objects["freed"] > ends[ends[:-1].searchsorted(objects["made"])]
        return aged


def _read_backwards(
    objects: NDArray[np.void], survives: NDArray[np.bool_], aged: NDArray[np.bool_], moment: int
) -> NDArray[np.void]:
    """The survivors of a collection that had been made by an earlier moment, and stand-ins.

    A full cache replaces its entries, so its survivors are all young. Others that had not been
    freed by then may have been alive, and count as far as their site then holds no more than the
    collection proved it to. The newest go first.
    """
    survivors, others = objects[survives], objects[aged & ~survives]
    later = survivors[survivors["made"] > moment]
    others = others[(others["made"] <= moment) & (others["freed"] > moment)][::-1]
    others = others[np.argsort(others["site"], kind="stable")]
    sites, sizes = others["site"], others["bytes"]
    room = np.bincount(later["site"], later["bytes"], minlength=sites.max(initial=0) + 1)
    before = np.cumsum(sizes) - sizes
    before -= before[sites.searchsorted(sites)]
    stand_ins = others[before + sizes // 2 < room[sites]]
    return np.concatenate([survivors[survivors["made"] <= moment], stand_ins])
