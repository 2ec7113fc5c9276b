"""Scores frames by the program's own timetable, which says what ran at the time of a sample.

A stack alone would not do: all its frames can be those of one dead generation.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.samples import Frame, Role, Sample

_DRIVER = "drive"
_CHAIN = ("outer", "middle", "inner")
_INNER_ALONE_CALLS = "TypedArrayPrototypeFill"

# From and to, in nanoseconds on the program's clock.
Span = tuple[int, int]
# With its time on the profile's clock.
Timed = tuple[int, Sample]


class Timetable(NamedTuple):
    beacons: Mapping[str, Span]
    # In order of time.
    generations: Mapping[str, Span]


@dataclass
class Score:
    """Counts of frames, apart from `samples`. Each is named rightly, marked or wrong."""

    samples: int = 0
    named: int = 0
    marked: int = 0
    # With the generation that was running.
    wrong: list[tuple[str, Frame]] = field(default_factory=list)
    tiers: Counter[str] = field(default_factory=Counter)

    @property
    def frames(self) -> int:
        return self.named + self.marked + len(self.wrong)

    def add(self, timetable: Timetable, samples: Sequence[Timed]) -> None:
        """Scores the samples that surely fell within one generation."""
        offset = clock_offset(timetable.beacons, samples)
        if offset is None:
            return
        spans = list(timetable.generations.items())
        starts = [start for _, (start, _) in spans]
        for time, sample in samples:
            if after := bisect_right(starts, time + offset[0]):
                generation, (_, end) = spans[after - 1]
                if time + offset[1] <= end:
                    self._add_stack(generation, sample.frames)

    def _add_stack(self, generation: str, frames: Sequence[Frame]) -> None:
        self.samples += 1
        file = f"generation_{generation}.js"
        ahead = [f"{name}_{generation}" for name in _CHAIN]
        may_skip = False
        for frame in _below_driver(frames):
            allowed = ahead if may_skip else ahead[:1]
            if frame.marked:
                self.marked += 1
            elif frame.name in allowed and frame.file == file:
                self.named += 1
                self.tiers[frame.tier] += 1
                ahead = ahead[ahead.index(frame.name) + 1 :]
                may_skip = False
                continue
            else:
                self.wrong.append((generation, frame))
            # It is not known how many true frames this one stood for.
            may_skip = True
        if not may_skip and any(_INNER_ALONE_CALLS in frame.name for frame in frames):
            self.wrong += [(generation, Frame(f"{name} left out", Role.SCRIPT)) for name in ahead]


def clock_offset(beacons: Mapping[str, Span], samples: Sequence[Timed]) -> Span | None:
    """The least and the most by which the program's clock can be ahead. None without a beacon."""
    bounds = [
        (beacons[frame.name][0] - time, beacons[frame.name][1] - time)
        for time, sample in samples
        for frame in sample.frames
        if frame.name in beacons and not frame.marked
    ]
    if not bounds:
        return None
    least, most = max(low for low, _ in bounds), min(high for _, high in bounds)
    if least > most:
        raise ValueError(f"the beacons' samples contradict their times by {least - most} ns")
    return least, most


def _below_driver(frames: Sequence[Frame]) -> Sequence[Frame]:
    script = [frame for frame in frames if frame.role is Role.SCRIPT or frame.marked]
    names = [frame.name for frame in script]
    below = script[names.index(_DRIVER) + 1 :] if _DRIVER in names else script[-len(_CHAIN) :]
    is_reading_the_clock = any(frame.name == "hrtimeBigInt" for frame in below)
    return () if is_reading_the_clock else below
