"""The work that a program does only because it is profiled, which is never shown as its own."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.doubts import hidden_doubts, with_doubts_of
from truestack.analysis.nodes import (
    NO_NODE,
    functions_where,
    innermost,
    inside,
    is_managed,
    leaves_of,
    lookup,
    nodes_where,
    of_nodes,
)
from truestack.analysis.sharing import per_profile
from truestack.model.frames import UNRESOLVED, Function, Owner, marker
from truestack.model.passes import nearest
from truestack.model.profile import Profile

PROFILER = marker("(profiler)", Owner.PROFILER)


@per_profile
def _profiler_nodes(profile: Profile) -> NDArray[np.bool_]:
    """Whether each node is the profiler's, or was called for it.

    Our machine code may run the program's functions, as an evaluation hook does, and they stay
    the program's. A script of ours that does so is not given this owner, so all below one is ours.
    """
    parents = profile.stack_parent
    ours = functions_where(profile, lambda function: function.owner is Owner.PROFILER)
    starts: NDArray[np.bool_] = of_nodes(profile, ours)
    if not ours.any():
        return starts
    names = [function.name for function in profile.functions]
    for tests in profile.traits.calls_for_profiler:
        callers, callees = (
            of_nodes(profile, np.fromiter(map(test, names), np.bool_, len(names))) for test in tests
        )
        starts = starts | (callees & lookup(callers, parents, False))
    in_script = innermost(profile, lambda f: f.owner is Owner.PROFILER and is_managed(f))
    in_program = innermost(profile, lambda f: is_managed(f) or _is_unresolved(f))
    found: NDArray[np.bool_] = (nearest(parents, starts) > in_program) | (in_script != NO_NODE)
    return found


def profiler_samples(profile: Profile) -> NDArray[np.bool_]:
    return _profiler_nodes(profile).take(leaves_of(profile))


def with_profiler_apart(profile: Profile) -> Profile:
    """Ends each of the profiler's samples in `(profiler)`, under the code that set its work off.

    That is never the compiler or the collector, which only pass events on. Samples keep their
    order, and nodes their indexes.
    """
    moved = profiler_samples(profile)
    if moved.any():
        moved &= ~nodes_where(profile, lambda f: f == PROFILER.function)[leaves_of(profile)]
    if not moved.any():
        return profile
    parents, frames = profile.stack_parent, [*profile.frames, PROFILER]
    in_service = inside(profile, Owner.COMPILER) | inside(profile, Owner.GC)
    hidden = _profiler_nodes(profile) | (in_service & ~nodes_where(profile, _is_unresolved))
    leaves, leaf_of_sample = np.unique(leaves_of(profile)[moved], return_inverse=True)
    markers = np.full(len(leaves), len(frames) - 1, np.int32)
    markers = with_doubts_of(profile, hidden_doubts(profile, hidden)[leaves], markers, frames)
    samples = profile.samples.copy()
    samples["stack"][moved] = len(parents) + leaf_of_sample
    return replace(
        profile,
        frames=frames,
        stack_parent=np.concatenate([parents, nearest(parents, ~hidden)[leaves]]),
        stack_frame=np.concatenate([profile.stack_frame, markers]),
        samples=samples,
    )


def _is_unresolved(function: Function) -> bool:
    return function == UNRESOLVED.function
