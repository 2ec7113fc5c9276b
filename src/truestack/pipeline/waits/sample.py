"""The copy of a wait, as a sample for the walk."""

from truestack.capture.now.calls import Wait
from truestack.capture.now.thread_copy import ThreadCopy
from truestack.model.events import WaitCopy
from truestack.model.profile import MAX_EVENTS
from truestack.pipeline.copied_samples import samples_of
from truestack.pipeline.lost_frame_pointer import FramePointers
from truestack.pipeline.lost_link import Place
from truestack.unwind.walk import SampleQueue

# Tells it from the samples of CPU time, once it is walked.
WAIT_EVENT = MAX_EVENTS - 1

_ROOM_FOR_REGISTERS = 16


class WaitSample:
    def __init__(self, copy: WaitCopy) -> None:
        registers = Wait(None, copy.arguments, copy.sp, copy.pc).registers
        self._task = copy.pid, copy.tid
        self._copy = ThreadCopy(copy.time, registers, copy.stack, False, described=copy.described)
        self._rows, data = samples_of([(*self._task, self._copy)])
        self._rows["event"] = WAIT_EVENT
        self._data = bytearray(data) + bytes(_ROOM_FOR_REGISTERS)
        self.queue = SampleQueue(self._rows, memoryview(self._data))

    def complete(self, pointers: FramePointers, place: Place) -> None:
        completed = pointers.complete(place, self._copy)
        if completed is not None and completed.registers != self._copy.registers:
            self._rows[:], data = samples_of([(*self._task, completed)])
            self._data[: len(data)] = data
            self._rows["event"] = WAIT_EVENT
