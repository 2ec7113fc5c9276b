"""Splits samples into the tracks that timeline viewers show: one for each thread and event."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
    name = profile.threads[track.thread].name or "thread"
    return f"{name}, {profile.run.events[track.event]}" if len(profile.run.events) > 1 else name


def title(profile: Profile) -> str:
    return " ".join(profile.run.command) or "truestack"


def interval_ns(samples: NDArray[np.void]) -> float:
    """The mean time for which a sample stands. Viewers need one even where none is known."""
    weight_ns = int(samples["weight_ns"].sum())
    return weight_ns / int(samples["count"].sum()) if weight_ns else _USUAL_INTERVAL_NS
