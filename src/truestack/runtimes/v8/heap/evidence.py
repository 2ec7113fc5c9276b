"""When a frame itself settles what a full collection has left in doubt.

The danger is a program that keeps making code of one shape. Each new piece takes a dead one's
place, with its calls at the same offsets, and its closure where the dead one's was.
"""

from collections import defaultdict
from collections.abc import Sequence

from truestack.runtimes.v8.heap.heaps import Heap
from truestack.runtimes.v8.heap.script_list import ScriptHistory
from truestack.runtimes.v8.heap.sightings import Interval, Sighting


class Evidence:
    def __init__(self) -> None:
        self._interval = Interval({}, {}, 0)
        self._histories: defaultdict[Heap, ScriptHistory] = defaultdict(ScriptHistory)

    def enter(self, interval: Interval) -> None:
        self._interval = interval
        for heap in [each for each in self._histories if each.has_ended]:
            if heap not in interval.after:
                del self._histories[heap]

    def saw_scripts(self, heap: Heap, time: int, newest: int | None) -> None:
        self._histories[heap].add(time, newest)

    def fit_proves(self, fitting: Sequence[Sighting]) -> bool:
        """Given all that have a call just before the return address, or the very bytecode.

        New code of a settled script may take a dead one's place too, but has another shape.
        """
        if len(fitting) != 1 or not self._has_no_unseen_rival(fitting[0]):
            return False
        fitting[0].seek_function()
        return self._is_settled(fitting[0])

    def vouched_for(self, sightings: Sequence[Sighting], slot: int | None) -> Sighting | None:
        """The one that the closure or the regular expression in a frame belongs to."""
        run = [each for each in sightings if slot is not None and each.is_run_by(slot)]
        if len({(each.heap, each.identity) for each in run}) != 1:
            return None
        sighting, interval = run[0], self._interval
        if not self._has_no_unseen_rival(sighting):
            return None
        if sighting.function is None:  # nothing tells its age but when it was first seen
            return sighting if sighting.since <= interval.epochs(sighting.heap)[0] else None
        if self._is_settled(sighting):
            return sighting
        is_older = self._histories[sighting.heap].existed(
            sighting.function.key.script, interval.start
        )
        return sighting if is_older and interval.has_one_collection_since(sighting.heap) else None

    def _has_no_unseen_rival(self, sighting: Sighting) -> bool:
        """Where it has gone, a new script's code may have come and gone too."""
        heap, interval = sighting.heap, self._interval
        return not sighting.is_suspect and (
            sighting.epoch >= interval.epochs(heap)[1]
            or not self._histories[heap].has_grown_since(interval.start)
            or interval.has_one_collection_since(heap)
        )

    def _is_settled(self, sighting: Sighting) -> bool:
        history, function = self._histories[sighting.heap], sighting.function
        return function is not None and history.is_settled(
            function.key.script, self._interval.start
        )
