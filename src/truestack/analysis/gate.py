"""Turns a difference into a pass or a failure, for continuous integration."""

from typing import NamedTuple

from truestack.analysis.diff import Difference, FunctionChange
from truestack.analysis.noise import Change, Verdict
from truestack.analysis.spans import WAITS
from truestack.errors import TruestackError
from truestack.model.metrics import Metric


class Gate(NamedTuple):
    # A percentage of the earlier run's whole amount.
    limit: float
    whole_run: bool
    functions: list[FunctionChange]
    # The whole run grew by more than the limit, but noise could have done that.
    inconclusive: bool

    @property
    def failed(self) -> bool:
        return self.whole_run or bool(self.functions)


def apply_gate(difference: Difference, limit: float) -> Gate:
    """Fails if the run, or one function, is clearly slower, by more than `limit`.

    A function must be in both runs and have grown in self and in total time, which code that was
    only renamed, split off or inlined has not.
    """
    if not difference.functions and difference.metric not in (*WAITS, Metric.RETAINED):
        raise TruestackError("--fail-above judges time, and neither profile has samples")
    allowed = difference.overall.before * limit / 100

    def exceeds(change: Change) -> bool:
        return change.verdict is Verdict.SLOWER and change.delta > allowed

    functions = [
        row
        for row in difference.functions
        if row.before and exceeds(row.self) and row.total.delta > allowed
    ]
    whole_run = exceeds(difference.overall)
    return Gate(limit, whole_run, functions, difference.overall.delta > allowed and not whole_run)
