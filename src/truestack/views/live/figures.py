"""What the live table shows of one profile. Each part is worked out when first shown."""

from collections.abc import Callable
from functools import cached_property

from truestack.analysis import trees
from truestack.analysis.amounts import Amount
from truestack.analysis.breakdown import BY_PROCESS, BY_THREAD, Group, Task, groups
from truestack.analysis.folding import fold, fold_internals
from truestack.analysis.hotspots import Hotspot, hotspots
from truestack.analysis.selection import Selection, SelectionError, select, with_samples
from truestack.model.frames import Function
from truestack.model.metrics import Metric
from truestack.model.profile import Process, Profile
from truestack.views.terminal.wording import Scale

# None is all of them.
Scope = Process | Task | None

# The first is the order that `hotspots` gives.
ORDERS: dict[str, Callable[[Hotspot], float | str]] = {
    "share": lambda row: 0,
    "total": lambda row: -row.total.weight,
    "unsure": lambda row: -row.unsure_weight,
    "function": lambda row: row.function.label.casefold(),
}
_LEAST_CALLER_SHARE = 0.01
_MOST_CALLERS = 100


class Figures:
    def __init__(self, whole: Profile, scope: Scope = None, *, internals: bool = False) -> None:
        self.whole, self.scope, self._internals = whole, scope, internals
        self.shown = _narrowed(whole, scope)
        self.scale = Scale.of(self.shown)
        self._callers: dict[Function, list[trees.TreeRow]] = {}

    def cores(self, amount: Amount) -> float:
        """How many it kept busy."""
        return amount.weight / (self.whole.run.wall_ns or 1)

    def size(self, amount: Amount) -> float:
        """The bytes that are retained, or those that are allocated in a second."""
        return amount.weight if self.whole.metric is Metric.RETAINED else self.cores(amount) * 1e9

    def functions(self, order: str) -> list[Hotspot]:
        return sorted(self._hotspots, key=ORDERS[order])

    def callers(self, function: Function) -> list[trees.TreeRow]:
        if function not in self._callers:
            self._callers[function] = self._find_callers(function)
        return self._callers[function]

    @cached_property
    def tasks(self) -> list[Group]:
        """Each process, followed by its threads."""
        flat = self.whole if self._internals else fold_internals(self.whole)
        rows = {group.key: [group] for group in groups(flat, BY_PROCESS)}
        for group in groups(flat, BY_THREAD):
            if isinstance(group.key, Task):
                rows[group.key.process].append(group)
        return [group for family in rows.values() for group in family]

    @cached_property
    def _hotspots(self) -> list[Hotspot]:
        return hotspots(self.shown, internals=self._internals) if len(self.shown.samples) else []

    def _find_callers(self, function: Function) -> list[trees.TreeRow]:
        # A function by which a thread starts is in no stack that is folded whole.
        for folding in (lambda same: same,) if self._internals else (fold, fold_internals):
            if len(self.shown.samples) and (
                rows := trees.callers(
                    folding(self.shown),
                    function,
                    min_share=_LEAST_CALLER_SHARE,
                    max_depth=_MOST_CALLERS,
                )
            ):
                return rows
        return []


def _narrowed(whole: Profile, scope: Scope) -> Profile:
    if scope is None:
        return whole
    if isinstance(scope, Task):
        selection = Selection(processes=[str(scope.process.pid)], threads=[str(scope.tid)])
    else:
        selection = Selection(processes=[str(scope.pid)])
    try:
        return select(whole, selection)
    except SelectionError:  # it has not run in this time
        return with_samples(whole, whole.samples[:0])
