"""Runs a truestack on generations.js and scores its frames."""

import json
from pathlib import Path

from benchmarks.churn.judge import Score, Timetable
from benchmarks.process import Command
from benchmarks.profilers import Truestack
from benchmarks.tables import percent, tier_mix
from truestack import store

USUAL_GENERATIONS = 1200
SCORE_HEADER = ("Samples", "Frames", "Named", "Marked", "Wrong, unmarked", "Named by tier, %")

_PROGRAM = Path(__file__).with_name("generations.js")


def arguments(generations: int) -> Command:
    # On Node 26, V8's cache of compiled texts would keep every generation alive.
    flags = ["--expose-gc", "--allow-natives-syntax", "--no-compilation-cache"]
    return [*flags, _PROGRAM, str(generations)]


def score(profiler: Truestack, node: str, folder: Path, generations: int) -> Score:
    """Leaves the profile and `timetable.json` in `folder`, which must be empty."""
    profiler.record(node, arguments(generations), folder)
    times = store.load(folder / profiler.output).samples["time_ns"].tolist()
    timed = zip(times, profiler.read(folder), strict=True)
    result = Score()
    result.add(read_timetable(folder), [(time, each) for time, each in timed if each.main_thread])
    return result


def read_timetable(folder: Path) -> Timetable:
    parts = json.loads((folder / "timetable.json").read_text())
    # JavaScript puts keys that look like indexes first.
    return Timetable(
        **{
            part: {name: (int(start), int(end)) for name, (start, end) in sorted(spans.items())}
            for part, spans in parts.items()
        }
    )


def score_cells(result: Score) -> list[object]:
    counts = (result.named, result.marked, len(result.wrong))
    shares = [percent(count, result.frames, 2) for count in counts]
    return [result.samples, result.frames, *shares, tier_mix(result.tiers)]
