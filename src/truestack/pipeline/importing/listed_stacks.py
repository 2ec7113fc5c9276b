"""Puts stacks that a file lists by name into a profile, and decides which may have been cut."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.errors import FormatError
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import TRUNCATED, UNKNOWN, UNRESOLVED, Frame, Function
from truestack.model.passes import subtree_sums
from truestack.model.profile import NO_PARENT, End
from truestack.model.stack_tree import StackTree
from truestack.model.thread_entries import thread_entry
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.named_stacks import ASYNC_MARK, MAX_DEPTH, UNSURE_MARK

NEVER = MAX_DEPTH + 1


class Cuts(NamedTuple):
    """When a stack may lack its outer frames, in a format that does not say.

    One that starts with `(truncated)` always does, and one that starts at a thread's entry never.
    """

    # The writer keeps no more than about so many frames.
    limit: int = NEVER
    # From this depth, it counts that a stack starts with a function that is unknown, or that has
    # callers in other stacks.
    suspect_from: int = 1


ONLY_IF_MARKED = Cuts(NEVER, NEVER)


def depths_of(parents: NDArray[np.int32]) -> NDArray[np.int64]:
    depths: list[int] = []
    for parent in parents.tolist():
        depths.append(1 if parent == NO_PARENT else depths[parent] + 1)
    return np.array(depths, np.int64)


def place_stacks(
    builder: ProfileBuilder, tree: StackTree, frames: Sequence[Frame], cuts: Cuts
) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """For each node of `tree`, whose items index `frames`: its node in the profile, and its end.

    Both have one more entry, at `NO_PARENT`, which is for samples without a stack.
    """
    named = StackTree()
    size = len(tree)
    nodes = named.graft(
        tree.parents, np.arange(size, dtype=np.int32), _labels(builder, tree, frames)
    )
    parents, labels = named.parents, named.frames
    is_marked, is_cut = _judged(builder.frames, parents, labels, cuts)

    placed = _graft(builder, parents, labels, ~is_cut | is_marked, NO_PARENT)
    truncated = builder.stack([], End.NOT_RECORDED)
    placed = np.where(
        is_cut & ~is_marked,
        _graft(builder, parents, labels, is_cut & ~is_marked, truncated),
        placed,
    )
    stacks = np.append(placed, truncated).astype(np.int32)
    ends = np.append(np.where(is_cut, End.NOT_RECORDED, End.ROOT), End.NO_STACK).astype(np.uint8)
    nodes = np.append(nodes, NO_PARENT)
    return stacks[nodes], ends[nodes]


def _labels(builder: ProfileBuilder, tree: StackTree, frames: Sequence[Frame]) -> NDArray[np.int32]:
    """Each node's frame in the profile. The marks of our exports go into the frames below them."""
    parents, items = tree.parents, tree.frames
    has_callee = np.bincount(parents + 1, minlength=len(parents) + 1)[1:] > 0
    unsure, awaits = (
        np.append(
            np.array([f.function.name == name for f in frames], bool)[items] & has_callee, False
        )
        for name in (UNSURE_MARK, ASYNC_MARK)
    )
    is_mark = (unsure | awaits)[:-1]
    used = np.unique(items[~is_mark])
    ids = np.zeros(len(frames), np.int32)
    ids[used] = [builder.frame(frames[item]) for item in used.tolist()]
    labels: NDArray[np.int32] = np.where(is_mark, np.int32(-1), ids[items])
    for node in np.flatnonzero((unsure | awaits)[parents] & ~is_mark).tolist():
        frame, above = frames[items[node]], parents[node]
        if unsure[above]:
            frame, above = frame._replace(unsure=reasons.MARKED_UNSURE), parents[above]
        labels[node] = builder.frame(frame._replace(awaits=bool(awaits[above])))
    return labels


def _judged(
    frames: Sequence[Frame], parents: NDArray[np.int32], labels: NDArray[np.int32], cuts: Cuts
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For each node, whether its stack starts with `(truncated)`, and whether it may be cut."""
    depths = depths_of(parents)
    if depths.max(initial=0) > MAX_DEPTH:
        raise FormatError(f"a stack is deeper than the limit of {MAX_DEPTH:,} frames")
    numbers: dict[Function, int] = {}
    functions = np.array([numbers.setdefault(f.function, len(numbers)) for f in frames], int)[
        labels
    ]
    roots: list[int] = []
    for parent, function in zip(parents.tolist(), functions.tolist(), strict=True):
        roots.append(function if parent == NO_PARENT else roots[parent])
    root = np.array(roots, int)
    is_suspect = np.array([_is_unknown(each) for each in numbers], bool)
    # A root that is called only below itself is recursive, which only near a limit is a sign.
    is_called = parents != NO_PARENT if cuts.suspect_from > 1 else functions != root
    is_suspect[functions[is_called]] = True
    is_entry = np.array([thread_entry(each) is not None for each in numbers], bool)
    is_marked = root == numbers.get(TRUNCATED.function, -1)
    may_be_cut = (depths >= cuts.limit) | (is_suspect[root] & (depths >= cuts.suspect_from))
    return is_marked, is_marked | (may_be_cut & ~is_entry[root])


def _is_unknown(function: Function) -> bool:
    return function.name.startswith(UNKNOWN[:-1]) or function == UNRESOLVED.function


def _graft(
    builder: ProfileBuilder,
    parents: NDArray[np.int32],
    labels: NDArray[np.int32],
    wanted: NDArray[np.bool_],
    under: int,
) -> NDArray[np.int32]:
    """Adds the wanted nodes with their callers, at the top or under a root of the profile."""
    needed = np.where(subtree_sums(parents, wanted.astype(np.int64)) > 0, labels, -1)
    top = -1 if under == NO_PARENT else builder.stacks.frames[under]
    nodes = builder.stacks.graft(
        np.append(NO_PARENT, parents + 1).astype(np.int32),
        np.arange(len(parents) + 1, dtype=np.int32),
        np.append(top, needed).astype(np.int32),
    )
    return nodes[1:]
