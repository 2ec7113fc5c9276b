"""Makes each allocated sample end where its memory was taken, and marks how sure that is."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from truestack import agents
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import OUTSIDE_HEAP, Frame, Kind, Owner
from truestack.model.metrics import FOLDED
from truestack.model.passes import nearest
from truestack.pipeline.hooks.allocations import allocation_reasons
from truestack.runtimes.v8.code import MAGLEV, TURBOFAN

_SHARE_WORTH_A_NOTE, _PLACES_IN_A_NOTE = 0.02, 3
# What optimized code calls, through one builtin, when it has run out of room.
_SLOW_PATHS = {f"v8::internal::Runtime_AllocateIn{age}Generation" for age in ("Young", "Old")}
# As VERSION in agents/native/versions.h.
_PLACES_ALLOCATIONS_FROM = 12_000_000


def _is_allocator(frame: Frame) -> bool:
    """Whether it may be left off the end of a stack: it is ours, or V8's way to our observer."""
    function = frame.function
    if (function.module or "").endswith(agents.PRELOAD_NAME):
        return True
    # Where it must try again, V8 calls itself through a template of Abseil's.
    if function.kind is Kind.NATIVE and "v8::internal::HeapAllocator::" in function.name:
        return True
    return function.internal and function.owner is Owner.RUNTIME and frame.unsure is None


def cut_allocator(builder: ProfileBuilder, samples: NDArray[np.void], v8_version: int) -> None:
    parents, items = builder.stacks.parents.copy(), builder.stacks.frames.copy()
    stays = ~np.array(list(map(_is_allocator, builder.frames)), bool)[items] | (parents < 0)
    whole = samples["stack"].copy()
    samples["stack"] = nearest(parents, stays)[whole]
    if v8_version >= _PLACES_ALLOCATIONS_FROM:
        return
    is_slow_path = np.array([x.function.name in _SLOW_PATHS for x in builder.frames], bool)[items]
    above = np.append(parents, -1)
    callers = above[above[nearest(parents, is_slow_path)[whole]]]
    for node in np.unique(callers[callers == samples["stack"]]).tolist():
        if (frame := builder.frames[items[node]]).tier == TURBOFAN and not frame.unsure:
            doubted = builder.frame(frame._replace(unsure=allocation_reasons.PLACED_ROUGHLY))
            samples["stack"][callers == node] = builder.stacks.add([doubted], int(parents[node]))


def mark_off_heap(
    builder: ProfileBuilder, samples: NDArray[np.void], is_off_heap: NDArray[np.bool_]
) -> None:
    nodes, which = np.unique(samples["stack"][is_off_heap], return_inverse=True)
    marked = [builder.stacks.add([builder.frame(OUTSIDE_HEAP)], node) for node in nodes.tolist()]
    samples["stack"][is_off_heap] = np.array(marked, np.int32)[which]


def mark_folded(
    builder: ProfileBuilder, samples: NDArray[np.void], seems_folded: NDArray[np.bool_]
) -> None:
    """A builtin also takes the room for several objects at once, but they are all of one line."""
    items, label_sets = builder.stacks.frames, builder.label_sets
    places: Counter[str] = Counter()
    for row in np.flatnonzero(seems_folded).tolist():
        sample = samples[row]
        frame = builder.frames[items[sample["stack"]]]
        if frame.function.kind is Kind.JS and frame.tier in (MAGLEV, TURBOFAN):
            sample["labels"] = builder.labels(dict([*label_sets[sample["labels"]], FOLDED]))
            file = (frame.function.file or "").rpartition("/")[2]
            places[f"{frame.function.name} ({file}:{frame.line or '?'})"] += int(sample["value"])
    least = _SHARE_WORTH_A_NOTE * samples["value"].sum()
    if named := sorted(x for x, size in places.most_common(_PLACES_IN_A_NOTE) if size >= least):
        builder.note(allocation_reasons.folded(places=tuple(named)))
