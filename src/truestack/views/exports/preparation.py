"""Reduces a profile to what one export should hold."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.doubts import unsure_nodes
from truestack.analysis.folding import fold_internals
from truestack.analysis.merge import has_mixed_rates
from truestack.analysis.nodes import nodes_where
from truestack.analysis.selection import event_counts, one_event, with_samples
from truestack.model.frames import UNKNOWN, UNRESOLVED, Frame, marker
from truestack.model.metrics import Metric, Unit
from truestack.model.passes import subtree_sums
from truestack.model.profile import NO_PARENT, Profile
from truestack.views.exports.catalog import FORMATS, Format

_UNSURE = marker("(unsure)")
# Renaming an async frame would split its function's time in two.
_ASYNC = marker("(async)")


def prepare(profile: Profile, name: str, *, internals: bool, source: bool) -> Profile:
    return prepare_for(profile, FORMATS[name], internals=internals, source=source)


def prepare_for(profile: Profile, form: Format, *, internals: bool, source: bool) -> Profile:
    if form.one_event:
        profile = one_event(profile)
    if form.all_memory and profile.metric.unit is Unit.BYTES:
        memory = [profile.showing(each).samples for each in Metric if each.unit is Unit.BYTES]
        profile = with_samples(profile, np.concatenate(memory))
    if not source:
        profile = replace(profile, sources={})
    if form.every_frame:
        return profile
    profile = profile if internals else fold_internals(profile)
    awaits = np.array([frame.awaits for frame in profile.frames], np.bool_)
    profile = _with_marker_above(profile, awaits[profile.stack_frame], _ASYNC)
    return without_unused(_with_doubts_as_frames(profile) if form.bare_frames else profile)


def remarks(profile: Profile, name: str) -> list[str]:
    """What a user would not expect of this profile in this format."""
    said = []
    events = [profile.event_names[event] for event in event_counts(profile)]
    if FORMATS[name].one_event and len(events) > 1:
        others = ", ".join(map(repr, events[1:]))
        said.append(f"{name} holds one event, here {events[0]!r}; --event chooses among {others}")
    if FORMATS[name].mixed_rates and has_mixed_rates(profile):
        said.append(f"the runs have different rates, so {FORMATS[name].mixed_rates}")
    if profile.metric is not Metric.CPU:
        form = FORMATS[name]
        if fate := form.memory if profile.metric.unit is Unit.BYTES else form.waits:
            said.append(f"this is {profile.metric.title}: {fate}")
    return said


def _with_doubts_as_frames(profile: Profile) -> Profile:
    """Puts a marker above each unsure frame whose name does not say so."""
    nameless = nodes_where(profile, lambda each: each.name in (UNRESOLVED.function.name, UNKNOWN))
    return _with_marker_above(profile, unsure_nodes(profile) & ~nameless, _UNSURE)


def _with_marker_above(profile: Profile, marked: NDArray[np.bool_], sign: Frame) -> Profile:
    if not marked.any():
        return profile
    places = np.cumsum(1 + marked, dtype=np.int32) - 1
    parents = np.arange(-1, places[-1], dtype=np.int32)
    callers = profile.stack_parent
    parents[places - marked] = np.where(callers == NO_PARENT, NO_PARENT, places[callers])
    stack_frame = np.full(len(parents), len(profile.frames), np.int32)
    stack_frame[places] = profile.stack_frame
    samples = profile.samples.copy()
    samples["stack"] = places[samples["stack"]]
    frames = [*profile.frames, sign]
    return replace(
        profile, frames=frames, stack_parent=parents, stack_frame=stack_frame, samples=samples
    )


def without_unused(profile: Profile) -> Profile:
    """Viewers list every function and node that they are given, sampled or not."""
    parents = profile.stack_parent
    used = subtree_sums(parents, np.bincount(profile.samples["stack"], minlength=len(parents))) > 0
    numbers = np.cumsum(used, dtype=np.int32) - 1
    frames, stack_frame = np.unique(profile.stack_frame[used], return_inverse=True)
    samples = profile.samples.copy()
    samples["stack"] = numbers[samples["stack"]]
    return replace(
        profile,
        frames=[profile.frames[frame] for frame in frames.tolist()],
        stack_parent=np.where(parents == NO_PARENT, NO_PARENT, numbers[parents])[used],
        stack_frame=stack_frame.astype(np.int32),
        samples=samples,
    )
