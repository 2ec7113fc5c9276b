"""The parts of a difference that are worth telling, for the terminal and the page alike."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from truestack.analysis.deopt_changes import DeoptChanges
from truestack.analysis.diff import Difference, FunctionChange
from truestack.analysis.noise import Change, Verdict
from truestack.model.frames import Owner

# So many rows of a lesser list are read.
FEW_ROWS = 5

_NOTABLE_SHARE = 0.5
_COSTLY_SHARE = 0.01
_ALIKE = 0.03

# A function, and the change of its self or its total amount.
Row = tuple[FunctionChange, Change]


class ChangedFunctions(NamedTuple):
    """No function is in two lists, and each starts with what matters most."""

    in_self: list[Row]
    through_calls: list[Row]
    unclear: list[Row]


def changed_functions(difference: Difference, *, everything: bool = False) -> ChangedFunctions:
    in_self, through_calls, unclear = [], [], []
    for row in difference.functions:
        if row.self.verdict is not Verdict.UNCLEAR:
            in_self.append((row, row.self))
        elif row.total.verdict is not Verdict.UNCLEAR and (everything or not row.passes_on):
            through_calls.append((row, row.total))
        elif row.self.delta or everything:
            unclear.append((row, row.self))
    # Callers further out only dilute a change, so the clearest is nearest to its cause.
    through_calls.sort(key=lambda entry: (_rank(entry[0]), -abs(entry[1].delta) / entry[1].error))
    if not everything:
        through_calls = _one_of_each_chain(through_calls)
    return ChangedFunctions(in_self, through_calls, unclear)


def notable_deopts(deopts: DeoptChanges, difference: Difference) -> DeoptChanges:
    """Equal runs of a large program differ by dozens of cheap deopts, which this leaves out."""
    least_ns = _COSTLY_SHARE * difference.overall.before
    costly = DeoptChanges._make(
        [site for site in sites if site.loop or (site.cost_ns or 0) >= least_ns] for sites in deopts
    )
    return costly if sum(map(len, deopts)) - sum(map(len, costly)) > FEW_ROWS else deopts


def drifted(difference: Difference) -> bool:
    """Whether much of a change that sampling does not explain is the typical function's.

    It is not where functions that clearly changed account for it, by themselves or their callees.
    """
    whole, rows = difference.overall, difference.functions
    if abs(whole.delta) <= whole.error:
        return False
    changed = [row.self for row in rows if row.self.verdict is not Verdict.UNCLEAR]
    shared = (difference.drift - 1) * (whole.before - sum(each.before for each in changed))
    parts = [sum(each.after - each.before * difference.drift for each in changed)]
    parts += [row.total.delta for row in rows if row.stands_apart and row.is_clear]
    return shared / whole.delta >= _NOTABLE_SHARE > max(part / whole.delta for part in parts)


def novelty(row: FunctionChange) -> str | None:
    """Whether it is "new" or "gone". Any small function may be in no sample of a run by chance."""
    if (row.before and row.after) or not row.is_clear:
        return None
    return "new" if row.after else "gone"


def _rank(row: FunctionChange) -> tuple[bool, bool, bool]:
    owner = row.function.owner
    return row.passes_on, owner is not Owner.OWN, owner is not Owner.DEPENDENCY


def _one_of_each_chain(rows: Sequence[Row]) -> list[Row]:
    """Functions that only pass a call on all have the same times, and would fill the table."""
    kept: list[Row] = []
    for row, change in rows:
        if not any(
            math.isclose(change.before, other.before, rel_tol=_ALIKE)
            and math.isclose(change.after, other.after, rel_tol=_ALIKE)
            for _, other in kept[:FEW_ROWS]
        ):
            kept.append((row, change))
    return kept
