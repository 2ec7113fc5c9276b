"""Makes allocated and retained samples of one isolate's records."""

import numpy as np
from numpy.typing import NDArray

from truestack.model.frames import marker
from truestack.model.metrics import Metric
from truestack.pipeline.hooks import ring
from truestack.pipeline.hooks.allocations import allocation_reasons, leaves
from truestack.pipeline.hooks.allocations.lifetimes import Lifetimes
from truestack.pipeline.hooks.allocations.origins import Origins
from truestack.pipeline.hooks.allocations.stack_images import StackImage
from truestack.pipeline.hooks.isolate import Isolate, Reading, Window
from truestack.unwind.walk import SampleQueue

_NOTHING = marker("(nothing retained)")


class Allocations:
    """Its samples are walked like any other, so other readers add their labels and async callers.

    It must amend a window after those. A walked sample is known again by its time.
    """

    def __init__(self, isolate: Isolate) -> None:
        self._isolate = isolate
        self._image = StackImage(isolate.process.host.target.pid, isolate.tid)
        self._lifetimes, self._origins = Lifetimes(), Origins()
        self._unrecorded, self._misses_buffers = 0, False
        self._ended: int | None = None
        # 0 until sampling has started.
        self._v8_version = 0

    def queue(self, records: ring.Records) -> NDArray[np.void]:
        """Gives the stacks among these records to the walk, and returns their raw samples."""
        rows, data = self._image.samples(records)
        self._isolate.process.timeline.add_samples(SampleQueue(rows, data))
        return rows

    def take(self, reading: Reading) -> None:
        self._lifetimes.take(reading.records)
        for version in reading.records.of(ring.Kind.SAMPLING)["a"].tolist():
            self._v8_version = version
        self._unrecorded += sum(reading.records.of(ring.Kind.UNRECORDED)["wide"].tolist())
        self._misses_buffers |= bool(len(reading.records.of(ring.Kind.BUFFERS_UNSEEN)))
        self._lifetimes.hear_until(reading.ended or reading.until)
        self._ended = reading.ended

    def amend(self, window: Window) -> None:
        if not self._v8_version:
            return
        builder, lifetimes = window.builder, self._lifetimes
        is_last = self._ended is not None and self._ended <= window.until
        self._fill_allocated(window)
        for time, objects in lifetimes.readings(window.until, is_last):
            self._add_reading(window, time, objects)
        if self._misses_buffers:
            builder.warn(allocation_reasons.BUFFERS_UNSEEN)
        if self._unrecorded:
            builder.warn(allocation_reasons.UNRECORDED)
            self._unrecorded = 0
        if not is_last:
            lifetimes.forget_before(window.until)
            self._origins.end_window(lifetimes.objects())
        elif not lifetimes.has_been_read:
            builder.note(allocation_reasons.NEVER_READ)
        elif not lifetimes.was_read_at_exit:
            builder.note(allocation_reasons.NOT_READ_AT_END)

    def _fill_allocated(self, window: Window) -> None:
        builder, objects = window.builder, self._lifetimes.objects()
        rows = window.rows(*self._isolate)
        rows = rows[window.samples["metric"][rows] == Metric.ALLOCATED]
        if not len(rows) or not len(objects):
            return
        places = objects["made"].searchsorted(window.samples["time_ns"][rows])
        is_known = objects["made"].take(places, mode="clip") == window.samples["time_ns"][rows]
        rows, places = rows[is_known], places[is_known].clip(max=len(objects) - 1)
        samples, its = window.samples[rows], objects[places]
        samples["value"] = its["bytes"]
        leaves.cut_allocator(builder, samples, self._v8_version)
        leaves.mark_folded(builder, samples, its["is_folded"])
        leaves.mark_off_heap(builder, samples, its["is_off_heap"])
        window.samples[rows] = samples
        objects["origin"][places], objects["site"][places] = self._origins.add(builder, samples)

    def _add_reading(self, window: Window, time: int, objects: NDArray[np.void]) -> None:
        builder, thread = window.builder, window.thread(*self._isolate)
        if len(objects):
            rows = self._origins.rows(builder, objects)
            rows["time_ns"], rows["thread"] = time, thread
            builder.add_samples(rows)
        else:
            stack = builder.stack([_NOTHING])
            builder.add_sample(time, 0, thread, stack, count=0, metric=Metric.RETAINED)
