"""Gives code without a path, which would tell its owner, to the code that calls it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from truestack.model.frames import Function, Kind, Owner
from truestack.model.packages import package_of
from truestack.model.passes import nearest
from truestack.model.profile import Profile


def is_pathless_wasm(function: Function) -> bool:
    return function.kind is Kind.WASM and (function.file or "wasm:").startswith("wasm:")


def is_evaluated(function: Function) -> bool:
    """Whether it was made from a string that has no name."""
    return (function.file or "").startswith("<eval ")


def with_adopted(
    profile: Profile, is_orphan: Callable[[Function], bool], owners: tuple[Owner, ...]
) -> Profile:
    """Each orphan gets the owner and package of the nearest script above it, if that has `owners`.

    That is decided for each call, because the numbered functions of two modules have equal names.
    """
    functions = [frame.function for frame in profile.frames]
    orphans = np.array([each.owner is Owner.OWN and is_orphan(each) for each in functions])
    if not orphans.any():
        return profile
    of_node = profile.stack_frame
    # Python reaches all WebAssembly through the package of its engine, which thus owns none.
    scripts = np.array([each.kind is Kind.JS for each in functions]) & ~orphans
    callers = nearest(profile.stack_parent, scripts[of_node])
    adopts = np.array([each.owner in owners for each in functions])
    nodes = np.flatnonzero(orphans[of_node] & (callers >= 0) & adopts[of_node[callers]])
    keys = of_node[nodes].astype(np.int64) * len(functions) + of_node[callers[nodes]]
    pairs, pair_of_node = np.unique(keys, return_inverse=True)
    numbers = {frame: number for number, frame in enumerate(profile.frames)}
    frames, adopted = list(profile.frames), []
    for pair in pairs.tolist():
        frame, caller = frames[pair // len(functions)], functions[pair % len(functions)]
        function = frame.function._replace(owner=caller.owner, package=package_of(caller))
        frame = frame._replace(function=function)
        adopted.append(numbers.setdefault(frame, len(frames)))
        if adopted[-1] == len(frames):
            frames.append(frame)
    of_node = of_node.copy()
    of_node[nodes] = np.array(adopted, np.int32)[pair_of_node]
    return replace(profile, frames=frames, stack_frame=of_node)
