"""Holds the sample of each stop against the stack that V8 reported there."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from benchmarks.real.identity import same_function
from benchmarks.real.stops import Site, Stops
from benchmarks.samples import Frame, Role, Sample


class Verdict(StrEnum):
    EXACT = "exact"
    # These two have every caller right. A wrong line that is marked counts as none.
    NO_LINE = "no-line"
    WRONG_LINE = "wrong-line"
    # The callers differ, but only where the stack says that it is unsure.
    EXCUSED = "excused"
    WRONG = "wrong"
    # No sample has the stop's name.
    MISSED = "missed"


class Case(NamedTuple):
    stop: str
    verdict: Verdict
    truth: Sequence[Site]
    shown: Sequence[Frame]


@dataclass
class Score:
    cases: list[Case] = field(default_factory=list)
    # V8's profiler loses a function that is just being entered, and stops favour that moment.
    may_lack_innermost: bool = False

    def add(self, stops: Stops, samples: Sequence[Sample]) -> None:
        """Scores one run. A stop is judged by the middle one of its samples."""
        found: dict[str, list[Sequence[Frame]]] = defaultdict(list)
        for sample in samples:
            for depth, frame in enumerate(sample.frames):
                if frame.name in stops:
                    found[frame.name].append(sample.frames[:depth])
                    break
        for stop, truth in stops.items():
            if stacks := found.get(stop):
                shown = comparable(stacks[len(stacks) // 2])
                is_short = self.may_lack_innermost and len(shown) == len(truth) - 1
                asked = truth[:-1] if is_short else truth
                self.cases.append(Case(stop, verdict(asked, shown), asked, shown))
            else:
                self.cases.append(Case(stop, Verdict.MISSED, truth, ()))

    def count(self, *verdicts: Verdict) -> int:
        return sum(case.verdict in verdicts for case in self.cases)

    @property
    def true(self) -> int:
        return self.count(Verdict.EXACT, Verdict.NO_LINE, Verdict.WRONG_LINE)

    @property
    def marked(self) -> int:
        """Stacks with a mark, whether they needed it or not."""
        return sum(any(frame.marked for frame in case.shown) for case in self.cases)

    @property
    def tiers(self) -> Counter[str]:
        return Counter(frame.tier for case in self.cases for frame in case.shown if frame.tier)


def comparable(frames: Sequence[Frame]) -> list[Frame]:
    """JavaScript frames, and marks of any kind."""
    return [frame for frame in frames if frame.role is Role.SCRIPT or frame.marked]


def verdict(truth: Sequence[Site], shown: Sequence[Frame]) -> Verdict:
    script = [frame for frame in shown if frame.role is Role.SCRIPT]
    if len(script) != len(truth) or not all(map(same_function, script, truth)):
        return Verdict.EXCUSED if _fits(truth, shown) else Verdict.WRONG
    off = [frame for frame, site in zip(script, truth, strict=True) if frame.line != site.line]
    if any(frame.line is not None and not frame.marked for frame in off):
        return Verdict.WRONG_LINE
    return Verdict.NO_LINE if off else Verdict.EXACT


def _fits(truth: Sequence[Site], shown: Sequence[Frame]) -> bool:
    """A marked frame may stand for any number of true ones. It excuses nothing elsewhere."""
    # How many true frames those shown so far can account for.
    reached = {0}
    for frame in shown:
        if frame.marked:
            reached = set(range(min(reached), len(truth) + 1))
        else:
            reached = {n + 1 for n in reached if n < len(truth) and same_function(frame, truth[n])}
        if not reached:
            return False
    return len(truth) in reached
