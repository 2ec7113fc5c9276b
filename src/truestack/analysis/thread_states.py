"""Where each thread's wall time went, and which state explains a run."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.nodes import NO_NODE, innermost_managed
from truestack.analysis.sharing import per_profile
from truestack.model.profile import Profile
from truestack.model.wall_time import STATES, Quota

# Below this, start-up alone can look like waiting.
SHORTEST_WAIT_NS = 200_000_000
# Of a thread's wall time, and of the time for which it could have run.
_STARVED_SHARE_OF_WALL = 0.2
_STARVED_SHARE_OF_RUNNABLE = 0.3
_WRAPPED_SHARE = 0.7


class States(NamedTuple):
    """In nanoseconds, in the order of `wall_time.STATES`."""

    running: int = 0
    idle: int = 0
    blocked: int = 0
    queued: int = 0
    unseen: int = 0

    @property
    def wall(self) -> int:
        return sum(self)

    @property
    def is_starved(self) -> bool:
        return self.queued >= max(
            SHORTEST_WAIT_NS,
            _STARVED_SHARE_OF_WALL * self.wall,
            _STARVED_SHARE_OF_RUNNABLE * (self.running + self.queued),
        )


class Condition(StrEnum):
    """What held a run up. Each has its own cure."""

    COMPUTING = "computing"
    IDLE = "idle"
    BLOCKED = "blocked"
    STARVED = "starved"


@per_profile
def thread_states(profile: Profile) -> dict[int, States]:
    """By index in `profile.threads`, those that ran for longest first."""
    rows = profile.stretches
    sums = np.zeros((len(profile.threads), len(STATES)), np.int64)
    for column, state in enumerate(STATES):
        np.add.at(sums[:, column], rows["thread"], rows[f"{state}_ns"])
    order = np.argsort(-sums[:, 0], kind="stable")
    return {i: States(*sums[i].tolist()) for i in order.tolist() if sums[i].any()}


def is_main(profile: Profile, thread: int) -> bool:
    """Whether it is the first thread of its process."""
    tid = profile.threads[thread].tid
    return tid is not None and tid == profile.processes[profile.threads[thread].process].pid


def has_loop(profile: Profile, thread: int) -> bool:
    """For a thread of the program's. A pool's threads are idle too, and have none."""
    is_idle = thread_states(profile).get(thread, States()).idle > 0
    return is_idle or bool((profile.stalls["thread"] == thread).any())


@per_profile
def runs_program(profile: Profile) -> NDArray[np.bool_]:
    """For each thread, whether it was seen in managed code, as a runtime's helpers never are."""
    found = np.zeros(len(profile.threads), np.bool_)
    is_managed = innermost_managed(profile) != NO_NODE
    for rows in (profile.samples, profile.other_samples):
        found[rows["thread"][is_managed[rows["stack"]]]] = True
    return found


def is_wrapper(profile: Profile, thread: int) -> bool:
    """It serves nothing, and spends its life blocked while one later program runs."""
    states = thread_states(profile)
    own, process = states.get(thread, States()), profile.threads[thread].process
    if own.blocked < _WRAPPED_SHARE * (own.wall - own.queued) or own.idle > SHORTEST_WAIT_NS:
        return False
    return thread not in profile.stalls["thread"] and any(
        each.wall >= _WRAPPED_SHARE * own.blocked
        and profile.threads[other].process > process
        and is_main(profile, other)
        and (runs_program(profile)[other] or has_loop(profile, other))
        for other, each in states.items()
    )


def must_respond(profile: Profile, thread: int) -> bool:
    """A wrapper, or a worker that serves no requests, is where long and blocking work belongs."""
    if is_main(profile, thread):
        return not is_wrapper(profile, thread)
    return bool((profile.requests["thread"] == thread).any())


@per_profile
def main_thread(profile: Profile) -> int | None:
    """The first thread of the process that matters most, if its states are known.

    That is the one that was least idle, so not a launcher such as npm. A shell, which is blocked
    for as long as its command runs, has neither managed code nor a loop, and gives way.
    """
    states = thread_states(profile)
    firsts = [thread for thread in states if is_main(profile, thread)]
    if len(firsts) > 1:
        programs = [t for t in firsts if runs_program(profile)[t] or has_loop(profile, t)]
        if programs := [t for t in programs if not is_wrapper(profile, t)]:
            return max(programs, key=lambda thread: _occupied_ns(profile, thread))
    return next(iter(firsts), None)


def _occupied_ns(profile: Profile, thread: int) -> int:
    """A native helper, such as esbuild, parks its first thread on a lock while it has no work."""
    states = thread_states(profile)[thread]
    return states.wall - states.idle - (0 if runs_program(profile)[thread] else states.blocked)


def leading_thread(profile: Profile) -> int | None:
    """The main thread, or the busiest where filters have left that out."""
    main = main_thread(profile)
    return next(iter(thread_states(profile)), None) if main is None else main


def starved_thread(profile: Profile) -> int | None:
    """Of the threads that do the program's own work, the one that lacked a CPU for longest."""
    states, leading = thread_states(profile), leading_thread(profile)
    starved = [thread for thread, each in states.items() if each.is_starved]
    starved = [t for t in starved if t == leading or runs_program(profile)[t]]
    return max(starved, key=lambda thread: states[thread].queued, default=None)


def throttling(profile: Profile, whole: Profile, thread: int) -> Quota | None:
    """The cgroup's limit, if that accounts for most of the time for which a thread was queued.

    Throttling is counted for the whole run, so it is compared with the profile before filters.
    """
    quota, queued = profile.run.quota, thread_states(whole).get(thread, States()).queued
    return quota if quota and queued and 2 * quota.throttled_ns >= queued else None


def _work_beside(profile: Profile, thread: int) -> int:
    """Erlang's first thread sleeps for ever, and so outlasts even a scheduler that never rests.

    Others that are busy for half of that time therefore count as busy for all of it.
    """
    process = profile.threads[thread].process
    return 2 * sum(
        each.running + each.queued
        for other, each in thread_states(profile).items()
        if other != thread and profile.threads[other].process == process
    )


def condition(profile: Profile) -> Condition | None:
    """None where the states of threads are not known."""
    states, leading = thread_states(profile), leading_thread(profile)
    if leading is None:
        return None
    own, running = states[leading], sum(each.running for each in states.values())
    # A thread that waits while others work for it holds nothing up, unless it has a loop to turn.
    work = own.running if has_loop(profile, leading) else running
    if not (has_loop(profile, leading) or runs_program(profile)[leading]):
        work = max(work, _work_beside(profile, leading))
    is_blocked = own.blocked > max(work, own.idle, SHORTEST_WAIT_NS)
    starved = starved_thread(profile)
    if starved is not None and not (is_blocked and own.blocked > states[starved].queued):
        return Condition.STARVED
    if is_blocked:
        return Condition.BLOCKED
    is_idle = own.idle > max(own.wall / 2, running, SHORTEST_WAIT_NS)
    return Condition.IDLE if is_idle else Condition.COMPUTING
