"""Whose code each sample was running, and in which tier."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import Amount, ranked, sample_amounts, sum_by
from truestack.analysis.nodes import (
    NO_NODE,
    by_state,
    frame_states,
    functions_where,
    innermost,
    innermost_managed,
    inside,
    is_runtime_service,
    leaves_of,
    lookup,
    node_functions,
)
from truestack.analysis.overhead import profiler_samples
from truestack.analysis.sharing import per_profile
from truestack.model.frames import IDLE, Function, Kind, Owner
from truestack.model.profile import Profile

OWNERS = list(Owner)


@per_profile
def idle_samples(profile: Profile) -> NDArray[np.bool_]:
    """The samples in which a profiler that samples by the wall clock saw nothing running."""
    idle = profile.function_ids.get(IDLE.function, NO_NODE)
    found: NDArray[np.bool_] = node_functions(profile)[leaves_of(profile)] == idle
    return found


def working_for(profile: Profile, owner: Owner) -> NDArray[np.bool_]:
    """Whether each sample is in the collector or the compiler, or in native code that it called."""
    return inside(profile, owner).take(leaves_of(profile)) & ~profiler_samples(profile)


def own_work(profile: Profile, helpers: Callable[[Function], bool]) -> NDArray[np.int32]:
    """For each sample, the managed node that runs nothing but `helpers` below it, or `NO_NODE`."""
    leaves = leaves_of(profile)
    running = innermost(profile, lambda function: not helpers(function))[leaves]
    is_own = (running == innermost_managed(profile)[leaves]) & ~profiler_samples(profile)
    return np.where(is_own, running, NO_NODE)


def sample_owners(profile: Profile) -> NDArray[np.int8]:
    """For each sample of a profile that is not folded, an index in `OWNERS`."""
    functions, leaves = node_functions(profile), leaves_of(profile)
    running = innermost(profile, lambda function: not function.internal)[leaves]
    leaf, caller = functions[leaves], lookup(functions, running)
    of_function = np.array([OWNERS.index(each.owner) for each in profile.functions], np.int8)
    owners: NDArray[np.int8] = of_function[leaf]

    # An interpreter's handlers and stubs are how the function above them runs. Those of a
    # pure interpreter are native code; a JIT runtime's is a service that the function called.
    in_stub = functions_where(profile, is_stub)[leaf]
    interpreted = profile.traits.only_interpreted
    for_caller = lookup(functions_where(profile, lambda f: f.kind in interpreted), caller, False)
    for_caller |= in_stub & (running == innermost_managed(profile)[leaves])
    for_caller &= running != NO_NODE
    owners[for_caller] = of_function[caller[for_caller]]

    in_kernel = owners == OWNERS.index(Owner.KERNEL)
    in_service = innermost(profile, is_runtime_service)[leaves] != NO_NODE
    owners[in_service & ~in_kernel] = OWNERS.index(Owner.RUNTIME)
    for owner in (Owner.COMPILER, Owner.GC):
        owners[working_for(profile, owner) & ~in_kernel] = OWNERS.index(owner)
    owners[profiler_samples(profile)] = OWNERS.index(Owner.PROFILER)
    return owners


def owner_split(profile: Profile) -> dict[Owner, Amount]:
    """The owners that have samples, heaviest first. Idle samples belong to none."""
    busy = ~idle_samples(profile)
    sums = sum_by(sample_owners(profile)[busy], sample_amounts(profile)[busy], len(OWNERS))
    return {OWNERS[index]: amount for index, amount in ranked(sums)}


def tier_split(profile: Profile) -> dict[str, Amount]:
    """The tiers in which managed functions did their own work, heaviest first."""
    names = list(dict.fromkeys(state.tier for state in frame_states(profile)[0] if state.tier))
    of_node = by_state(
        profile, lambda each: names.index(each.tier) if each.tier else NO_NODE, np.int32
    )
    of_sample = lookup(of_node, own_work(profile, is_stub))
    counted = of_sample != NO_NODE
    sums = sum_by(of_sample[counted], sample_amounts(profile)[counted], len(names))
    return {names[index]: amount for index, amount in ranked(sums)}


def is_stub(function: Function) -> bool:
    """Whether this is a bytecode handler, an inline cache or the like."""
    return function.internal and function.kind is not Kind.NATIVE
