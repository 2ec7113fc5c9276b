"""Facts about the nodes of a profile's stack tree, as arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.passes import nearest
from truestack.model.frames import Function, Kind
from truestack.model.profile import Profile

NO_NODE = -1

_MANAGED_KINDS = frozenset({Kind.JS, Kind.PYTHON, Kind.WASM, Kind.JIT})


def is_managed(function: Function) -> bool:
    """Whether a runtime runs this function, as opposed to being made of it."""
    return function.kind in _MANAGED_KINDS and not function.internal


def node_functions(profile: Profile) -> NDArray[np.int32]:
    """For each node, the index of its function in `profile.functions`."""
    return profile.frame_function[profile.stack_frame]


def nodes_where(profile: Profile, test: Callable[[Function], object]) -> NDArray[np.bool_]:
    passed = np.fromiter(map(test, profile.functions), np.bool_, len(profile.functions))
    return passed[profile.frame_function].take(profile.stack_frame)


def innermost(profile: Profile, test: Callable[[Function], object]) -> NDArray[np.int32]:
    """For each node, the innermost node of its stack whose function passes, or `NO_NODE`."""
    return nearest(profile.stack_parent, nodes_where(profile, test))


def lookup(values: NDArray[Any], nodes: NDArray[np.int32], missing: int = NO_NODE) -> NDArray[Any]:
    """`values[nodes]`, with `missing` for `NO_NODE`."""
    return np.append(values, np.array(missing, values.dtype)).take(nodes)
