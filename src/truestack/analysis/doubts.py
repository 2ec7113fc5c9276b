"""Keeps gaps and doubts in sight when the frames that had them are hidden.

A gap is a frame that stands for a function without a name: it stays, as `(unresolved function)`.
Any other doubt passes to the hidden frame's callee, or to its caller where the stack ends.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import sample_amounts
from truestack.analysis.doubt_reasons import BESIDE_FOLDED
from truestack.analysis.nodes import NO_NODE, by_state, leaves_of, lookup, node_functions
from truestack.model.frames import UNRESOLVED, Frame, Function
from truestack.model.passes import nearest, outermost, subtree_sums
from truestack.model.profile import Profile
from truestack.model.reasons import as_reason
from truestack.model.traits import RuntimeTraits


def is_gap(frame: Frame, traits: RuntimeTraits) -> bool:
    """Whether this frame of a runtime's machinery is in the place of a function of the program."""
    return frame.unsure is not None and frame.function.name in traits.placeholders


def with_gaps_named(profile: Profile) -> Profile:
    traits = profile.traits
    gaps = [index for index, f in enumerate(profile.frames) if f.unsure and is_gap(f, traits)]
    if not gaps:
        return profile
    frames = list(profile.frames)
    for index in gaps:
        frames[index] = UNRESOLVED._replace(unsure=frames[index].unsure)
    return replace(profile, frames=frames)


def passed_on(doubt: str) -> str:
    """A hidden frame's doubt, as its neighbour tells it."""
    return doubt if as_reason(doubt).code == BESIDE_FOLDED.code else BESIDE_FOLDED(doubt=doubt)


def unsure_nodes(profile: Profile) -> NDArray[np.bool_]:
    return by_state(profile, lambda state: state.unsure is not None, np.bool_)


def hidden_doubts(profile: Profile, hidden: NDArray[np.bool_]) -> NDArray[np.int32]:
    """For each hidden node, the innermost unsure one since the last shown, or `NO_NODE`."""
    found = nearest(profile.stack_parent, unsure_nodes(profile) | ~hidden)
    return np.where(lookup(hidden, found, False), found, NO_NODE)


def with_doubts_of(
    profile: Profile, sources: NDArray[np.int32], labels: NDArray[np.int32], frames: list[Frame]
) -> NDArray[np.int32]:
    """Gives each label in `frames` that is sure the doubt of its source node. Extends `frames`."""
    chosen = np.flatnonzero((sources != NO_NODE) & (labels >= 0))
    if not len(chosen):
        return labels
    size = len(profile.frames)
    keys = labels[chosen].astype(np.int64) * size + profile.stack_frame[sources[chosen]]
    pairs, pair_of_label = np.unique(keys, return_inverse=True)
    numbers = {frame: number for number, frame in enumerate(frames)}
    marked = []
    for pair in pairs.tolist():
        frame, doubt = frames[pair // size], profile.frames[pair % size].unsure
        if frame.unsure is None and doubt is not None:
            frame = frame._replace(unsure=passed_on(doubt))
        marked.append(numbers.setdefault(frame, len(frames)))
        if marked[-1] == len(frames):
            frames.append(frame)
    labels = labels.copy()
    labels[chosen] = np.array(marked, np.int32)[pair_of_label]
    return labels


def unsure_shares(profile: Profile) -> dict[Function, float]:
    """The share of a function's total in which a frame of its is unsure, unless that is 0."""
    unsure = unsure_nodes(profile)
    if not unsure.any():
        return {}
    parents, functions, size = profile.stack_parent, node_functions(profile), len(profile.functions)
    own = np.bincount(leaves_of(profile), sample_amounts(profile)[:, 1], len(parents))
    below = subtree_sums(parents, own)
    total, part = (
        np.bincount(labels, below * outermost(parents, labels), size)[:size]
        for labels in (functions, np.where(unsure, functions, np.int32(size)))
    )
    return {profile.functions[i]: float(part[i] / total[i]) for i in np.flatnonzero(part)}
