"""What can be said of a recording without knowing the program's call graph."""

from pathlib import Path

from benchmarks.profilers import Profiler
from benchmarks.samples import Role
from benchmarks.tables import NOT_MEASURED, percent

QUALITY_HEADER = ("Samples", "Whole", "Unknown frame", "Lost", "File MB")


def quality(profiler: Profiler, folder: Path) -> list[object]:
    """The cells under `QUALITY_HEADER`. Shares are of the samples of all threads."""
    samples = profiler.read(folder)
    whole = sum(sample.whole for sample in samples)
    unknown = sum(any(frame.role is Role.UNKNOWN for frame in each.frames) for each in samples)
    lost = profiler.lost(folder)
    return [
        len(samples),
        percent(whole, len(samples), 2),
        percent(unknown, len(samples), 2),
        NOT_MEASURED if lost is None else percent(lost, lost + len(samples), 2),
        f"{(folder / profiler.output).stat().st_size / 1e6:.1f}",
    ]
