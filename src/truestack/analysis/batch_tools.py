"""Tells a tool that does a job and exits, such as a compiler, from a program that is waited on.

Long turns and a growing heap are faults in a server, and are how such a tool works.
"""

import numpy as np

from truestack.analysis.hotspots import USER_OWNERS
from truestack.analysis.nodes import NO_NODE, innermost, lookup, nodes_where
from truestack.analysis.sharing import per_profile
from truestack.analysis.sync_calls import serving_threads
from truestack.analysis.thread_states import main_thread, runs_program, thread_states
from truestack.model.frames import Owner
from truestack.model.passes import nearest
from truestack.model.profile import Profile


@per_profile
def is_batch_tool(whole: Profile) -> bool:
    """It ended by itself, served no request, kept busy, and was driven by a package's code."""
    status = whole.run.exit_status
    if status is None or status < 0 or serving_threads(whole):
        return False
    return _kept_busy(whole) and _is_driven_by_packages(whole)


def _kept_busy(whole: Profile) -> bool:
    """The main thread may be idle while workers do the job."""
    states, main = thread_states(whole), main_thread(whole)
    work = sum(x.running + x.queued for thread, x in states.items() if runs_program(whole)[thread])
    return main is not None and work > states[main].idle


def _is_driven_by_packages(whole: Profile) -> bool:
    """Whether most samples enter a package before they enter the program's own code."""
    parents = whole.stack_parent
    users = innermost(whole, lambda function: function.owner in USER_OWNERS)
    is_entry = (users == np.arange(len(parents))) & (lookup(users, parents) == NO_NODE)
    entries = nearest(parents, is_entry)[whole.samples["stack"]]
    counts = whole.samples["count"] * (entries != NO_NODE)
    is_package = nodes_where(whole, lambda function: function.owner is Owner.DEPENDENCY)
    return bool(2 * counts[lookup(is_package, entries, False)].sum() > counts.sum())
