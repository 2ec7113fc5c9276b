"""A profile's tree of stacks as lists of frames, with ids that are the same on every host."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.model.profile import NO_PARENT

# Of all the stacks of a window. Only deep recursion comes near, and it must not fill the memory.
MOST_FRAMES = 1_000_000

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class StackLists(NamedTuple):
    """Stack `n` has the `frames` from `bounds[n]` to `bounds[n + 1]`, root first."""

    bounds: NDArray[np.int64]
    frames: NDArray[np.int32]
    # These lost their outer frames, and start with the frame `truncated`.
    is_cut: NDArray[np.bool_]


def stack_lists(
    parents: NDArray[np.int32], frames: NDArray[np.int32], leaves: NDArray[np.int32], truncated: int
) -> StackLists:
    levels: list[tuple[NDArray[np.int32], NDArray[np.int32]]] = []
    held = 0
    stacks, nodes = np.arange(len(leaves), dtype=np.int32), leaves
    while len(nodes) and (held < MOST_FRAMES or not levels):
        levels.append((stacks, frames[nodes]))
        held += len(nodes)
        goes_on = parents[nodes] != NO_PARENT
        stacks, nodes = stacks[goes_on], parents[nodes[goes_on]]
    levels.append((stacks, np.full(len(stacks), truncated, np.int32)))
    depths = np.bincount(np.concatenate([each for each, _ in levels]), minlength=len(leaves))
    bounds = np.concatenate([[0], np.cumsum(depths)])
    listed = np.empty(bounds[-1], np.int32)
    for height, (reaching, found) in enumerate(levels):
        listed[bounds[reaching + 1] - 1 - height] = found
    return StackLists(bounds, listed, np.isin(np.arange(len(leaves)), stacks))


def stack_ids(lists: StackLists, frame_hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
    """The sum of a hash of each frame and its depth. Changing it would split stored sums."""
    starts = lists.bounds[:-1]
    if not len(starts):
        return np.zeros(0, np.int64)
    values = np.arange(len(lists.frames), dtype=np.uint64)
    values -= np.repeat(starts.astype(np.uint64), np.diff(lists.bounds))
    values *= _GOLDEN
    values += frame_hashes[lists.frames]
    return np.add.reduceat(mixed(values), starts).view(np.int64)


def mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finalizer, in place."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    values ^= values >> np.uint64(31)
    return values
