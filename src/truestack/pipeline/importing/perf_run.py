"""What a perf.data and its `perf script` text both tell about the run."""

from collections.abc import Sequence

import numpy as np

from truestack.model.profile import SAMPLE

MAX_EVENTS = int(np.iinfo(SAMPLE["event"]).max) + 1


def profiled_command(perf_command: Sequence[str]) -> list[str]:
    """What follows `--`. Without that, perf's options cannot be told from the command, so all."""
    words = list(perf_command)
    return words[words.index("--") + 1 :] if "--" in words else words
