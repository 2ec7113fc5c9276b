"""Takes a runtime's machinery out of stacks, so that what is left reads like the program.

No gap or doubt goes with it: see `doubts`.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from truestack.analysis.doubts import hidden_doubts, with_doubts_of, with_gaps_named
from truestack.analysis.nodes import NO_NODE, inside, is_managed, lookup, nodes_where
from truestack.analysis.overhead import with_profiler_apart
from truestack.model.frames import (
    GARBAGE_COLLECTOR,
    TRUNCATED,
    Frame,
    Function,
    Kind,
    Owner,
    marker,
)
from truestack.model.passes import nearest, subtree_sums
from truestack.model.profile import NO_PARENT, Profile
from truestack.model.stack_tree import StackTree
from truestack.model.thread_entries import thread_entry
from truestack.model.traits import Role

COMPILER = marker("(compiler)", Owner.COMPILER)
RUNTIME = marker("(runtime)")

_DROPPED = -1
_C_LIBRARY = re.compile(
    r"(^|/)((lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+)|ld)([-.][^/]*)?\.so[\d.]*|\[vdso\])$"
)


def in_c_library(function: Function) -> bool:
    return _C_LIBRARY.search(function.module or "") is not None


def starts_thread(function: Function) -> bool:
    entry = thread_entry(function)
    return entry is not None and entry.is_boilerplate


def fold(profile: Profile) -> Profile:
    """The default view of stacks: without internal frames, and without the way into the runtime."""
    return fold_internals(fold_entry(profile))


def ready_to_fold(profile: Profile) -> Profile:
    """With a marker for each gap and for the profiler's work, since no view may hide those."""
    return with_profiler_apart(with_gaps_named(profile))


def fold_internals(profile: Profile) -> Profile:
    """Gives the time of internal frames to their callers.

    The collector's and the compiler's frames become one marker each, since they are not the
    caller's own work. So does the profiler's work. Every other function keeps its total.
    """
    profile = ready_to_fold(profile)
    internal = nodes_where(profile, lambda function: function.internal)
    if not internal.any():
        return profile
    parents, frames = profile.stack_parent, list(profile.frames)
    labels = np.where(internal, _DROPPED, profile.stack_frame)
    for stand_in, nodes in stand_ins(profile):
        labels[nodes] = _index(frames, stand_in)
    dropped = labels == _DROPPED
    pending = hidden_doubts(profile, dropped)
    # A marker has the doubt of the frame that it replaces.
    sources = np.where(internal, hidden_doubts(profile, internal), lookup(pending, parents))
    labels = with_doubts_of(profile, sources, labels, frames)

    # A stack that ends in hidden doubt gets an unsure copy of its last frame, as a new node.
    leaves = profile.samples["stack"]
    doubted = np.unique(leaves[pending[leaves] != NO_NODE])
    last_shown = nearest(parents, ~dropped)[doubted]
    copies = with_doubts_of(profile, pending[doubted], labels[last_shown], frames)
    renumbered = np.arange(len(parents), dtype=np.int32)
    renumbered[doubted] = len(parents) + np.arange(len(doubted))
    return _relabel(
        replace(profile, stack_parent=np.concatenate([parents, parents[last_shown]])),
        frames,
        np.concatenate([labels, copies]),
        renumbered[leaves],
    )


def stand_ins(profile: Profile) -> Iterator[tuple[Frame, NDArray[np.intp]]]:
    """The internal nodes that become a marker instead of vanishing. A later marker wins."""
    nodes = np.flatnonzero(nodes_where(profile, lambda function: function.internal))
    parents = profile.stack_parent[nodes]
    # Under a cut, they have no caller to take their time.
    cut = lookup(nodes_where(profile, lambda f: f == TRUNCATED.function), parents, False)
    leads_to_managed = subtree_sums(profile.stack_parent, nodes_where(profile, is_managed)) > 0
    yield RUNTIME, nodes[(parents == NO_PARENT) | (cut & ~leads_to_managed[nodes])]
    for stand_in in (COMPILER, GARBAGE_COLLECTOR):
        within = inside(profile, stand_in.function.owner)
        yield stand_in, nodes[within[nodes] & ~lookup(within, parents, False)]


def fold_entry(profile: Profile) -> Profile:
    """Drops the frames by which every thread starts, and those by which a runtime reaches its code.

    Stacks that leave that way before reaching managed code hang under `(runtime)`. The native
    frames of a program that embeds a runtime from another binary are its own, and stay.
    """
    profile = ready_to_fold(profile)
    parents, frames = profile.stack_parent, list(profile.frames)
    runtimes = {
        each.module
        for each in profile.functions
        if each.module and (each.internal or profile.traits.role(each) is Role.NAMELESS)
    }
    starts = nodes_where(profile, starts_thread)
    hosts = nodes_where(
        profile, lambda f: f.internal or (f.kind is Kind.NATIVE and f.module in runtimes)
    )
    leads_to_managed = subtree_sums(parents, nodes_where(profile, is_managed)) > 0
    entry = nearest(parents, ~(starts | (hosts & leads_to_managed))) == NO_NODE
    if not entry.any():
        return profile

    # New nodes: 0 for `(runtime)`, the old ones shifted by one, and last a copy of each entry
    # node in which samples end, since a sample cannot have an empty stack.
    in_runtime = entry & hosts
    strays = lookup(in_runtime, parents, False) & ~leads_to_managed
    new_parents = np.where(parents == NO_PARENT, NO_PARENT, parents + 1)
    new_parents[strays] = 0
    leaves = profile.samples["stack"]
    stranded = np.unique(leaves[entry[leaves]])
    renumbered = np.arange(len(parents), dtype=np.int32) + 1
    renumbered[stranded] = len(parents) + 1 + np.arange(len(stranded))
    above = lookup(hidden_doubts(profile, entry), parents)
    marked = with_doubts_of(profile, above, profile.stack_frame, frames)
    labels: list[ArrayLike] = [
        [_index(frames, RUNTIME)],
        np.where(entry, _DROPPED, marked),
        marked[stranded],
    ]
    all_parents: list[ArrayLike] = [
        [NO_PARENT],
        new_parents,
        np.where(in_runtime[stranded], 0, NO_PARENT),
    ]
    return _relabel(
        replace(profile, stack_parent=np.concatenate(all_parents, dtype=np.int32)),
        frames,
        np.concatenate(labels, dtype=np.int32),
        renumbered[leaves],
    )


def _index(frames: list[Frame], frame: Frame) -> int:
    if frame not in frames:
        frames.append(frame)
    return frames.index(frame)


def _relabel(
    profile: Profile, frames: list[Frame], labels: NDArray[np.int32], leaves: NDArray[np.int32]
) -> Profile:
    tree = StackTree()
    nodes = tree.graft(profile.stack_parent, np.arange(len(labels), dtype=np.int32), labels)
    samples = profile.samples.copy()
    samples["stack"] = nodes[leaves]
    return replace(
        profile, frames=frames, stack_parent=tree.parents, stack_frame=tree.frames, samples=samples
    )
