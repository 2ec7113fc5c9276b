"""Runs a profiler on a real program that is being stopped, and adds up the verdicts."""

from pathlib import Path

from benchmarks import workloads
from benchmarks.profilers import CpuProf, Profiler, Truestack
from benchmarks.real import stops
from benchmarks.real.judge import Score, Verdict
from benchmarks.tables import TIERS, percent, tier_mix

USUAL_MODES = ("launched", "attached", "cpu-prof")
USUAL_STOPS = 1000
SCORE_HEADER = (
    "Stops",
    "Every caller",
    "Every line",
    "Wrong, unmarked",
    "Wrong line",
    "Marked",
    "Missed",
    "Frames by tier, %",
)

NOTE = f"""\
Shares are of stops. "Wrong, unmarked" is about functions; "wrong line" has every caller right and
an unmarked line that is not. "Marked" stacks may be true. A "missed" stop has no sample with its
name. Tiers are {", ".join(TIERS)}. --cpu-prof gives callers no lines."""

# The probe ends the program long before.
_ENDLESS_S = 600


def score(
    profiler: Profiler, node: str, program: str, folder: Path, count: int, seed: int = 1
) -> Score:
    """Leaves the profile and `stops.json` in `folder`, which must be empty."""
    is_traced = isinstance(profiler, Truestack) and "ptrace" in profiler.options
    probe = stops.plan(folder, count, seed, stops.PTRACE_SPIN_MS if is_traced else stops.SPIN_MS)
    workloads.run(workloads.WORKLOADS[program], profiler, node, folder, _ENDLESS_S, probe)
    result = Score(may_lack_innermost=isinstance(profiler, CpuProf))
    result.add(stops.read(folder), [each for each in profiler.read(folder) if each.main_thread])
    return result


def score_cells(result: Score) -> list[object]:
    counts = (
        result.true,
        result.count(Verdict.EXACT),
        result.count(Verdict.WRONG),
        result.count(Verdict.WRONG_LINE),
        result.marked,
        result.count(Verdict.MISSED),
    )
    total = len(result.cases)
    return [total, *(percent(count, total, 2) for count in counts), tier_mix(result.tiers)]
