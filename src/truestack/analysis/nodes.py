"""Facts about the nodes of a profile's stack tree, as arrays."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from truestack.analysis.sharing import per_profile
from truestack.model.frames import Function, Kind, Owner
from truestack.model.passes import nearest
from truestack.model.profile import Profile

NO_NODE = -1

_MANAGED_KINDS = frozenset({Kind.JS, Kind.PYTHON, Kind.WASM, Kind.JIT})


class FrameState(NamedTuple):
    tier: str | None
    inlined: bool
    unsure: str | None
    awaits: bool


def is_managed(function: Function) -> bool:
    """Whether a runtime runs this function, as opposed to being made of it."""
    return function.kind in _MANAGED_KINDS and not function.internal


@per_profile
def node_functions(profile: Profile) -> NDArray[np.int32]:
    """For each node, the index of its function in `profile.functions`."""
    return profile.frame_function.take(profile.stack_frame)


def of_nodes(profile: Profile, of_functions: NDArray[Any]) -> NDArray[Any]:
    return of_functions.take(profile.frame_function).take(profile.stack_frame)


def functions_where(profile: Profile, test: Callable[[Function], object]) -> NDArray[np.bool_]:
    return np.fromiter(map(test, profile.functions), np.bool_, len(profile.functions))


def nodes_where(profile: Profile, test: Callable[[Function], object]) -> NDArray[np.bool_]:
    return of_nodes(profile, functions_where(profile, test))


def innermost(profile: Profile, test: Callable[[Function], object]) -> NDArray[np.int32]:
    """For each node, the innermost node of its stack whose function passes, or `NO_NODE`."""
    return nearest(profile.stack_parent, nodes_where(profile, test))


@per_profile
def innermost_managed(profile: Profile) -> NDArray[np.int32]:
    return innermost(profile, is_managed)


@per_profile
def inside(profile: Profile, owner: Owner) -> NDArray[np.bool_]:
    """Whether each node has this owner, or is native code that such a node called."""
    owned = innermost(profile, lambda function: function.owner is owner)
    other_work = np.maximum(innermost_managed(profile), innermost(profile, is_runtime_service))
    is_inside: NDArray[np.bool_] = owned > other_work
    return is_inside


def is_runtime_service(function: Function) -> bool:
    """A runtime's native function that is no mere machinery: what it calls works for the runtime.

    Format 1, which had no owner for the profiler, saved a runtime's logging so.
    """
    is_native_runtime = function.owner is Owner.RUNTIME and function.kind is Kind.NATIVE
    return is_native_runtime and not function.internal


@per_profile
def node_roles(profile: Profile) -> NDArray[np.int8]:
    return of_nodes(profile, np.fromiter(map(profile.traits.role, profile.functions), np.int8))


def first_below(
    parents: NDArray[np.int32], marked: NDArray[np.bool_], tops: NDArray[np.int32]
) -> NDArray[np.bool_]:
    """The marked nodes with no other between them and their node in `tops`, if they have one."""
    found: NDArray[np.bool_] = lookup(nearest(parents, marked), parents) < tops
    return found & marked


@per_profile
def leaves_of(profile: Profile) -> NDArray[np.intp]:
    """For each sample, its innermost node."""
    return profile.samples["stack"].astype(np.intp)


@per_profile
def frame_states(profile: Profile) -> tuple[list[FrameState], NDArray[np.int32]]:
    """The few distinct states that frames are in, and each node's index among them."""
    of_frames = list(map(attrgetter(*FrameState._fields), profile.frames))
    numbers = {state: number for number, state in enumerate(dict.fromkeys(of_frames))}
    indexes = np.fromiter(map(numbers.__getitem__, of_frames), np.int32, len(of_frames))
    return list(map(FrameState._make, numbers)), indexes.take(profile.stack_frame)


def by_state(
    profile: Profile, value: Callable[[FrameState], int], dtype: DTypeLike
) -> NDArray[Any]:
    """For each node, a value that follows from its frame's state."""
    states, of_node = frame_states(profile)
    return np.array(list(map(value, states)), dtype).take(of_node)


def lookup(values: NDArray[Any], nodes: NDArray[Any], missing: int = NO_NODE) -> NDArray[Any]:
    """`values[nodes]`, with `missing` for `NO_NODE`."""
    if not len(values):
        return np.full(len(nodes), missing, values.dtype)
    found = values.take(nodes)
    found[nodes == NO_NODE] = missing
    return found
