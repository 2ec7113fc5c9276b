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
        if len(fitting) != 1:
            return False
        fitting[0].seek_function()
        return self._is_settled(fitting[0])

    def vouched_for(self, sightings: Sequence[Sighting], slot: int | None) -> Sighting | None:
        """The one that the closure or the regular expression in a frame belongs to."""
        run = [each for each in sightings if slot is not None and each.is_run_by(slot)]
        if not run or any(each.identity != run[0].identity for each in run):
            return None
        sighting, interval = run[0], self._interval
        if sighting.function is None or self._is_settled(sighting):
            return sighting
        is_older = self._histories[sighting.heap].existed(
            sighting.function.key.script, interval.start
        )
        return sighting if is_older and interval.has_one_collection_since(sighting.heap) else None

    def _is_settled(self, sighting: Sighting) -> bool:
        history, function = self._histories[sighting.heap], sighting.function
        return function is not None and history.is_settled(
            function.key.script, self._interval.start
        )
