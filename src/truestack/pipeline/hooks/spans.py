"""Stretches of one thread's time, kept only where a sample needs them."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from truestack.model.builder import ProfileBuilder
from truestack.model.frames import SHORT_WAITS
from truestack.model.metrics import Metric

# `of` is a record's number for what the thread did.
SPAN = np.dtype([("start", "<i8"), ("end", "<i8"), ("of", "<u8")])

# Blocked samples come only at the cut, so a span that is this long is kept in case it has one.
_MAY_HAVE_BLOCKED_NS = 500_000
_BLOCKED_SAMPLES_LAG_NS = 2_000_000_000
# Without perf_event, the ends of a blocked sample are known only roughly.
_SHARE_THAT_PLACES_A_WAIT = 0.75

_Meaning = TypeVar("_Meaning")


class Spans(Generic[_Meaning]):
    """They do not overlap. A number is looked up when its span is kept, as it may be used again."""

    def __init__(self, look_up: Callable[[NDArray[np.uint64]], Sequence[_Meaning]]) -> None:
        self._look_up = look_up
        self._kept = [np.zeros(0, SPAN)]
        self._meanings: list[_Meaning] = []
        # Those whose samples may be still to come.
        self._recent = np.zeros(0, SPAN)

    @property
    def numbers(self) -> NDArray[np.uint64]:
        return np.concatenate([*self._kept, self._recent])["of"]

    def add(self, new: NDArray[np.void], sample_times: NDArray[np.int64], until: int) -> None:
        """`sample_times` are in order, and are all that these spans can hold before `until`."""
        spans = np.concatenate([self._recent, new])
        starts, ends = spans["start"], spans["end"]
        is_sampled = sample_times.searchsorted(starts) < sample_times.searchsorted(ends, "right")
        is_kept = is_sampled | (ends - starts >= _MAY_HAVE_BLOCKED_NS)
        if is_kept.any():
            self._kept.append(spans[is_kept])
            self._meanings += self._look_up(spans["of"][is_kept])
        self._recent = spans[~is_kept & (ends >= until)]

    def holding(
        self, samples: NDArray[np.void], unfinished: NDArray[np.void] | None = None
    ) -> tuple[NDArray[np.intp], list[_Meaning]]:
        """The places of the samples that lie in a span, and its meaning for each."""
        extra = np.concatenate(
            [self._recent, self._recent[:0] if unfinished is None else unfinished]
        )
        spans = np.concatenate([*self._kept, extra])
        if not len(spans):
            return np.zeros(0, np.intp), []
        meanings = [*self._meanings, *self._look_up(extra["of"])]
        start = samples["time_ns"]
        length = np.where(samples["metric"] == Metric.BLOCKED, samples["value"], 0)
        order = np.argsort(spans["start"], kind="stable")
        found = order[
            (spans["start"][order].searchsorted(start + length // 2, "right") - 1).clip(0)
        ]
        its = spans[found]
        overlap = np.minimum(its["end"], start + length) - np.maximum(its["start"], start)
        places = np.flatnonzero(overlap >= _SHARE_THAT_PLACES_A_WAIT * length)
        return places, [meanings[index] for index in found[places].tolist()]

    def forget_before(self, until: int) -> None:
        kept = np.concatenate(self._kept)
        stays = np.flatnonzero(kept["end"] >= until - _BLOCKED_SAMPLES_LAG_NS)
        self._kept, self._meanings = [kept[stays]], [self._meanings[at] for at in stays.tolist()]


def at_one_time(builder: ProfileBuilder, samples: NDArray[np.void]) -> NDArray[np.bool_]:
    """Whether each is a CPU sample or one wait. A sum of short waits was in no one place."""
    sums = [index for index, frame in enumerate(builder.frames) if frame == SHORT_WAITS]
    found: NDArray[np.bool_] = ~np.isin(builder.stacks.frames[samples["stack"]], sums)
    return found
