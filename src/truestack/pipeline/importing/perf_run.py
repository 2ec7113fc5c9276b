"""What a perf.data and its `perf script` text both tell about the run."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from truestack.model.profile import SAMPLE

MAX_EVENTS = int(np.iinfo(SAMPLE["event"]).max) + 1


def profiled_command(perf_command: Sequence[str]) -> list[str]:
    """What follows `--`. Without that, perf's options cannot be told from the command, so all."""
    words = list(perf_command)
    return words[words.index("--") + 1 :] if "--" in words else words


def span_ns(samples: NDArray[np.void]) -> int | None:
    """From the first sample to the end of the last; None where they have no times."""
    span = int(np.ptp(samples["time_ns"])) if len(samples) else 0
    return span + int(samples["weight_ns"][-1]) if span else None
