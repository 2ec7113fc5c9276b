"""What every view may assume of a profile, and so what a file must show before it is used."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truestack.errors import FormatError
from truestack.model.memory import Collection, Gauge
from truestack.model.metrics import NO_LABELS, Metric
from truestack.model.profile import MAX_EVENTS, End, Profile
from truestack.model.tables import TABLES

# 73 years: a few such times still add up within 64 bits.
_LONGEST_NS = 2**61
_MOST_BYTES = 2**48
_RUN_RANGES: dict[str, tuple[float, float]] = {
    "rate_hz": (1e-9, 1e12),
    "started": (0, 2**33),
    "wall_ns": (0, _LONGEST_NS),
    "cpu_ns": (0, _LONGEST_NS),
    "exit_status": (-(2**31), 2**32),
    "lost": (0, 2**64),
    "throttled": (0, 2**64),
}


def check_references(profile: Profile) -> None:
    samples, nodes = profile.all_samples, len(profile.stack_parent)
    processes = [each.process for each in profile.threads]
    processes += [each.process for each in profile.deopts]
    processes += [each.process for each in profile.compilations]
    references: list[tuple[str, NDArray[Any], int | NDArray[Any]]] = [
        ("parent", profile.stack_parent + 1, np.arange(nodes) + 1),
        ("frame", profile.stack_frame, len(profile.frames)),
        ("stack", samples["stack"], nodes),
        ("thread", samples["thread"], len(profile.threads)),
        ("event", samples["event"], len(profile.run.events)),
        ("end of a walk", samples["end"], len(End)),
        ("metric", samples["metric"], len(Metric)),
        ("set of labels", samples["labels"], len(profile.label_sets)),
        ("set of labels", profile.requests["labels"], len(profile.label_sets)),
        ("gauge", profile.memory["gauge"], len(Gauge)),
        ("kind of collection", profile.collections["kind"], len(Collection)),
        *(("thread", getattr(profile, name)["thread"], len(profile.threads)) for name in TABLES),
        ("process", np.array(processes, np.int64), len(profile.processes)),
    ]
    for what, column, limit in references:
        # One pass over the rows of samples, in place of two.
        indexes = np.ascontiguousarray(column)
        if np.any((indexes < 0) | (indexes >= limit)):
            raise FormatError(f"it refers to a missing {what}")


def check_values(profile: Profile) -> None:
    run, samples = profile.run, profile.all_samples
    for field, (lowest, highest) in _RUN_RANGES.items():
        if (value := getattr(run, field)) is not None and not lowest <= value <= highest:
            raise FormatError(f"its run has an impossible `{field}`")
    if not all(0 <= each <= _LONGEST_NS for pause in (run.pauses or {}).items() for each in pause):
        raise FormatError("its run has impossible `pauses`")
    if not 0 < len(run.events) <= MAX_EVENTS:
        raise FormatError(f"it has {len(run.events):,} kinds of event")
    times, weights = samples["time_ns"], samples["value"]
    moments = [int(times.min(initial=0)), int(times.max(initial=0))]
    moments += [each.time_ns for each in profile.deopts]
    moments += [each.time_ns for each in profile.compilations]
    if max(map(abs, moments)) > _LONGEST_NS or weights.sum(dtype=np.float64) > _LONGEST_NS:
        raise FormatError("its times span decades")
    uncounted = samples.compress(samples["count"] == 0)
    is_empty_reading = (uncounted["metric"] == Metric.RETAINED) & (uncounted["value"] == 0)
    if weights.min(initial=0) < 0 or not is_empty_reading.all():
        raise FormatError("some of its samples count for less than one")
    if np.any(times[1:] < times[:-1]):
        raise FormatError("its samples are not in order of time")
    if samples["event"][samples["metric"] != Metric.CPU].any():
        raise FormatError("a sample has both an event and a metric other than CPU time")
    _check_tables(profile)
    label_sets = profile.label_sets
    if list(label_sets[:1]) != [NO_LABELS] or len(set(label_sets)) < len(label_sets):
        raise FormatError("its sets of labels repeat, or do not start with the empty one")


def _check_tables(profile: Profile) -> None:
    quota = profile.run.quota
    if quota and not (0 < quota.cpus < 2**32 and 0 <= quota.throttled_ns <= _LONGEST_NS):
        raise FormatError("its run has an impossible `quota`")
    for table, row in TABLES.items():
        rows = getattr(profile, table)
        times = rows["time_ns"]
        amounts = [rows[name] for name in (row.names or ())[1:] if name.endswith("_ns")]
        if np.any((times < -_LONGEST_NS) | (times > _LONGEST_NS)) or any(
            each.min(initial=0) < 0 or each.sum(dtype=np.float64) > _LONGEST_NS for each in amounts
        ):
            raise FormatError(f"its {table} have impossible times")
        if np.any(times[1:] < times[:-1]):
            raise FormatError(f"its {table} are not in order of time")
        if "count" in (row.names or ()) and not rows["count"].all():
            raise FormatError(f"some of its {table} count for less than one")
    if np.any((profile.memory["bytes"] < 0) | (profile.memory["bytes"] > _MOST_BYTES)):
        raise FormatError("its memory has impossible sizes")


def check_joint_length(profiles: Sequence[Profile]) -> None:
    """Joined profiles may follow one another, and their weights add up."""
    total = sum(
        max(
            profile.run.wall_ns or 0,
            profile.run.cpu_ns or 0,
            int(profile.all_samples["value"].sum()),
            *profile.all_samples["time_ns"][-1:].tolist(),
            *(deopt.time_ns for deopt in profile.deopts),
        )
        for profile in profiles
    )
    if total > _LONGEST_NS:
        raise FormatError("cannot join these profiles: their times span decades")
