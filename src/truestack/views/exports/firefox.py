"""The Firefox Profiler's processed format: a track for each thread, with its markers."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import BinaryIO

from truestack.analysis.amounts import is_timed
from truestack.analysis.merge import has_mixed_rates
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import Process, Profile, Thread
from truestack.views.exports.firefox_markers import (
    deopts_by_process,
    marker_table,
    schemas,
    spans_by_thread,
)
from truestack.views.exports.firefox_memory import counters
from truestack.views.exports.firefox_tables import SharedTables
from truestack.views.exports.firefox_waits import piece_ns, wait_columns
from truestack.views.exports.tracks import (
    Track,
    described,
    interval_ns,
    title,
    track_name,
    tracks,
    unit_of_track,
)

# The first that can carry source text. The viewer upgrades older versions as it loads them.
_PROCESSED_VERSION = 64
_GECKO_VERSION = 33
_NO_THREAD = -1


def write(profile: Profile, out: BinaryIO, whole: Profile) -> None:
    tables = SharedTables(profile)
    threads, first_tracks = _threads(profile, whole, tables)
    shared, libs, categories = tables.finish()
    document = {
        "meta": _meta(profile, categories),
        "libs": libs,
        "pages": [],
        "shared": shared,
        "threads": threads,
    }
    if memory := counters(profile, first_tracks):
        document["counters"] = memory
    out.write(json.dumps(document, separators=(",", ":")).encode() + b"\n")


def _meta(profile: Profile, categories: list[dict[str, object]]) -> dict[str, object]:
    run = profile.run
    said = [("Warning", text) for text in run.warnings] + [("Note", text) for text in run.notes]
    entries = [{"label": label, "format": "string", "value": text} for label, text in said]
    return {
        "version": _GECKO_VERSION,
        "preprocessedProfileVersion": _PROCESSED_VERSION,
        "product": title(profile),
        "importedFrom": "truestack",
        "interval": (piece_ns if _is_waiting(profile) else interval_ns)(profile.samples) / 1e6,
        "startTime": (run.started or 0) * 1000,
        "processType": 0,
        "stackwalk": 1,
        # Otherwise the viewer sends the names of the binaries to a symbol server.
        "symbolicated": True,
        "symbolicationNotSupported": True,
        "sourceCodeIsNotOnSearchfox": True,
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns"},
        "categories": categories,
        "markerSchema": schemas(profile),
        "extra": [{"label": "truestack", "entries": entries}] if entries else [],
    }


def _threads(
    profile: Profile, whole: Profile, tables: SharedTables
) -> tuple[list[dict[str, object]], dict[int, tuple[int, str]]]:
    """The tracks, and by process the index and the pid of its first.

    A deopt is known by its process alone, and goes to the track of that one's main thread.
    """
    deopts, spans = deopts_by_process(profile, tables), spans_by_thread(profile, whole)
    found = tracks(profile)
    # Markers need a track even without samples, and the viewer refuses a profile that has none.
    unsampled = sorted(spans.keys() - {track.thread for track in found})
    found += [Track(thread, 0, profile.samples[:0]) for thread in unsampled]
    rows = [(profile.threads[track.thread], track_name(profile, track), track) for track in found]
    rows.sort(key=lambda row: (row[0].process, row[0].tid != profile.processes[row[0].process].pid))
    processes = profile.processes or [Process(None, None)]
    trackless = (
        (deopts.keys() - {thread.process for thread, _, _ in rows}) if deopts or rows else {0}
    )
    empty = Track(_NO_THREAD, 0, profile.samples[:0])
    rows += [(Thread(each, processes[each].pid, None), "no samples", empty) for each in trackless]

    pids = _unique_ids(process.pid for process in processes)
    tids = _unique_ids(thread.tid for thread, _, _ in rows)
    threads: list[dict[str, object]] = []
    seen: dict[int, tuple[int, str]] = {}
    longest_ns = piece_ns(profile.samples)
    for (thread, name, track), tid in zip(rows, tids, strict=True):
        process = processes[thread.process]
        markers = deopts.pop(thread.process, []) + spans.pop(track.thread, [])
        threads.append(
            {
                "name": name,
                "processName": " on ".join(
                    filter(None, [process.label or "process", process.host])
                ),
                "processType": "default",
                "pid": pids[thread.process],
                "tid": tid,
                "isMainThread": thread.process not in seen,
                "processStartupTime": 0,
                "processShutdownTime": None,
                "registerTime": 0,
                "unregisterTime": None,
                "pausedRanges": [],
                "samples": _samples(profile, track, longest_ns),
                "markers": marker_table(markers, tables),
            }
        )
        if len(track.samples):
            threads[-1]["truestack"] = described(profile, track)
        seen.setdefault(thread.process, (len(threads) - 1, pids[thread.process]))
    return threads, seen


def _unique_ids(ids: Iterable[int | None]) -> list[str]:
    """The viewer joins what has one id, so a repeat becomes 7.1, 7.2 and so on."""
    uses: Counter[int] = Counter()
    unique = []
    for number in (each or 0 for each in ids):
        unique.append(f"{number}.{uses[number]}" if uses[number] else str(number))
        uses[number] += 1
    return unique


def _is_waiting(profile: Profile) -> bool:
    return profile.metric is not Metric.CPU and is_timed(profile)


def _samples(profile: Profile, track: Track, longest_ns: int) -> dict[str, object]:
    if _is_waiting(profile):
        return wait_columns(track.samples, longest_ns)
    samples, unit = track.samples, unit_of_track(profile, track)
    is_cpu = profile.metric is Metric.CPU
    weight_type, weights = "samples", samples["count"]
    if unit is Unit.BYTES:
        weight_type, weights = "bytes", samples["value"]
    elif unit is Unit.NANOSECONDS and has_mixed_rates(profile):
        weight_type, weights = "tracing-ms", samples["weight_ns"] / 1e6
    columns: dict[str, object] = {
        "length": len(samples),
        "stack": samples["stack"].tolist(),
        "time": (samples["time_ns"] / 1e6).tolist(),
        "weight": weights.tolist(),
        "weightType": weight_type,
    }
    if is_cpu and unit is Unit.NANOSECONDS:
        columns["threadCPUDelta"] = samples["weight_ns"].tolist()
    return columns
