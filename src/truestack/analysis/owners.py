"""Whose code each sample was running, and in which tier."""

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import Amount, ranked, sample_amounts, sum_by
from truestack.analysis.nodes import NO_NODE, innermost, is_managed, lookup, nodes_where
from truestack.model.frames import IDLE, Function, Kind, Owner
from truestack.model.profile import Profile

OWNERS = list(Owner)


def idle_samples(profile: Profile) -> NDArray[np.bool_]:
    """The samples in which a profiler that samples by the wall clock saw nothing running."""
    idle = nodes_where(profile, lambda function: function == IDLE.function)
    found: NDArray[np.bool_] = idle[profile.samples["stack"]]
    return found


def working_for(profile: Profile, owner: Owner) -> NDArray[np.bool_]:
    """Whether each sample is in the collector or the compiler, or in native code that it called."""
    leaves = profile.samples["stack"]
    owned = innermost(profile, lambda function: function.owner is owner)[leaves]
    inside: NDArray[np.bool_] = owned > innermost(profile, is_managed)[leaves]
    return inside


def running_nodes(profile: Profile) -> NDArray[np.int32]:
    """For each sample, its innermost node that is not internal, or `NO_NODE`."""
    nodes: NDArray[np.int32] = innermost(profile, lambda f: not f.internal)[
        profile.samples["stack"]
    ]
    return nodes


def sample_owners(profile: Profile) -> NDArray[np.int8]:
    """For each sample of a profile that is not folded, an index in `OWNERS`."""
    leaves = profile.samples["stack"]
    of_function = np.array([OWNERS.index(each.owner) for each in profile.functions], np.int8)
    of_node = of_function[profile.frame_function][profile.stack_frame]
    owners: NDArray[np.int8] = of_node[leaves]

    # An interpreter's handlers and stubs are how the function above them runs. CPython's are
    # native code; a JIT runtime's native code is a service that the function called.
    running = running_nodes(profile)
    in_stub = nodes_where(profile, _is_stub)[leaves]
    for_caller = lookup(nodes_where(profile, lambda f: f.kind is Kind.PYTHON), running, False)
    for_caller |= in_stub & lookup(nodes_where(profile, is_managed), running, False)
    owners[for_caller] = of_node[running[for_caller]]

    in_kernel = owners == OWNERS.index(Owner.KERNEL)
    for owner in (Owner.COMPILER, Owner.GC):
        owners[working_for(profile, owner) & ~in_kernel] = OWNERS.index(owner)
    return owners


def owner_split(profile: Profile) -> dict[Owner, Amount]:
    """The owners that have samples, heaviest first. Idle samples belong to none."""
    busy = ~idle_samples(profile)
    sums = sum_by(sample_owners(profile)[busy], sample_amounts(profile)[busy], len(OWNERS))
    return {OWNERS[index]: amount for index, amount in ranked(sums)}


def tier_split(profile: Profile) -> dict[str, Amount]:
    """The tiers in which managed functions did their own work, heaviest first."""
    tiers: dict[str, int] = {}
    of_frame = [
        tiers.setdefault(frame.tier, len(tiers)) if frame.tier else NO_NODE
        for frame in profile.frames
    ]
    of_sample = lookup(np.array(of_frame, np.int32)[profile.stack_frame], running_nodes(profile))
    counted = of_sample != NO_NODE
    counted &= ~working_for(profile, Owner.COMPILER) & ~working_for(profile, Owner.GC)
    sums = sum_by(of_sample[counted], sample_amounts(profile)[counted], len(tiers))
    names = list(tiers)
    return {names[index]: amount for index, amount in ranked(sums)}


def _is_stub(function: Function) -> bool:
    return function.internal and function.kind is not Kind.NATIVE
