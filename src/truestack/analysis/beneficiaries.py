"""Finds whom a loader or a background compiler worked for, which its stack does not say.

The answer is whatever appeared next: a module's top level, or a function's new code. It is added
as the sample's innermost frame. Such stacks are for charging time, and no view may show them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.doubt_reasons import MODULE_GUESSED
from truestack.analysis.folding import COMPILER
from truestack.analysis.hotspots import USER_OWNERS
from truestack.analysis.nodes import (
    NO_NODE,
    innermost,
    innermost_managed,
    inside,
    leaves_of,
    lookup,
    node_functions,
    node_roles,
)
from truestack.analysis.overhead import profiler_samples
from truestack.model.adoption import is_evaluated
from truestack.model.events import END_OF_TIME
from truestack.model.frames import (
    GARBAGE_COLLECTOR,
    INTERPRETER,
    Frame,
    Function,
    Kind,
    Owner,
    marker,
)
from truestack.model.packages import package_of
from truestack.model.passes import nearest
from truestack.model.profile import Profile
from truestack.model.traits import Role

# Stands for a module that is not known.
LOADER = marker("(loading modules)")

_FOR_OTHER_MODULES = (Role.PREPARES_MODULE, Role.LINKS_MODULES)
_LOADER_ROLES = (*_FOR_OTHER_MODULES, Role.LOADS_FOR_IMPORTER)
# How long before its code appears a compiler's sample can have been taken.
_REACH_NS = 2_000_000_000

_Samples = NDArray[np.intp]
# Without a frame, samples stay as they are.
_Found = Iterator[tuple[_Samples, Frame | None]]


class _Events(NamedTuple):
    """The compilations of one kind in one process, in order."""

    times: NDArray[np.int64]
    functions: list[Function]


def with_beneficiaries(profile: Profile) -> Profile:
    """Samples keep their order, and nodes their indexes."""
    frames, numbers = list(profile.frames), dict[Frame, int]()
    chosen = np.full(len(profile.samples), NO_NODE, np.int64)
    for group, frame in (*_loaded(profile), *_compiled(profile)):
        chosen[group] = numbers.setdefault(frame, len(frames) + len(numbers)) if frame else NO_NODE
    moved = np.flatnonzero(chosen != NO_NODE)
    if not len(moved):
        return profile
    frames += [*numbers, COMPILER, GARBAGE_COLLECTOR]
    keys = leaves_of(profile)[moved] * len(frames) + chosen[moved]
    pairs, pair_of_sample = np.unique(keys, return_inverse=True)
    leaves, added = np.divmod(pairs, len(frames))
    # A second new node keeps the compiler or the collector as what the time went on.
    collects = inside(profile, Owner.GC)[leaves]
    served = np.flatnonzero(inside(profile, Owner.COMPILER)[leaves] | collects)
    first = len(profile.stack_parent)
    ends = first + np.arange(len(pairs))
    ends[served] = first + len(pairs) + np.arange(len(served))
    samples = profile.samples.copy()
    samples["stack"][moved] = ends[pair_of_sample]
    services = len(frames) - 2 + collects[served]
    return replace(
        profile,
        frames=frames,
        stack_parent=np.concatenate([profile.stack_parent, leaves, first + served], dtype=np.int32),
        stack_frame=np.concatenate([profile.stack_frame, added, services], dtype=np.int32),
        samples=samples,
    )


def is_users(function: Function) -> bool:
    """Whether it is the program's own or a package's, be that an addon's."""
    return function.owner in USER_OWNERS or package_of(function) is not None


def loader_samples(profile: Profile) -> NDArray[np.bool_]:
    """Whether each is of a loader's work for a module that is not on its stack."""
    return np.isin(_loader_work(profile)[2], _FOR_OTHER_MODULES)


def _loader_work(profile: Profile) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.int8]]:
    """For each node the innermost loader and user, and for each sample a running loader's role."""
    roles = node_roles(profile)
    loader = nearest(profile.stack_parent, np.isin(roles, _LOADER_ROLES))
    user = innermost(profile, is_users)
    # A module of the runtime's library, with all that it loads, is a part of its importer.
    in_library = nearest(profile.stack_parent, roles == Role.TOP_LEVEL) > user
    role = np.where((loader > user) & ~in_library, lookup(roles, loader), np.int8(Role.NONE))
    return loader, user, role[leaves_of(profile)]


def _loaded(profile: Profile) -> _Found:
    """A loader's samples, with their module's top level. A later answer replaces an earlier."""
    loader, user, role = _loader_work(profile)
    works = np.isin(role, _FOR_OTHER_MODULES)
    if not works.any():
        return
    prepares, is_programs = role == Role.PREPARES_MODULE, ~profiler_samples(profile)
    yield np.flatnonzero(works & is_programs), LOADER

    threads = profile.samples["thread"]
    logged = _events(profile, INTERPRETER, only_top_levels=True)
    on_loaders = np.flatnonzero(np.isin(threads, np.unique(threads[works])))
    unlogged = []
    for process, of_process in _grouped(on_loaders, _processes(profile, on_loaders)):
        preparing = of_process[prepares[of_process]]
        for thread, own in _grouped(of_process, threads[of_process]):
            samples = own[prepares[own] & is_programs[own]]
            after = _next_of(own[~prepares[own]], samples)
            if (events := logged.get(process)) is None:
                unlogged.append((samples, after))
                continue
            # The log does not say which thread compiled a module.
            of_rivals = preparing[threads[preparing] != thread]
            yield from _by_next_module(profile, samples, after, events, of_rivals)
            samples = own[works[own] & ~prepares[own] & is_programs[own]]
            after = _next_of(own[~works[own]], samples)
            yield from _by_next_module(profile, samples, after, events, of_rivals, links=True)
    if unlogged:
        samples, after = np.concatenate(unlogged, axis=1)
        yield from _by_next_sample(profile, samples, after, loader, user)


def _next_of(others: _Samples, samples: _Samples) -> _Samples:
    """For each sample, the first of `others` that comes after it, or `NO_NODE`."""
    return np.append(others, NO_NODE).take(np.searchsorted(others, samples))


def _by_next_module(
    profile: Profile,
    samples: _Samples,
    after: _Samples,
    events: _Events,
    of_rivals: _Samples,
    *,
    links: bool = False,
) -> _Found:
    """The next that was compiled, if that came before the thread was seen at other work, `after`.

    What `links` modules may be for the last one as well, so the two must be of one package.
    """
    times = profile.samples["time_ns"]
    following = np.searchsorted(events.times, times[samples])
    is_known = np.append(events.times, END_OF_TIME)[following] < lookup(times, after, END_OF_TIME)
    contested = set(np.searchsorted(events.times, times[of_rivals]).tolist())
    for index, group in _grouped(samples[is_known], following[is_known]):
        if not links or (index and _shared_by(events.functions[index - 1 : index + 1])):
            doubt = MODULE_GUESSED if index in contested else None
            yield group, Frame(events.functions[index], unsure=doubt)


def _by_next_sample(
    profile: Profile,
    samples: _Samples,
    after: _Samples,
    loader: NDArray[np.int32],
    user: NDArray[np.int32],
) -> _Found:
    """Without a log: the module that is next seen running under the same caller.

    One whose top level is too short to be sampled thus passes its time to the next.
    """
    parents, leaves = profile.stack_parent, leaves_of(profile)
    is_top = node_roles(profile) == Role.TOP_LEVEL
    tops, importers = nearest(parents, is_top), user[leaves[samples]]
    found = lookup(tops, lookup(leaves, after))
    # The next sample may be in the imports of that module already.
    while (deeper := (above := lookup(tops, lookup(parents, found))) > importers).any():
        found = np.where(deeper, above, found)
    is_known = (found != NO_NODE) & (lookup(user, lookup(parents, found)) == importers)
    is_known &= lookup(loader, found) > importers
    for index, group in _grouped(samples[is_known], node_functions(profile)[found[is_known]]):
        module = profile.functions[index]
        yield group, Frame(module, unsure=MODULE_GUESSED) if is_users(module) else None


def _compiled(profile: Profile) -> _Found:
    """The samples of background compilers, with the function or else the package that got code."""
    job_of = [profile.traits.background_job(each) for each in profile.functions]
    leaves, parents = leaves_of(profile), profile.stack_parent
    for job in filter(None, dict.fromkeys(job_of)):
        is_job = np.array([each == job for each in job_of])[node_functions(profile)]
        within = (nearest(parents, is_job) != NO_NODE) & (innermost_managed(profile) == NO_NODE)
        samples = np.flatnonzero(within[leaves] & ~profiler_samples(profile))
        by_process = _grouped(samples, _processes(profile, samples))
        if job == Kind.WASM:
            wasm = _sampled_wasm(profile)
            yield from ((group, _shared_by(wasm[process])) for process, group in by_process)
            continue
        events = _events(profile, job)
        for process, group in by_process:
            if process in events:
                yield from _by_next_code(profile, group, events[process])


def _by_next_code(profile: Profile, samples: _Samples, events: _Events) -> _Found:
    """While several threads compile, the next code is as likely another's. So each of them is a
    candidate, and only what the candidates have in common is known."""
    times = profile.samples["time_ns"][samples]
    following = np.searchsorted(events.times, times)
    is_near = np.append(events.times, END_OF_TIME)[following] - times <= _REACH_NS
    for index, group in _grouped(samples[is_near], following[is_near]):
        busy = len(set(profile.samples["thread"][group].tolist()))
        candidates = events.functions[index : index + busy]
        frame = Frame(candidates[0]) if busy == 1 else _shared_by(candidates)
        if frame and frame.function.owner in USER_OWNERS and not _is_orphan(frame.function):
            yield group, frame


def _is_orphan(function: Function) -> bool:
    return function.package is None and is_evaluated(function)


def _shared_by(functions: Sequence[Function]) -> Frame | None:
    """A marker for the one package that all of these are in."""
    packages = set(map(package_of, functions))
    if len(packages) != 1 or None in packages:
        return None
    return Frame(COMPILER.function._replace(owner=Owner.DEPENDENCY, package=packages.pop()))


def _sampled_wasm(profile: Profile) -> defaultdict[int, list[Function]]:
    """By process."""
    nodes = innermost(profile, lambda function: function.kind is Kind.WASM)[leaves_of(profile)]
    samples, functions = np.flatnonzero(nodes != NO_NODE), node_functions(profile)
    found = defaultdict(list)
    for process, group in _grouped(samples, _processes(profile, samples)):
        found[process] = [profile.functions[index] for index in np.unique(functions[nodes[group]])]
    return found


def _processes(profile: Profile, samples: _Samples) -> NDArray[np.intp]:
    of_thread = np.array([thread.process for thread in profile.threads], np.intp)
    return of_thread.take(profile.samples["thread"][samples])


def _events(profile: Profile, tier: str, *, only_top_levels: bool = False) -> dict[int, _Events]:
    """By process."""
    # A compilation does not know who has adopted its function.
    adopted = {
        each._replace(owner=Owner.OWN, package=None): each
        for each in profile.functions
        if each.package and is_evaluated(each)
    }
    times, functions, role = defaultdict(list), defaultdict(list), profile.traits.role
    for each in profile.compilations:
        if each.tier == tier and (not only_top_levels or role(each.function) is Role.TOP_LEVEL):
            times[each.process].append(each.time_ns)
            functions[each.process].append(adopted.get(each.function, each.function))
    return {key: _Events(np.array(times[key], np.int64), functions[key]) for key in times}


def _grouped(samples: _Samples, keys: NDArray[np.integer]) -> Iterator[tuple[int, _Samples]]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    return zip(distinct.tolist(), np.split(samples[order], starts)[1:], strict=True)
