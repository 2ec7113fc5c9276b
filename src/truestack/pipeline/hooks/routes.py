"""Labels the CPU and blocked samples of an isolate's thread, and lists its requests."""

import numpy as np
from numpy.typing import NDArray

from truestack.model.events import END_OF_TIME
from truestack.pipeline.hooks.contexts import Contexts
from truestack.pipeline.hooks.isolate import Isolate, Reading, Window
from truestack.pipeline.hooks.request_log import RequestLog
from truestack.pipeline.hooks.ring import Kind, Records
from truestack.pipeline.hooks.spans import SPAN, Spans, at_one_time


class Routes:
    """A sample has the context that its thread was in at its time. Both are by one clock."""

    def __init__(self, isolate: Isolate, contexts: Contexts) -> None:
        self._isolate, self._contexts = isolate, contexts
        self._requests = RequestLog(contexts)
        self._spans = Spans(contexts.find_all)
        # The last one entered, whose end may yet change.
        self._unfinished = np.zeros(0, SPAN)
        self._early_times = np.zeros(0, np.int64)
        # When records were first lost since it was entered, if they were.
        self._gaps: list[int] = []

    def take(self, reading: Reading) -> None:
        records, samples = reading.records, reading.samples
        self._requests.add(self._contexts.take(records), reading.until)
        if reading.ended is not None:
            # A request that is never answered may be the very one that is sought.
            self._requests.add(self._contexts.end_open_requests(reading.ended), END_OF_TIME)
        times = np.concatenate(
            [self._early_times, samples["time"][samples["tid"] == self._isolate.tid]]
        )
        times.sort()
        self._spans.add(self._finished_spans(records), times, reading.until)
        # Whatever becomes of the unfinished span, one sample in it is enough to keep it.
        early = int(times.searchsorted(reading.until))
        inside = times[:early][times[:early] >= self._unfinished["start"].min(initial=END_OF_TIME)]
        self._early_times = np.concatenate([inside[:1], times[early:]])

    def amend(self, window: Window) -> None:
        builder, samples = window.builder, window.samples
        rows = window.rows(*self._isolate)
        rows = rows[at_one_time(builder, samples[rows])]
        places, contexts = self._spans.holding(samples[rows], self._unfinished)
        self._contexts.label(builder, samples, rows[places], contexts)
        self._spans.forget_before(window.until)
        if not self._requests.is_empty:
            self._requests.fill(builder, window.thread(*self._isolate))

    def _finished_spans(self, records: Records) -> NDArray[np.void]:
        """Each record tells when the context before it was left."""
        entered = records.of(Kind.ENTERED)
        new = np.zeros(len(entered), SPAN)
        new["start"], new["of"] = entered["time"], entered["a"]
        spans = np.concatenate([self._unfinished, new])
        if not len(spans):
            return spans
        spans["end"][:-1] = entered["wide"][len(entered) + 1 - len(spans) :]
        left = records.context_left
        spans["end"][-1] = left if left and left >= spans["start"][-1] else END_OF_TIME
        # Nothing is known of a gap, or of what follows it before the next record.
        self._gaps += [*records.of(Kind.GAP)["time"].tolist(), *filter(None, [records.open_gap])]
        for gap in self._gaps:
            if (index := int(spans["start"].searchsorted(gap, "right")) - 1) >= 0:
                spans["end"][index] = min(spans["end"][index], gap)
        self._gaps = sorted(gap for gap in self._gaps if gap >= spans["start"][-1])[:1]
        self._unfinished = spans[-1:].copy()
        return spans[:-1]
