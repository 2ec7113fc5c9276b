"""Brings what format 1 holds up to today's model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from truestack.formats.perf_event_names import measure_of
from truestack.model.frames import Function
from truestack.model.profile import Run


def declare_events(run: Run, samples: NDArray[Any]) -> None:
    """Format 1 had no units: an event was in nanoseconds if half of its samples had a time."""
    events, counts, size = samples["event"], samples["count"], len(run.events)
    untimed = samples["value"] == 0
    is_timed = np.ones(size, np.bool_)
    if untimed.any():
        lacking = np.bincount(events[untimed], counts[untimed], size)
        is_timed = 2 * lacking <= np.bincount(events, counts, size)
    run.measures = {
        name: measure_of(name, timed=each)
        for name, each in zip(run.events, is_timed.tolist(), strict=True)
    }


def position(number: int | None) -> int | None:
    """Format 1 may hold the negative lines and columns that a script's offsets can give."""
    return number if number and number > 0 else None


def placed(function: Function) -> Function:
    line, column = position(function.line), position(function.column)
    is_same = (line, column) == (function.line, function.column)
    return function if is_same else function._replace(line=line, column=column)
