"""What was seen at an address, and whether that proves what was there when a sample was taken.

Memory is read after the sample. A full collection in between may have freed or moved the code that
ran, and other code may have its place. Without one, what is there now was there then.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple

from truestack.model.code import Code, Slot
from truestack.runtimes.v8.heap.heaps import Heap
from truestack.runtimes.v8.heap.objects import SharedFunction
from truestack.unwind.code_map import CodeMap

_ONE_COLLECTION = 2
# What no sample has hit for this many epochs is forgotten.
_EPOCHS_KEPT = 8


class Sighting:
    """Code or bytecode that was first read in the epoch `since`, and last in `epoch`.

    A dead object looks alive until its memory is reused. Only a sample of the same epoch as the
    read shows that it was alive: `anchored` is the last such epoch. It was there all that time.
    """

    # Copied when the sighting is first of use, which is in the same batch.
    code: Code
    # The word of its frames that `is_run_by` takes.
    slot: Slot | None = None

    def __init__(self, heap: Heap, start: int, size: int) -> None:
        self.heap, self.start, self.size = heap, start, size
        self.epoch = self.since = heap.epoch
        self.anchored = -1
        # It may be a mix of two epochs, or of another heap than the samples. Nothing proves it.
        self.is_suspect = False

    @property
    def function(self) -> SharedFunction | None:
        """None until it is known, and for code that is no function's."""
        return None

    @property
    def identity(self) -> Hashable | None:
        """Equal for two sightings at one address only if nothing else was there in between."""
        return None

    @property
    def needs_a_frame(self) -> bool:
        """It does not say what it is the code of, and learns that in `is_run_by`."""
        return False

    def copy(self) -> bool:
        """Sets `code`. False if that fails."""
        raise NotImplementedError

    def seek_function(self) -> None:
        """Where no frame has shown it."""

    def may_be_returned_to(self, address: int) -> bool:
        return True

    def is_run_by(self, slot: int) -> bool:
        """Whether this word of a frame shows that the frame is this code's."""
        return False


class Interval(NamedTuple):
    """The epoch of each heap before and after the samples that are being replayed."""

    before: Mapping[Heap, int]
    after: Mapping[Heap, int]
    start: int

    def epochs(self, heap: Heap) -> tuple[int, int]:
        return self.before.get(heap, 0), self.after.get(heap, heap.epoch)

    def has_one_collection_since(self, heap: Heap) -> bool:
        """Or none, from its start until now. Code could come and go only with a second."""
        return heap.refresh() <= _last_calm(self.epochs(heap)[0]) + _ONE_COLLECTION


class Verdict(NamedTuple):
    """Either the one that was there, or all that may have been, the likelier first."""

    sightings: list[Sighting]
    is_proved: bool


class Sightings:
    def __init__(self, look: Callable[[int, Sighting | None], Sighting | None]) -> None:
        """`look` reads what is at an address now. It is told what was there once."""
        self._look = look
        self._interval = Interval({}, {}, 0)
        # Those of earlier intervals and the anchored ones; and the rest, which must not hide them.
        self._known, self._lately = _Ranges(), _Ranges()
        # Known ones that were found to be still there in this interval.
        self._confirmed: set[Sighting] = set()
        # Those that the samples of this interval may be of, as far as they have been met.
        self._heaps: set[Heap] = set()

    def enter(self, interval: Interval) -> None:
        for sighting in self._lately:
            if not sighting.is_suspect:
                self._known.add(sighting)
        self._heaps = {*interval.before, *interval.after}
        self._interval, self._lately, self._confirmed = interval, _Ranges(), set()
        for sighting in self._known:
            heap = sighting.heap
            is_gone = heap.has_ended and heap not in interval.after
            if is_gone or sighting.epoch + _EPOCHS_KEPT < interval.epochs(heap)[0]:
                self._known.remove(sighting)

    def at(self, address: int) -> Verdict:
        if (known := self._known.at(address)) is not None:
            first, last = self._interval.epochs(known.heap)
            if known in self._confirmed or known.since <= first <= last <= known.anchored:
                return Verdict([known], True)
        fresh = self._lately.at(address)
        if fresh is None and (fresh := self._look(address, known)) is not None:
            is_anchored = self._interval.epochs(fresh.heap)[0] == fresh.epoch
            fresh.is_suspect = self._may_have_changed_hands(fresh.heap)
            if known is not None and not fresh.is_suspect and self._is_the_same(known, fresh):
                self._confirmed.add(known)
                known.epoch = fresh.epoch
                known.anchored = fresh.epoch if is_anchored else known.anchored
                return Verdict([known], True)
            if not fresh.copy():
                # Dead code loses its tables piecemeal, but other code is a rival with no name.
                is_rival = known is not None and _are_two(known, fresh)
                return Verdict([] if is_rival else self._if_recent(known), False)
            fresh.is_suspect |= fresh.heap.refresh() != fresh.epoch
            if is_anchored and not fresh.is_suspect:
                fresh.anchored = fresh.epoch
                self._known.add(fresh)
                return Verdict([fresh], True)
            self._lately.add(fresh)
        if fresh is not None:
            return Verdict([*self._if_recent(known), fresh], False)
        if known is not None and self._was_only_freed(known):
            return Verdict([known], True)
        return Verdict(self._if_recent(known), False)

    def _may_have_changed_hands(self, heap: Heap) -> bool:
        """A new worker often gets the memory of one that has just ended, and starts at epoch 0."""
        self._heaps.add(heap)
        if heap in self._interval.before:
            return heap.has_ended
        for each in self._heaps:
            each.refresh()
        return any(each.has_ended for each in self._heaps)

    def _is_the_same(self, known: Sighting, fresh: Sighting) -> bool:
        is_older = known.heap is fresh.heap and known.since <= self._interval.epochs(known.heap)[0]
        is_in_place = (known.start, known.size) == (fresh.start, fresh.size)
        identity = known.identity if is_older and is_in_place else None
        return identity is not None and identity == fresh.identity

    def _was_only_freed(self, known: Sighting) -> bool:
        first = self._interval.epochs(known.heap)[0]
        was_alive = known.since <= first and _last_calm(first) <= known.anchored
        return was_alive and self._interval.has_one_collection_since(known.heap)

    def _if_recent(self, known: Sighting | None) -> list[Sighting]:
        """If its heap has ended, nothing could be read since."""
        if known is None:
            return []
        first = self._interval.epochs(known.heap)[0]
        return [known] if _last_calm(first) <= known.epoch or known.heap.has_ended else []


def _are_two(one: Sighting, other: Sighting) -> bool:
    is_in_place = (one.heap, one.start, one.size) == (other.heap, other.start, other.size)
    return not is_in_place or len({one.identity, other.identity} - {None}) > 1


def _last_calm(epoch: int) -> int:
    """While a collection is under way, stacks still hold the addresses from before it."""
    return epoch - epoch % 2


class _Ranges:
    def __init__(self) -> None:
        self._places = CodeMap()
        self._by_start: dict[int, Sighting] = {}

    def at(self, address: int) -> Sighting | None:
        place = self._places.find(address)
        return None if place is None else self._by_start[place.start]

    def add(self, sighting: Sighting) -> None:
        for displaced in self._places.load(sighting.start, sighting.size, None):
            del self._by_start[displaced.start]
        self._by_start[sighting.start] = sighting

    def remove(self, sighting: Sighting) -> None:
        self._places.clear(sighting.start, sighting.start + 1)
        del self._by_start[sighting.start]

    def __iter__(self) -> Iterator[Sighting]:
        return iter(list(self._by_start.values()))
