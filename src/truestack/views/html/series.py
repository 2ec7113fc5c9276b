"""Samples that add up with one another: those of one metric, and of one event of CPU time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.allocation_sites import reading_times
from truestack.analysis.amounts import is_cpu_time, is_timed, sample_amounts, unit_of
from truestack.analysis.selection import event_counts, with_samples
from truestack.model.metrics import Metric
from truestack.model.profile import SAMPLE, Profile
from truestack.views.finding_wording import whole_name

# Beyond this, only every so many readings are kept.
_MOST_RETAINED_ROWS = 200_000


def split_into_series(profile: Profile) -> list[Profile]:
    """Those that have samples, in the order of metrics and then of events."""
    return [each for metric in profile.metrics for each in _by_event(_showing(profile, metric))]


def _showing(profile: Profile, metric: Metric) -> Profile:
    """With the earlier readings of heaps too, of which the page takes the last in its range."""
    shown = profile.showing(metric)
    if metric is not Metric.RETAINED:
        return shown
    rows = shown.all_samples
    rows = rows[rows["metric"] == metric]
    stride, kept = -(-len(rows) // _MOST_RETAINED_ROWS), np.zeros(len(rows), np.bool_)
    for thread, times in reading_times(profile).items():
        kept |= (rows["thread"] == thread) & np.isin(rows["time_ns"], times[::-stride])
    return with_samples(shown, rows[kept & (rows["count"] > 0)])


def replacement_times(samples: NDArray[np.void], profile: Profile) -> NDArray[np.int64]:
    """For a row of a reading, the microsecond of the next one that the page has, and else 0."""
    found, is_level = np.zeros(len(samples), np.int64), samples["metric"] == Metric.RETAINED
    others = profile.all_samples
    empty = others[(others["metric"] == Metric.RETAINED) & (others["count"] == 0)]
    for thread in np.unique(samples["thread"][is_level]).tolist():
        own = is_level & (samples["thread"] == thread)
        times = np.union1d(samples["time_ns"][own], empty["time_ns"][empty["thread"] == thread])
        later = np.searchsorted(times, samples["time_ns"][own], "right")
        found[own] = np.append(times // 1000, 0)[later]
    return found


def _by_event(shown: Profile) -> list[Profile]:
    events, samples = event_counts(shown), shown.samples
    if len(events) == 1:
        return [shown]
    return [with_samples(shown, samples[samples["event"] == event]) for event in events]


def joined(
    series: Sequence[Profile], columns_of: Callable[[Profile], Mapping[str, NDArray[Any]]]
) -> tuple[NDArray[np.void], dict[str, NDArray[Any]]]:
    """All samples in order of time, and columns in that order: each one's `series`, its `weight`
    in that one's unit, and those that `columns_of` gives for its series.
    """
    parts = list(map(columns_of, series))
    columns = {
        "series": np.repeat(np.arange(len(series)), [len(each.samples) for each in series]),
        "weight": np.concatenate([[], *(sample_amounts(each)[:, 1] for each in series)]),
        **{name: np.concatenate([each[name] for each in parts]) for name in next(iter(parts), ())},
    }
    if len(series) == 1:
        return series[0].samples, columns
    samples = np.concatenate([np.zeros(0, SAMPLE), *(each.samples for each in series)])
    order = np.argsort(samples["time_ns"], kind="stable")
    return samples[order], {name: values[order] for name, values in columns.items()}


def describe_series(series: Profile) -> dict[str, Any]:
    return {
        "metric": series.metric.label,
        "name": series.event_names[series.samples["event"][0]],
        "unit": unit_of(series),
        "whole": whole_name(series),
        "isCpuTime": is_cpu_time(series),
        "isWaiting": series.metric is not Metric.CPU and is_timed(series),
        "isLevel": series.metric is Metric.RETAINED,
        "holdsThread": series.metric in (Metric.CPU, Metric.BLOCKED),
    }
