"""The functions to look at first: each sample goes to the nearest code that the user can change."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import Amount, as_amount, ranked, sample_amounts, sum_by
from truestack.analysis.folding import fold_internals, in_c_library, starts_thread
from truestack.analysis.nodes import NO_NODE, innermost, is_managed, lookup, node_functions
from truestack.analysis.passes import nearest
from truestack.analysis.totals import label_totals
from truestack.model.frames import TRUNCATED, Function, Kind, Owner
from truestack.model.profile import Profile

USER_OWNERS = (Owner.OWN, Owner.DEPENDENCY)


class Hotspot(NamedTuple):
    function: Function
    # In the function, and in the runtime, builtin and native code that it called.
    charged: Amount
    total: Amount
    # The callee with the largest part of `charged`, and that part.
    callee: Function | None
    callee_weight: float


def _is_service(function: Function) -> bool:
    return function.kind is Kind.MARKER and function.owner in (Owner.GC, Owner.COMPILER)


def _is_program(function: Function) -> bool:
    return _is_user_space(function) and not in_c_library(function) and not starts_thread(function)


def _is_user_space(function: Function) -> bool:
    return function.kind is not Kind.KERNEL and function != TRUNCATED.function


# A sample goes to its innermost frame that passes the first of these that any frame passes.
_PREFERENCES: tuple[Callable[[Function], bool], ...] = (
    lambda function: function.owner in USER_OWNERS,
    _is_service,
    is_managed,
    _is_program,
    _is_user_space,
)


def hotspots(profile: Profile, *, internals: bool = False) -> list[Hotspot]:
    """Heaviest first, for a profile that is not folded. The user's pure callers come last.

    With `internals`, every sample stays with the function that was running.
    """
    profile = profile if internals else fold_internals(profile)
    functions, size = node_functions(profile), len(profile.functions)
    parents, leaves = profile.stack_parent, profile.samples["stack"]
    nodes = np.arange(len(parents), dtype=np.int32)
    holders = nodes
    for test in () if internals else reversed(_PREFERENCES):
        found = innermost(profile, test)
        holders = np.where(found == NO_NODE, holders, found)

    amounts = sample_amounts(profile)
    holder = holders[leaves]
    charged = sum_by(functions[holder], amounts, size)
    _, totals = label_totals(profile, functions, size)

    # Name the collector or the compiler if one is running, and else the call that was made.
    callee = nearest(parents, lookup(holders == nodes, parents, False))[leaves]
    service = innermost(profile, _is_service)[leaves]
    callee = np.where(service > holder, service, callee)
    called = callee > holder
    heaviest = _heaviest_callees(
        functions[holder[called]], functions[callee[called]], amounts[called, 1], size
    )

    def hotspot(index: int, amount: Amount) -> Hotspot:
        callee, weight = heaviest.get(index, (None, 0.0))
        named = None if callee is None else profile.functions[callee]
        return Hotspot(profile.functions[index], amount, as_amount(totals[index]), named, weight)

    users = np.array([each.owner in USER_OWNERS for each in profile.functions], np.bool_)
    only_calling = ranked(totals * (users & (charged[:, 0] == 0))[:, None])
    return [hotspot(*each) for each in ranked(charged)] + [
        hotspot(index, Amount()) for index, _ in only_calling
    ]


def _heaviest_callees(
    callers: NDArray[np.int32], callees: NDArray[np.int32], weights: NDArray[np.float64], size: int
) -> dict[int, tuple[int, float]]:
    pairs, group = np.unique(callers.astype(np.int64) * size + callees, return_inverse=True)
    sums = np.bincount(group, weights)
    order = np.argsort(sums, kind="stable")
    return {
        pair // size: (pair % size, weight)
        for pair, weight in zip(pairs[order].tolist(), sums[order].tolist(), strict=True)
    }
