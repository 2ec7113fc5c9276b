"""Rows that last: waits, stretches, stalls and requests, and their parts within a range of time."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from truestack.model.metrics import Metric
from truestack.model.wall_time import STATES

WAITS = (Metric.BLOCKED, Metric.AWAITED)


def sample_spans(samples: NDArray[np.void]) -> NDArray[np.int64]:
    """A single wait lasts as long as its value. Any other row, even a sum of waits, is a moment."""
    is_wait = (samples["metric"] == Metric.BLOCKED) | (samples["metric"] == Metric.AWAITED)
    return np.where(is_wait & (samples["count"] == 1), samples["value"], 0)


def overlapping(
    times: NDArray[np.int64], spans: NDArray[np.int64], start: float, end: float
) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = (times < end) & ((times >= start) | (times + spans > start))
    return found & (start < end)


def clip_samples(samples: NDArray[np.void], start: float, end: float) -> None:
    """Shortens, in place, the waits of rows that all overlap the range. They stay in order."""
    spans = sample_spans(samples)
    lasting = np.flatnonzero(spans)
    samples["time_ns"][lasting], samples["value"][lasting] = _clipped(
        samples["time_ns"][lasting], spans[lasting], start, end
    )


def stretches_within(stretches: NDArray[np.void], start: float, end: float) -> NDArray[np.void]:
    rows = stretches[overlapping(stretches["time_ns"], stretches["span_ns"], start, end)]
    times, spans = _clipped(rows["time_ns"], rows["span_ns"], start, end)
    cut = np.flatnonzero(spans < rows["span_ns"])
    kept = spans[cut] / rows["span_ns"][cut]
    for state in STATES:
        rows[f"{state}_ns"][cut] = np.rint(rows[f"{state}_ns"][cut] * kept)
    rows["time_ns"], rows["span_ns"] = times, spans
    return rows


def samples_in_stalls(
    rows: NDArray[np.void], turns: NDArray[np.void]
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.int64]]]:
    """For each stall, its thread's rows that overlap it, and the part of each one's value in it."""
    times, spans = rows["time_ns"], sample_spans(rows)
    bounds = turns[["time_ns", "span_ns"]].tolist()
    for (start, span), near in zip(bounds, rows_in_stalls(rows, spans, turns), strict=True):
        ends = np.minimum(times[near] + spans[near], start + span)
        inside = ends - np.maximum(times[near], start)
        yield near, np.where(spans[near] > 0, inside, rows["value"][near])


def rows_in_stalls(
    rows: NDArray[np.void], spans: NDArray[np.int64], turns: NDArray[np.void]
) -> Iterator[NDArray[np.intp]]:
    """For each stall, its thread's rows that overlap it, of any table that is in order of time."""
    times, tracks = rows["time_ns"], {}
    for thread in np.unique(turns["thread"]).tolist():
        own = np.flatnonzero(rows["thread"] == thread)
        tracks[thread] = own, times[own], np.maximum.accumulate(times[own] + spans[own])
    for start, span, thread in turns[["time_ns", "span_ns", "thread"]].tolist():
        (own, starts, reached), end = tracks[thread], start + span
        near = own[np.searchsorted(reached, start) : np.searchsorted(starts, end)]
        yield near[overlapping(times[near], spans[near], start, end)]


def _clipped(
    times: NDArray[np.int64], spans: NDArray[np.int64], start: float, end: float
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    limits = np.iinfo(np.int64)
    first, last = (int(min(max(bound, limits.min), limits.max)) for bound in (start, end))
    starts = np.maximum(times, first)
    return starts, np.minimum(times + spans, last) - starts
