"""V8's .cpuprofile. It holds one thread, so threads follow one another, without their pauses."""

import json
from collections import defaultdict
from typing import BinaryIO
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.merge import has_mixed_rates
from truestack.errors import OutputError
from truestack.model.frames import ANONYMOUS, Function, Kind, marker
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import NO_PARENT, Profile
from truestack.model.stack_tree import StackTree
from truestack.views.exports.tracks import interval_ns

# The format lists samples one by one, and its viewers cannot read a string above 512 MB.
MAX_SAMPLES = 40_000_000
# Into about so many, at most twice that, the values of waits and of memory are divided.
_TICKS = 100_000
_LONGEST_US = 2**52

_ROOT = marker("(root)").function
# Ids start at 1, which is the root's, whose node in the tree is NO_PARENT.
_ID_OF_NODE_0 = 2
_WITHOUT_SCRIPT = {Kind.NATIVE, Kind.KERNEL, Kind.BUILTIN, Kind.MARKER}


def write(profile: Profile, out: BinaryIO) -> None:
    samples = profile.samples[np.argsort(profile.samples["thread"], kind="stable")]
    if profile.metric is not Metric.CPU:
        samples = _as_ticks(samples, profile.metric.unit)
    elif has_mixed_rates(profile):
        samples = _evened_out(samples, _shortest(samples))
    counts = samples["count"].astype(np.int64)
    if counts.sum() > MAX_SAMPLES:
        raise OutputError(
            f"a .cpuprofile cannot hold {counts.sum():,} samples (the limit is {MAX_SAMPLES:,});"
            " use -f pprof, or a filter"
        )
    tree = StackTree()
    nodes = tree.graft(profile.stack_parent, profile.stack_frame, profile.frame_function)
    leaves = nodes[samples["stack"]]
    weights = samples["weight_ns"] if samples["weight_ns"].any() else counts * interval_ns(samples)
    # Viewers take a sample to last until the next. Rounding times, not deltas, avoids drift.
    ends_ns = np.cumsum(np.repeat(weights / np.maximum(counts, 1), counts))
    times_us = np.rint(np.concatenate([[0], ends_ns]) / 1000).astype(np.int64)
    document = {
        **_what_is_measured(profile),
        "nodes": _nodes(profile, tree, _ticks(profile, samples, leaves)),
        "startTime": 0,
        "endTime": int(times_us[-1]),
        "samples": (np.repeat(leaves, counts) + _ID_OF_NODE_0).tolist(),
        "timeDeltas": np.diff(times_us[:-1], prepend=0).tolist(),
    }
    out.write(json.dumps(document, separators=(",", ":")).encode() + b"\n")


def _what_is_measured(profile: Profile) -> dict[str, object]:
    """For an import, where the microseconds are not those of CPU time."""
    event = profile.event_names[profile.samples["event"][0] if len(profile.samples) else 0]
    is_timed = bool(profile.samples["value"].any()) or not len(profile.samples)
    is_usual = event == "cpu-clock" and is_timed
    return {} if is_usual else {"truestack": {"event": event, "timed": is_timed}}


def _as_ticks(samples: NDArray[np.void], unit: Unit) -> NDArray[np.void]:
    """Ticks of one length, in whole microseconds, which is also what bytes have to pass for."""
    per_us = 1 if unit is Unit.BYTES else 1000
    values = samples["value"]
    step_us = max(int(np.gcd.reduce(values)) // per_us, int(values.sum()) // per_us // _TICKS, 1)
    if int(values.sum()) // per_us > _LONGEST_US:
        raise OutputError("these amounts are too large for a .cpuprofile; use -f pprof")
    ticks = _evened_out(samples, step_us * per_us)
    ticks["weight_ns"] = ticks["count"].astype(np.int64) * step_us * 1000
    return ticks


def _evened_out(samples: NDArray[np.void], step: float) -> NDArray[np.void]:
    """Counts heavy samples several times, as some viewers take every hit to be as long."""
    even = samples.copy()
    even["count"] = np.diff(np.rint(np.cumsum(samples["value"]) / step), prepend=0)
    return even


def _shortest(samples: NDArray[np.void]) -> float:
    threads = samples["thread"]
    weights, counts = (np.bincount(threads, samples[each]) for each in ("weight_ns", "count"))
    return float(min(weights[weights > 0] / counts[weights > 0], default=1))


def _ticks(
    profile: Profile, samples: NDArray[np.void], leaves: NDArray[np.int32]
) -> dict[int, dict[int | None, int]]:
    """For each node with samples of its own, their number on each line."""
    ticks: dict[int, dict[int | None, int]] = defaultdict(lambda: defaultdict(int))
    frames = profile.stack_frame[samples["stack"]].tolist()
    for node, frame, count in zip(leaves.tolist(), frames, samples["count"].tolist(), strict=True):
        ticks[node][profile.frames[frame].line] += count
    return ticks


def _nodes(
    profile: Profile, tree: StackTree, ticks: dict[int, dict[int | None, int]]
) -> list[dict[str, object]]:
    children: dict[int, list[int]] = defaultdict(list)
    for node, parent in enumerate(tree.parents.tolist()):
        children[parent].append(node + _ID_OF_NODE_0)
    scripts: dict[str | None, int] = {None: 0}
    call_frames = [_call_frame(function, scripts) for function in profile.functions]
    in_order = [_call_frame(_ROOT, scripts), *(call_frames[each] for each in tree.frames.tolist())]
    nodes = []
    for node, call_frame in enumerate(in_order, NO_PARENT):
        hits = ticks.get(node, {})
        entry = {
            "id": node + _ID_OF_NODE_0,
            "callFrame": call_frame,
            "hitCount": sum(hits.values()),
            "children": children[node],
        }
        if lines := [{"line": line, "ticks": count} for line, count in hits.items() if line]:
            entry["positionTicks"] = lines
        nodes.append(entry)
    return nodes


def _call_frame(function: Function, scripts: dict[str | None, int]) -> dict[str, object]:
    file = None if function.kind in _WITHOUT_SCRIPT else function.file
    return {
        "functionName": "" if function.label == ANONYMOUS else function.label,
        "scriptId": str(scripts.setdefault(file, len(scripts))),
        "url": _url(file or ""),
        # Counted from 0 here, with -1 for unknown.
        "lineNumber": (function.line or 0) - 1,
        "columnNumber": (function.column or 0) - 1,
    }


def _url(file: str) -> str:
    return f"file://{quote(file, safe='/@+', errors='replace')}" if file.startswith("/") else file
