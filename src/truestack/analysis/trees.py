"""Call trees of functions, from the roots down or from the leaves up."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import Amount, as_amount, sample_amounts, sum_by
from truestack.analysis.doubts import unsure_nodes
from truestack.analysis.nodes import NO_NODE, by_state, innermost, lookup, node_functions
from truestack.analysis.sharing import with_same_frames
from truestack.analysis.totals import inclusive
from truestack.model.frames import Function, Kind
from truestack.model.passes import nearest
from truestack.model.profile import NO_PARENT, Profile
from truestack.model.stack_tree import StackTree

# Columns of `_marks`.
_INLINED, _UNSURE, _AWAITS = 0, 1, 2


class TreeRow(NamedTuple):
    """Rows come depth first, with the heaviest sibling first."""

    # The index of an earlier row, or `NO_PARENT`.
    parent: int
    depth: int
    function: Function
    self: Amount
    total: Amount
    # Shares of `total` in which this call was inlined, and in which its frame is unsure.
    inlined: float
    unsure: float
    # Calls of the function to itself were merged into this row.
    recursive: bool
    # The share of `total` in which it was suspended, and awaited its callee.
    awaits: float


class _Tree(NamedTuple):
    parents: NDArray[np.int32]
    functions: NDArray[np.int32]
    own: NDArray[np.float64]
    # Samples, weight, and the weight that is inlined, unsure, awaiting and recursive.
    totals: NDArray[np.float64]


def top_down(
    profile: Profile,
    *,
    min_share: float = 0.0,
    max_depth: int | None = None,
    merge_recursion: bool = False,
) -> list[TreeRow]:
    """Callers above callees, without the rows whose total is below `min_share` of the profile."""
    functions = node_functions(profile)
    repeats = _repeats(profile, functions) & merge_recursion
    tree = StackTree()
    merged = tree.graft(
        profile.stack_parent,
        np.arange(len(functions), dtype=np.int32),
        np.where(repeats, -1, functions),
    )
    own = sum_by(profile.samples["stack"], sample_amounts(profile), len(functions))
    below = inclusive(profile.stack_parent, own)
    marks = _marks(profile, repeats)
    # A sample counts at the first of a row's merged calls, and as unsure at the first that is.
    marks[:, _UNSURE] &= ~(repeats & lookup(marks[:, _UNSURE], profile.stack_parent, False))
    marks[repeats, _INLINED] = marks[repeats, _AWAITS] = False
    totals = _with_marks(below, marks)
    totals[repeats, :2] = 0
    whole = _Tree(
        tree.parents, tree.frames, sum_by(merged, own, len(tree)), sum_by(merged, totals, len(tree))
    )
    return _rows(profile, whole, min_share * own[:, 1].sum(), max_depth)


def bottom_up(
    profile: Profile,
    *,
    min_share: float = 0.0,
    max_depth: int | None = None,
    merge_recursion: bool = False,
) -> list[TreeRow]:
    """Functions by self weight, each above its callers, whose totals are their parts of it.

    Only rows that are asked for are built, as the whole tree is quadratic in the depth of stacks.
    """
    functions, size = node_functions(profile), len(profile.functions)
    repeats = _repeats(profile, functions) & merge_recursion
    marks = _marks(profile, repeats)
    callers = profile.stack_parent[nearest(profile.stack_parent, ~repeats)]
    amounts = sum_by(profile.samples["stack"], sample_amounts(profile), len(functions))
    least = min_share * amounts[:, 1].sum()

    nodes = np.flatnonzero(amounts[:, 0])
    amounts, rows = amounts[nodes], np.full(len(nodes), NO_PARENT)
    keys: list[NDArray[np.int64]] = []
    totals, built = [], 0
    while len(nodes) and len(keys) != max_depth:
        distinct, group = np.unique((rows + 1) * size + functions[nodes], return_inverse=True)
        sums = sum_by(group, _with_marks(amounts, marks[nodes]), len(distinct))
        heavy = sums[:, 1] >= least
        keys.append(distinct[heavy])
        totals.append(sums[heavy])
        onward = heavy[group] & (callers[nodes] != NO_PARENT)
        rows = (built + np.cumsum(heavy) - 1)[group[onward]]
        nodes, amounts = callers[nodes[onward]], amounts[onward]
        built += len(keys[-1])
    if not built:
        return []
    above, row_functions = np.divmod(np.concatenate(keys), size)
    all_totals = np.concatenate(totals)
    own = all_totals[:, :2] * (above == 0)[:, None]
    return _rows(profile, _Tree(above - 1, row_functions, own, all_totals), least, max_depth)


def callers(
    profile: Profile, function: Function, *, min_share: float = 0.0, max_depth: int | None = None
) -> list[TreeRow]:
    """One function above its callers, with its callees' time. `min_share` is of its total."""
    samples = profile.samples.copy()
    samples["stack"] = innermost(profile, lambda each: each == function)[samples["stack"]]
    through = with_same_frames(profile, samples=samples[samples["stack"] != NO_NODE])
    return bottom_up(through, min_share=min_share, max_depth=max_depth, merge_recursion=True)


def _repeats(profile: Profile, functions: NDArray[np.int32]) -> NDArray[np.bool_]:
    same: NDArray[np.bool_] = lookup(functions, profile.stack_parent) == functions
    return same


def _marks(profile: Profile, repeats: NDArray[np.bool_]) -> NDArray[np.bool_]:
    inlined = by_state(profile, lambda state: state.inlined, np.bool_)
    # A call is as unsure as any of those above it that it is merged with.
    own = unsure_nodes(profile)
    unsure = own[nearest(profile.stack_parent, own | ~repeats)]
    awaits = by_state(profile, lambda state: state.awaits, np.bool_)
    return np.column_stack([inlined, unsure, awaits, repeats])


def _with_marks(amounts: NDArray[np.float64], marks: NDArray[np.bool_]) -> NDArray[np.float64]:
    return np.hstack([amounts, marks * amounts[:, 1:]])


def _rows(profile: Profile, tree: _Tree, least: float, max_depth: int | None) -> list[TreeRow]:
    shown = np.flatnonzero((tree.totals[:, 0] > 0) & (tree.totals[:, 1] >= least))
    lightest_first = shown[np.argsort(-tree.totals[shown, 1], kind="stable")][::-1]
    children: dict[int, list[int]] = {}
    for node, parent in zip(
        lightest_first.tolist(), tree.parents[lightest_first].tolist(), strict=True
    ):
        children.setdefault(parent, []).append(node)

    rows: list[TreeRow] = []
    pending = [(node, NO_PARENT, 0) for node in children.get(NO_PARENT, ())]
    while pending:
        node, parent, depth = pending.pop()
        if depth + 1 != max_depth:
            pending += [(child, len(rows), depth + 1) for child in children.get(node, ())]
        samples, weight, inlined, unsure, awaits, recursive = tree.totals[node].tolist()
        function = profile.functions[tree.functions[node]]
        rows.append(
            TreeRow(
                parent,
                depth,
                function,
                as_amount(tree.own[node]),
                Amount(int(samples), weight),
                inlined / (weight or 1),
                unsure / (weight or 1),
                # Two unresolved functions need not be the same one.
                recursive > 0 and function.kind is not Kind.MARKER,
                awaits / (weight or 1),
            )
        )
    return rows
