"""Makes blocked time of the waits that `perf record --off-cpu` writes.

A wait above perf's threshold is a sample at its end. All others are summed by thread and stack,
and written last, without a time. Before Linux 6.16, all are.
"""

from collections import Counter
from collections.abc import Container
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from truestack.errors import FormatError
from truestack.formats import perf_data_reasons as reasons
from truestack.formats.perf_data import PerfData
from truestack.model.builder import ProfileBuilder
from truestack.model.events import Batch, Exited, Mapped, Named, Samples
from truestack.model.frames import Frame, Kind
from truestack.model.metrics import Metric
from truestack.model.profile import Profile

# Their addresses are used again and again.
_GENERATED = (Kind.JS, Kind.PYTHON, Kind.WASM, Kind.JIT, Kind.REGEXP)


class OffCpu:
    """Reads the file once beforehand, since a process is forgotten long before its sums come."""

    def __init__(self, data: PerfData) -> None:
        self._events = [at for at, event in enumerate(data.events) if event.is_off_cpu]
        # The pid and tid of every thread that a record tells of.
        self._tasks: set[tuple[int, int]] = set()
        self._exits: dict[tuple[int, int], int] = {}
        self._execs: Counter[int] = Counter()
        self._last_time = 0
        for batch in data.batches() if self._events else ():
            self._last_time = int(batch.samples.rows["time"].max(initial=self._last_time))
            for event in sorted(batch.events, key=lambda each: each.time):
                self._last_time = max(self._last_time, event.time)
                if not isinstance(event, Mapped):
                    self._tasks.add((event.pid, event.tid))
                if isinstance(event, Exited):
                    self._exits[event.pid, event.tid] = event.time
                elif isinstance(event, Named) and event.by_exec:
                    self._execs[event.pid] += 1
                    self._exits.pop((event.pid, event.tid), None)
        self._sums = data.summed_waits if self._events else []

    def sums(self, event: int) -> list[Batch]:
        """To be fed first. Each sum is walked at its thread's last moment, as this event."""
        for rows, _ in self._sums:
            tasks = zip(rows["pid"].tolist(), rows["tid"].tolist(), strict=True)
            rows["time"] = [max(self._exits.get(x, self._last_time + 1) - 1, 0) for x in tasks]
            rows["event"] = event
        return [Batch([], Samples(*each), complete_until=0) for each in self._sums]

    def mend(self, rows: NDArray[np.void]) -> None:
        """perf's BPF program has written a wait's pid and tid in each other's places."""
        for row in np.flatnonzero(np.isin(rows["event"], self._events)).tolist():
            pid, tid = int(rows["pid"][row]), int(rows["tid"][row])
            if (pid, tid) not in self._tasks and (tid, pid) in self._tasks:
                rows["pid"][row], rows["tid"][row] = tid, pid

    @property
    def pids_of_several_programs(self) -> set[int]:
        return {pid for pid, count in self._execs.items() if count > 1}


def with_blocked_time(
    profile: Profile,
    is_single: NDArray[np.bool_],
    is_sum: NDArray[np.bool_],
    pids_of_several_programs: Container[int | None] = (),
) -> Profile:
    """The masks choose the waits among `profile.samples`."""
    if not (is_wait := is_single | is_sum).any():
        return profile
    rows = profile.samples.copy()
    if rows["value"].sum(dtype=np.float64) > 2**61:
        raise FormatError("its times span decades")
    rows["time_ns"][is_single] -= rows["value"][is_single]
    start = int(rows["time_ns"][~is_sum].min()) if not is_sum.all() else 0
    rows["time_ns"] = np.where(is_sum, 0, rows["time_ns"] - start)
    rows["metric"][is_wait], rows["event"][is_wait] = Metric.BLOCKED, 0
    run = profile.run
    run.started = run.started and run.started + start / 1e9
    run.wall_ns = max(int((rows["time_ns"] + rows["value"]).max()), run.wall_ns or 0) or None
    run.notes += [reasons.OFF_CPU, *[reasons.OFF_CPU_SUMMED] * bool(is_sum.any())]

    # A sum's addresses were looked up at one moment, and may have held other code before.
    builder = ProfileBuilder(run)
    labels = np.array([builder.frame(each) for each in profile.frames], np.int32)
    stacks = builder.stacks.graft(profile.stack_parent, profile.stack_frame, labels)[rows["stack"]]
    for row in np.flatnonzero(is_sum).tolist():
        pid = profile.processes[profile.threads[rows["thread"][row]].process].pid
        frames = profile.stack(rows["stack"][row])
        stacks[row] = builder.stack(_doubted(x, pid in pids_of_several_programs) for x in frames)
    rows["stack"] = stacks
    profile = replace(
        profile,
        frames=builder.frames,
        stack_parent=builder.stacks.parents,
        stack_frame=builder.stacks.frames,
        deopts=[x._replace(time_ns=x.time_ns - start) for x in profile.deopts],
        compilations=[x._replace(time_ns=x.time_ns - start) for x in profile.compilations],
    )
    return profile.holding(rows[np.argsort(rows["time_ns"], kind="stable")])


def _doubted(frame: Frame, was_another_program: bool) -> Frame:
    kind = frame.function.kind
    may_differ = kind in _GENERATED or (was_another_program and kind is not Kind.MARKER)
    return frame._replace(unsure=frame.unsure or reasons.OFF_CPU_UNDATED) if may_differ else frame
