"""Splits samples into the tracks that timeline viewers show: one for each thread and event."""

from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import unit_of
from truestack.analysis.selection import with_samples
from truestack.formats.exported import ExportedTrack
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import Profile

_USUAL_INTERVAL_NS = 1_000_000


class Track(NamedTuple):
    thread: int
    event: int
    # In order of time.
    samples: NDArray[np.void]


def tracks(profile: Profile) -> list[Track]:
    samples = profile.samples[np.lexsort([profile.samples["thread"], profile.samples["event"]])]
    changes = (np.diff(samples["thread"]) != 0) | (np.diff(samples["event"]) != 0)
    parts = np.split(samples, np.flatnonzero(changes) + 1)
    return [
        Track(int(part["thread"][0]), int(part["event"][0]), part) for part in parts if len(part)
    ]


def track_name(profile: Profile, track: Track) -> str:
    name = profile.threads[track.thread].label or "thread"
    needs_saying = len(profile.event_names) > 1 or profile.metric is not Metric.CPU
    return f"{name}, {profile.event_names[track.event]}" if needs_saying else name


def described(profile: Profile, track: Track, counts: list[int] | None = None) -> object:
    """What the formats have no room for, and an import needs."""
    thread = profile.threads[track.thread]
    process = profile.processes[thread.process]
    event = profile.event_names[track.event]
    names = process.host, process.pid, process.label, thread.tid, thread.label
    return msgspec.to_builtins(ExportedTrack(event, *names, counts))


def title(profile: Profile) -> str:
    return " ".join(profile.run.command) or "truestack"


def interval_ns(samples: NDArray[np.void]) -> float:
    """The mean CPU time for which a sample stands. Viewers need one even where none is known."""
    weight_ns = int(samples["weight_ns"].sum(where=samples["metric"] == Metric.CPU))
    return weight_ns / int(samples["count"].sum()) if weight_ns else _USUAL_INTERVAL_NS


def unit_of_track(profile: Profile, track: Track) -> Unit:
    return unit_of(with_samples(profile, track.samples))
