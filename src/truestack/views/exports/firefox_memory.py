"""Resident memory as the Firefox Profiler's counters, which it draws as tracks."""

from collections.abc import Mapping

import numpy as np

from truestack.analysis.memory import levels
from truestack.model.memory import Gauge
from truestack.model.profile import Profile


def counters(profile: Profile, tracks: Mapping[int, tuple[int, str]]) -> list[dict[str, object]]:
    """`tracks` has, by process, the index of its first track and the pid that it was given."""
    return [
        {
            "name": "malloc",
            "category": "Memory",
            "description": "Resident memory",
            "mainThreadIndex": tracks[process][0],
            "pid": tracks[process][1],
            "samples": {
                "length": len(level.sizes),
                "time": (level.times_ns / 1e6).tolist(),
                # The viewer adds up changes.
                "count": np.diff(level.sizes, prepend=0).tolist(),
            },
        }
        for level in levels(profile)
        for process in [profile.threads[level.thread].process]
        if level.gauge is Gauge.RESIDENT and process in tracks
    ]
