"""speedscope's own format: a sampled profile for each thread and event, the busiest first."""

import json
from typing import BinaryIO

import numpy as np

from truestack import __version__
from truestack.model.frames import Function, marker
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import Profile
from truestack.views.exports.stacks import Paths
from truestack.views.exports.tracks import (
    Track,
    described,
    title,
    track_name,
    tracks,
    unit_of_track,
)

# speedscope walks its trees by recursion, and cannot open a file with one stack of 10,000 frames.
_FRAMES_AT_EACH_END = 1000
_LEFT_OUT = marker("(frames left out)").function
_UNITS = {Unit.NANOSECONDS: "nanoseconds", Unit.BYTES: "bytes", Unit.COUNT: "none"}


def write(profile: Profile, out: BinaryIO) -> None:
    head = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": f"truestack@{__version__}",
        "name": title(profile),
        "activeProfileIndex": 0,
        "shared": {"frames": [_frame(function) for function in (*profile.functions, _LEFT_OUT)]},
    }
    # Every sample spells out its stack, which is too much to hold in memory as one document.
    out.write(f'{json.dumps(head)[:-1]}, "profiles": ['.encode())
    numbers = [str(number) for number in range(len(profile.functions))]
    paths = Paths(profile.stack_parent, profile.frame_function[profile.stack_frame], numbers)
    size = "count" if profile.metric is Metric.CPU else "value"
    ordered = sorted(tracks(profile), key=lambda each: (each.event, -int(each.samples[size].sum())))
    for position, track in enumerate(ordered):
        out.write(b", " if position else b"")
        _write_track(profile, track, paths, out)
    if not ordered:
        # speedscope cannot open a file without a profile.
        out.write(json.dumps({**_head("no samples", [], "none"), "samples": []}).encode())
    out.write(b"]}\n")


def _write_track(profile: Profile, track: Track, paths: Paths[str], out: BinaryIO) -> None:
    samples = track.samples
    starts = np.flatnonzero(np.diff(samples["stack"], prepend=-1))
    unit = unit_of_track(profile, track)
    column = "count" if unit is Unit.COUNT else "value"
    weights = np.add.reduceat(samples[column], starts, dtype=np.int64)
    head = _head(_name(profile, track), weights.tolist(), _UNITS[unit])
    counts = np.add.reduceat(samples["count"], starts, dtype=np.int64).tolist()
    head["truestack"] = described(profile, track, None if unit is Unit.COUNT else counts)
    out.write(f'{json.dumps(head)[:-1]}, "samples": ['.encode())
    for position, node in enumerate(samples["stack"][starts].tolist()):
        stack = paths.root_first(node)
        if len(stack) > 2 * _FRAMES_AT_EACH_END:
            stack[_FRAMES_AT_EACH_END:-_FRAMES_AT_EACH_END] = [str(len(profile.functions))]
        out.write(f"{',' if position else ''}[{','.join(stack)}]".encode())
    out.write(b"]}")


def _head(name: str, weights: list[int], unit: str) -> dict[str, object]:
    return {
        "type": "sampled",
        "name": name,
        "unit": unit,
        "startValue": 0,
        "endValue": sum(weights),
        "weights": weights,
    }


def _name(profile: Profile, track: Track) -> str:
    thread = profile.threads[track.thread]
    process = profile.processes[thread.process]
    ids = {"host": process.host, "pid": process.pid, "tid": thread.tid}
    known = [f"{key} {value}" for key, value in ids.items() if value is not None]
    return ", ".join([track_name(profile, track), *known])


def _frame(function: Function) -> dict[str, object]:
    place = {"file": function.file, "line": function.line, "col": function.column}
    return {"name": function.label} | {
        key: value for key, value in place.items() if value is not None
    }
