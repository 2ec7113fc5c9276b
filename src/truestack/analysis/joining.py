"""Joins windows of one recording, which have their processes and threads in common."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from truestack.analysis.merge import merge
from truestack.model.profile import Process, Profile, Thread
from truestack.model.reasons import Reason, as_reason
from truestack.model.tables import TABLES


def join_windows(windows: Sequence[Profile]) -> Profile:
    """`windows` follow one another without a gap, oldest first."""
    joint = merge(windows, share_requests=True)
    if len(windows) == 1:
        return joint
    # A process or a thread may be renamed, and goes by its last name and title.
    processes: dict[object, Process] = {}
    for process in joint.processes:
        known = processes.get(_identity(process), process)
        processes[_identity(process)] = process._replace(title=process.title or known.title)
    numbers = {key: index for index, key in enumerate(processes)}
    process_of = [numbers[_identity(each)] for each in joint.processes]
    names = {(process_of[each.process], each.tid): each.name for each in joint.threads}
    titles = {(process_of[t.process], t.tid): t.title for t in joint.threads if t.title}
    threads = {key: index for index, key in enumerate(names)}
    thread_of = np.array([threads[process_of[t.process], t.tid] for t in joint.threads], np.int32)
    # The merge made these arrays, so nobody else holds them.
    for rows in (joint.samples, joint.other_samples, *(getattr(joint, name) for name in TABLES)):
        rows["thread"] = thread_of[rows["thread"]]
    run = replace(
        joint.run,
        exit_status=windows[-1].run.exit_status,
        loops_watched=any(window.run.loops_watched for window in windows),
        hooked_metrics=sorted({each for window in windows for each in window.run.hooked_metrics}),
        # The merge takes the rounding of each window's date for a pause.
        pauses={},
        # Not the merge's own, which would find fault with a window that has no process.
        warnings=once_each(each for window in windows for each in window.run.warnings),
    )
    return replace(
        joint,
        run=run,
        processes=list(processes.values()),
        threads=[Thread(*key, name, titles.get(key)) for key, name in names.items()],
        deopts=[each._replace(process=process_of[each.process]) for each in joint.deopts],
        compilations=[c._replace(process=process_of[c.process]) for c in joint.compilations],
    )


def _identity(process: Process) -> object:
    return process.pid, process.name, process.host


def once_each(warnings: Iterable[Reason]) -> list[Reason]:
    """Of those that differ only in a count, the last."""

    def subject(reason: Reason) -> object:
        if "count" not in reason.arguments:
            return reason
        return reason.code, *(each for each in reason.arguments.items() if each[0] != "count")

    return list({subject(as_reason(each)): each for each in warnings}.values())
