"""The time that megamorphic accesses spend in finding their properties."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.hotspots import USER_OWNERS
from truestack.analysis.nodes import NO_NODE, innermost_managed, leaves_of, lookup, of_nodes
from truestack.model.frames import Frame
from truestack.model.passes import nearest
from truestack.model.profile import Profile
from truestack.model.shapes import SeenShapes, shapes_at
from truestack.model.traits import Lookup

_LOOKUPS = list(Lookup)


class Access(NamedTuple):
    # Only its function and its place.
    at: Frame
    is_by_key: bool
    shapes: SeenShapes | None


def slow_lookups(profile: Profile) -> tuple[list[Access], NDArray[np.int32]]:
    """Those in the user's code, in order of place; and for each sample an index in them, or -1."""
    kinds = map(profile.traits.lookup, profile.functions)
    of_function = np.array([_LOOKUPS.index(each) if each else -1 for each in kinds], np.int8)
    of_node, leaves = of_nodes(profile, of_function), leaves_of(profile)
    looking = nearest(profile.stack_parent, of_node >= 0)[leaves]
    caller = innermost_managed(profile)[leaves]
    # A getter that the lookup calls is no part of it.
    is_slow = (looking > caller) & (caller != NO_NODE)
    pairs = profile.stack_frame[caller].astype(np.int64) * len(_LOOKUPS) + lookup(of_node, looking)
    distinct, of_slow = np.unique(pairs[is_slow], return_inverse=True)
    accesses = [
        _access(profile, profile.frames[pair // len(_LOOKUPS)], _LOOKUPS[pair % len(_LOOKUPS)])
        for pair in distinct.tolist()
    ]
    listed = list(dict.fromkeys(filter(None, accesses)))
    listed.sort(key=lambda each: (each.at.line or np.inf, each.at.column or 0, each.is_by_key))
    numbers = {access: number for number, access in enumerate(listed)}
    of_sample = np.full(len(leaves), -1, np.int32)
    of_sample[is_slow] = np.array([numbers[x] if x else -1 for x in accesses], np.int32)[of_slow]
    return listed, of_sample


def _access(profile: Profile, frame: Frame, kind: Lookup) -> Access | None:
    shapes = None if kind is Lookup.BY_KEY else shapes_at(profile.shapes, frame)
    is_megamorphic = kind is not Lookup.GENERAL or (shapes and shapes.is_megamorphic)
    if not is_megamorphic or frame.function.owner not in USER_OWNERS:
        return None
    return Access(Frame(*frame[:3]), kind is Lookup.BY_KEY, shapes)
