"""Imports folded stacks."""

import math
import re
from functools import cache

import numpy as np

from truestack.errors import FormatError
from truestack.formats.folded import FoldedReader
from truestack.formats.input import Input
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import TRUNCATED, UNKNOWN, Frame, Function, Kind, Owner
from truestack.model.profile import NO_PARENT, SAMPLE, End, Process, Profile, Run, Thread
from truestack.model.stack_tree import StackTree
from truestack.pipeline.importing.named_stacks import MARKERS, MAX_DEPTH, starts_at_entry
from truestack.pipeline.importing.printed_names import jit_frame, native_frame
from truestack.runtimes.cpython.owners import file_owner
from truestack.symbols.kernel import kernel_frame

_NOTE = (
    "Folded stacks hold no times, threads, tiers or deopts, and do not say which are whole: one"
    " counts as cut if it starts with an unknown function, or one that has callers elsewhere."
    " Import the recording that they were made from to see more."
)
_MAX_COUNT = int(np.iinfo(SAMPLE["count"]).max)
# flamegraph.pl's annotations, and async-profiler's for interpreted and C1-compiled Java.
_ANNOTATION = re.compile(r"(.+)_\[([kjiw01])\]")
_PY_SPY_FRAME = re.compile(r"(\S+) \((.+\.py|<[^()]+>)(?::(\d{1,9}))?\)")


def import_folded(source: Input) -> Profile:
    builder = ProfileBuilder(Run("folded", events=["samples"], notes=[_NOTE]))
    thread = builder.add_thread(Thread(builder.add_process(Process(None, None)), None, None))
    frame_id = cache(lambda name: builder.frame(_frame(name)))
    reader = FoldedReader()
    tree = StackTree()
    counts: dict[int, float] = {}
    for names, count in reader.stacks(source.text()):
        if len(names) > MAX_DEPTH:
            raise FormatError(f"a stack is deeper than the limit of {MAX_DEPTH:,} frames")
        node = tree.add(map(frame_id, names))
        counts[node] = counts.get(node, 0) + count
    if reader.skipped:
        builder.warn(f"Lines of {source.name} that have no count were skipped: {reader.skipped}.")

    scale = _scale(list(counts.values()))
    if scale != 1:
        builder.note(f"The file's counts were multiplied by {scale:g} to make samples of them.")
    parents, frames = tree.parents.tolist(), tree.frames.tolist()
    called = _called_under_another_root(parents, frames)
    # For each node: where it is in the profile, and how its stack ends.
    placed: list[tuple[int, End]] = []
    for parent, frame in zip(parents, frames, strict=True):
        if parent == NO_PARENT:
            root = builder.frames[frame]
            end = _end(root, frame in called)
            placed.append((builder.stack([] if root == TRUNCATED else [root], end), end))
        else:
            node, end = placed[parent]
            placed.append((builder.stacks.add([frame], node), end))
    for node, total in counts.items():
        if count := round(total * scale):
            builder.add_sample(0, 0, thread, placed[node][0], count=count, end=placed[node][1])
    return builder.build()


def _called_under_another_root(parents: list[int], frames: list[int]) -> set[int]:
    """A root that is called only below itself is recursive, which is no sign of a cut."""
    roots: list[int] = []
    for parent, frame in zip(parents, frames, strict=True):
        roots.append(frame if parent == NO_PARENT else roots[parent])
    return {frame for frame, root in zip(frames, roots, strict=True) if frame != root}


def _end(root: Frame, has_callers: bool) -> End:
    is_cut = root == TRUNCATED or root.function.name.startswith(UNKNOWN[:-1]) or has_callers
    return End.NOT_RECORDED if is_cut and not starts_at_entry([root]) else End.ROOT


def _scale(counts: list[float]) -> float:
    """The power of ten that makes fractions whole, or brings cycle counts into range."""
    largest = max(counts, default=0)
    wanted = next((n for n in range(6) if all(round(c, n) == round(c, 6) for c in counts)), 6)
    room = math.floor(math.log10(_MAX_COUNT / largest)) if largest else 0
    return float(10 ** min(wanted, room))


def _frame(name: str) -> Frame:
    if name in MARKERS:
        return MARKERS[name]
    if name == "[truncated]":
        return TRUNCATED
    if annotated := _ANNOTATION.fullmatch(name):
        if annotated[2] == "k":
            return kernel_frame(annotated[1])
        return jit_frame(annotated[1])._replace(inlined=annotated[2] == "i")
    if python := _PY_SPY_FRAME.fullmatch(name):
        function = Function(python[1], Kind.PYTHON, file_owner(python[2]), python[2])
        return Frame(function, int(python[3] or 0) or None)
    if (known := jit_frame(name)).function.kind is not Kind.JIT:
        return known
    # Nothing says that it is a library's, so it is shown among the user's own functions.
    frame = native_frame(name or UNKNOWN, None)
    if frame.function.owner is Owner.NATIVE:
        return Frame(frame.function._replace(owner=Owner.OWN))
    return frame
