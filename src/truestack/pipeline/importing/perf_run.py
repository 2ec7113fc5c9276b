"""What a perf.data and its `perf script` text both tell about the run."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_OTHER_TARGET = re.compile(r"-g?(?:ag?|[ptC][\d,-]*)|--(?:all-cpus|pid|tid|cpu)(?:=.*)?")


def profiled_command(perf_command: Sequence[str]) -> list[str]:
    """What follows `--`. Without that, perf's options cannot be told from the command, so all.

    All too where perf sampled other processes, and the command only kept the time.
    """
    words = list(perf_command)
    if "--" not in words or any(map(_OTHER_TARGET.fullmatch, words[: words.index("--")])):
        return words
    return words[words.index("--") + 1 :]


def span_ns(samples: NDArray[np.void]) -> int | None:
    """From the first sample to the end of the last; None where they have no times."""
    span = int(np.ptp(samples["time_ns"])) if len(samples) else 0
    return span + int(samples["weight_ns"][-1]) if span else None
