"""The functions to look at first: each sample goes to the nearest code that the user can change."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import Amount, sample_amounts, sum_by
from truestack.analysis.doubts import unsure_nodes
from truestack.analysis.folding import in_c_library, ready_to_fold, stand_ins, starts_thread
from truestack.analysis.nodes import (
    NO_NODE,
    first_below,
    is_managed,
    leaves_of,
    lookup,
    node_functions,
    node_roles,
    nodes_where,
    of_nodes,
)
from truestack.analysis.overhead import PROFILER
from truestack.analysis.totals import label_totals
from truestack.model.frames import TRUNCATED, Function, Kind, Owner
from truestack.model.passes import nearest, strongest
from truestack.model.profile import Profile
from truestack.model.traits import Role

USER_OWNERS = (Owner.OWN, Owner.DEPENDENCY)
# A callee is worth naming with this share of what its holder is charged with.
NOTABLE_CALLEE_SHARE = 0.25


class Holders(NamedTuple):
    """Where each sample is charged. Its *holder* is the frame that answers for it."""

    # What the nodes below are of: the given profile, made ready to fold.
    profile: Profile
    # For each node, an index in `functions`, with folding's markers in place of machinery.
    labels: NDArray[np.int32]
    functions: list[Function]
    # For each sample, its holder's node; and the node of a collector, compiler or regexp that is
    # running below that, else of the holder's callee, past any wrappers, else `NO_NODE`.
    holder: NDArray[np.int32]
    callee: NDArray[np.int32]


class Hotspot(NamedTuple):
    function: Function
    # In the function, and in the runtime, builtin and native code that it called.
    charged: Amount
    total: Amount
    # The callee with the largest part of `charged`, and that part.
    callee: Function | None
    callee_weight: float
    # The part of `charged` with an unsure frame from this function's inwards, which may thus be
    # another function's.
    unsure_weight: float


class _Claim(IntEnum):
    """A sample goes to the innermost of its frames with the strongest claim."""

    NONE = 0
    ANY = 1
    C_LIBRARY = 2
    NATIVE = 3
    MANAGED = 4
    SERVICE = 5
    USER = 6
    PROFILER = 7


def _claim(function: Function) -> _Claim:
    if function.internal:
        return _Claim.NONE
    if function == PROFILER.function:
        return _Claim.PROFILER
    if function.owner in USER_OWNERS:
        return _Claim.USER
    if function.kind is Kind.MARKER and function.owner in (Owner.GC, Owner.COMPILER):
        return _Claim.SERVICE
    if is_managed(function):
        return _Claim.MANAGED
    if function.kind is Kind.KERNEL or function == TRUNCATED.function or starts_thread(function):
        return _Claim.ANY
    return _Claim.C_LIBRARY if in_c_library(function) else _Claim.NATIVE


def holders(profile: Profile, *, internals: bool = False) -> Holders:
    """With `internals`, every sample stays with the function that was running."""
    profile = profile if internals else ready_to_fold(profile)
    # Folding in place, by marking nodes, spares building a second tree.
    ids, labels = dict(profile.function_ids), node_functions(profile).copy()
    for stand_in, nodes in () if internals else stand_ins(profile):
        labels[nodes] = ids.setdefault(stand_in.function, len(ids))
    parents, leaves = profile.stack_parent, leaves_of(profile)
    claims = np.array([_Claim.ANY if internals else _claim(f) for f in ids], np.int8)[labels]
    # Where the C library runs alone, as the loader does, its outermost function says the most.
    under_library = lookup(nearest(parents, claims == _Claim.C_LIBRARY), parents) != NO_NODE
    claims[under_library & (claims == _Claim.C_LIBRARY)] = _Claim.ANY
    of_node = strongest(parents, claims)
    is_regexp = np.array([each.kind is Kind.REGEXP for each in ids], np.bool_)[labels]
    holder, callee = of_node[leaves], _callees(profile, claims, is_regexp, of_node)[leaves]
    return Holders(profile, labels, list(ids), holder, np.where(callee > holder, callee, NO_NODE))


def hotspots(profile: Profile, *, internals: bool = False) -> list[Hotspot]:
    """Heaviest first, for a profile that is not folded. The user's pure callers come last."""
    held = holders(profile, internals=internals)
    profile, functions, named = held.profile, held.labels, held.functions
    holder, callee = held.holder, held.callee
    parents, leaves, size = profile.stack_parent, leaves_of(profile), len(named)

    amounts = sample_amounts(profile)
    charged = sum_by(functions[holder], amounts, size)
    doubted = nearest(parents, unsure_nodes(profile))[leaves] >= holder
    unsure = np.bincount(functions[holder], amounts[:, 1] * doubted, size).tolist()
    totals = label_totals(profile, functions, size)[1]
    called = callee != NO_NODE
    heaviest = _heaviest_callees(
        functions[holder[called]], functions[callee[called]], amounts[called, 1], size
    )

    users = np.array([each.owner in USER_OWNERS for each in named], np.bool_)
    order = np.lexsort((-totals[:, 1], -charged[:, 1]))
    order = order[((charged[:, 0] > 0) | (users & (totals[:, 0] > 0)))[order]]
    rows = []
    for index, (a, b, c, d) in zip(
        order.tolist(), np.hstack([charged, totals])[order].tolist(), strict=True
    ):
        other, weight = heaviest.get(index, (None, 0.0))
        main_callee = None if other is None else named[other]
        sizes = Amount(int(a), b), Amount(int(c), d)
        rows.append(Hotspot(named[index], *sizes, main_callee, weight, unsure[index]))
    return rows


def _callees(
    profile: Profile,
    claims: NDArray[np.int8],
    is_regexp: NDArray[np.bool_],
    of_node: NDArray[np.int32],
) -> NDArray[np.int32]:
    """For each node, a running collector, compiler or regexp, and else its holder's callee."""
    parents, visible = profile.stack_parent, claims > _Claim.NONE
    direct = visible & lookup(nearest(parents, visible) == of_node, parents, False)
    is_native = claims == _Claim.NATIVE
    enters_native = direct & is_native & (claims[of_node] > _Claim.NATIVE)
    if enters_native.any():
        entries = nearest(parents, enters_native)
        direct |= _past_wrappers(profile, is_native & (entries > of_node), of_node)
    return nearest(parents, direct | (claims == _Claim.SERVICE) | is_regexp)


def _past_wrappers(
    profile: Profile, native: NDArray[np.bool_], holder: NDArray[np.int32]
) -> NDArray[np.bool_]:
    """Of the `native` nodes that a holder calls, those that say more than the ones above them.

    That is the first that is no runtime's wrapper; the next, if that one is a method by which an
    addon binds a library; and the first in yet another binary.
    """
    parents = profile.stack_parent
    working = native & (node_roles(profile) != Role.WRAPPER)
    first = first_below(parents, working, holder)
    above, rest = nearest(parents, first), working & ~first
    binds = nodes_where(profile, lambda f: "::" in f.name and (f.module or "").endswith(".node"))
    bound = first_below(parents, rest & lookup(binds, above, False), above)
    numbers: dict[str | None, int] = {}
    modules = [numbers.setdefault(each.module, len(numbers)) for each in profile.functions]
    binary = of_nodes(profile, np.array(modules, np.int32))
    return first | bound | first_below(parents, rest & (binary != lookup(binary, above)), above)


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
