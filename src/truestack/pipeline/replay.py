"""Turns batches of events into profiles: the one path for live and imported samples."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import count
from operator import attrgetter
from time import thread_time

import numpy as np
from numpy.typing import NDArray

from truestack.arch import Architecture
from truestack.cache import memo
from truestack.model.builder import ProfileBuilder
from truestack.model.events import (
    END_OF_TIME,
    KERNEL_PID,
    Batch,
    Exited,
    Forked,
    Mapped,
    Named,
    Samples,
    TaskEvent,
    WaitCopy,
)
from truestack.model.frames import TRUNCATED, UNRESOLVED, Frame
from truestack.model.profile import Process, Profile
from truestack.model.reports import Reports
from truestack.model.source_versions import SourceTexts
from truestack.pipeline import window
from truestack.pipeline.binaries import Binaries
from truestack.pipeline.binary import Binary
from truestack.pipeline.distributions import name_distributions
from truestack.pipeline.gauges.log import GaugeLog
from truestack.pipeline.hooks.hooks import Hooks
from truestack.pipeline.lost_frame_pointer import FramePointers
from truestack.pipeline.naming import UNKNOWN_CODE, KernelCode, marker_location, name_all
from truestack.pipeline.process import FollowedProcess
from truestack.pipeline.process_titles import with_scripts
from truestack.pipeline.slow_accesses import SlowAccesses
from truestack.pipeline.titles import Titles
from truestack.pipeline.waits.log import WaitLog
from truestack.pipeline.waits.sample import WAIT_EVENT
from truestack.pipeline.window import ProcessRecord
from truestack.runtimes.target import Host, Target
from truestack.unwind.walk import LocationTable, SampleQueue, Walker

# Samples wait for a jitdump that lags in its writer's buffer, until their copies take this much.
MOST_HELD_BYTES = 48 << 20
_FORCED_STEP_NS = 50_000_000
# A process's locations outlive a window unless they are more than this. Each takes a kilobyte.
MOST_LOCATIONS, MOST_LOCATIONS_IF_THRIFTY = 1 << 17, 1 << 14

# By pid, the processes that have had it, oldest first.
_Holders = dict[int, list[FollowedProcess]]


class Replay:
    """Plays a recording's events in order of time, and can `cut` a window from it at any point.

    It works at two moments. *Reading* is as far as the batches are complete: there, events start
    and end processes, sources are read to their ends, and each sample is given to the process that
    had its pid at its time. *Replay* follows, for each process apart: its code is changed and its
    samples are walked in order of time.

    A sample may be walked once all code that it can have hit is known. Later batches hold nothing
    before `complete_until`; sources are read after the samples were taken; and a source that lags
    says so with `known_until`. So replay goes up to the lesser of the two, or further only when
    waiting takes too much memory, and then late events mend what they can.

    A sample belongs to the window in which it is walked, and so to exactly one.
    """

    def __init__(
        self,
        builder: ProfileBuilder,
        arch: Architecture,
        new_target: Callable[[int, Target | None], Target],
        kernel: Callable[[int], Frame],
        *,
        build_ids: Mapping[str, bytes] | None = None,
        monotonic: bool = True,
        hostname: str | None = None,
        address_mask: int | None = None,
        hurries: bool = False,
        most_locations: int = MOST_LOCATIONS,
        waits: WaitLog | None = None,
        hooks: Hooks | None = None,
        gauges: GaugeLog | None = None,
    ) -> None:
        """`builder` takes the first window, and later ones start from its run as it is now.

        `new_target` gives the files of a pid; it gets those of the process that it came from.
        `kernel` names a kernel address. `monotonic` says that times are CLOCK_MONOTONIC's.
        `address_mask` is that of the recorded machine, where it is known.
        One that `hurries` names binaries only at a cut, since indexing one can take a second.
        """
        # The sink of the open window.
        self.builder = builder
        self._blank_run = deepcopy(builder.run)
        self._arch, self._new_target = arch, new_target
        self._monotonic, self._hostname = monotonic, hostname
        self._binaries, self._texts = Binaries(arch, build_ids or {}), SourceTexts()
        self._kernel_locations = LocationTable(KernelCode(kernel).locate)
        self._walker = Walker(
            arch._replace(address_mask=address_mask or arch.address_mask),
            self._kernel_locations,
            truncated=marker_location(TRUNCATED),
            unresolved=marker_location(UNRESOLVED),
            unknown=marker_location(UNKNOWN_CODE),
        )
        self._serials, self._titles = count(), Titles()
        # What has come early: from beyond the moment of reading.
        self._early_events: list[TaskEvent] = []
        self._early_samples: list[tuple[int, Samples]] = []
        self._read_until = 0
        # By pid, each process that runs at the moment of reading.
        self._running: dict[int, FollowedProcess] = {}
        # By pid, a stand-in for the process of samples that no event accounts for.
        self._unannounced: dict[int, FollowedProcess] = {}
        # All whose replay has not ended, parents first.
        self._followed: list[FollowedProcess] = []
        # Of the open window: its processes that have ended, and how many locations are named.
        self._closed: list[ProcessRecord] = []
        self._named = 0
        self._hurries, self._waits, self._hooks = hurries, waits, hooks
        self._gauges, self._most_locations = gauges, most_locations
        self._slow_accesses = SlowAccesses()
        self._frame_pointers = FramePointers(arch)
        # The CPU time that the last batch took before any sample was walked.
        self.reading_seconds = 0.0

    @property
    def replayed_until(self) -> int:
        """No later window holds a sample from before this time."""
        return min([self._read_until, *(each.timeline.oldest_sample for each in self._followed)])

    def take_discoveries(self) -> int:
        return sum(source.take_discoveries() for each in self._followed for source in each.sources)

    def feed(self, batch: Batch) -> None:
        began = thread_time()
        self.builder.run.lost += batch.lost
        self.builder.run.throttled += batch.throttled
        until = max(batch.complete_until, self._read_until)
        events = sorted([*self._early_events, *batch.events], key=attrgetter("time"))
        self._early_events = [event for event in events if event.time > until]
        for event in events[: len(events) - len(self._early_events)]:
            self._read_event(event)
        if self._gauges:
            self._gauges.follow(self._followed, batch.samples, until)
        holders: _Holders = {}
        for process in self._followed:
            holders.setdefault(process.host.target.pid, []).append(process)
            process.read_title(self._running)
        self._deal_samples(batch.samples, until, holders)
        if self._waits:
            self._deal_waits(self._waits.take_copies(until), holders)
        self._walker.add_stack_reads(batch.stack_reads)
        self._read_until = until
        for process in self._followed:
            if until == END_OF_TIME and process.ended is None:
                process.ended = END_OF_TIME
        if self._hooks:
            self._hooks.drain(self._followed, until)
        for process in self._followed:
            # Only now, after the samples were taken, do the files hold all the code that they hit.
            process.read_sources()
        if self._hooks:
            self._hooks.deliver(batch.samples.rows, until)
        self._binaries.release_pages()
        self.reading_seconds = thread_time() - began
        self._advance(until, at_least=0)
        # Samples from rings may be newer than the batch, and those have to wait for the next.
        while self._held_bytes() > MOST_HELD_BYTES and self.replayed_until < until:
            self._advance(until, at_least=self.replayed_until + _FORCED_STEP_NS)
        self._walker.forget_stack_reads(self.replayed_until)
        if (extents := self._walker.take_extents()) and batch.learn_extents:
            batch.learn_extents(extents)
        self._name_new_locations()
        self._look_at_shapes()

    def cut(self, origin_ns: int | None = None) -> Profile:
        """The whole profile of what was walked since the last cut. Feeding may go on.

        Times count from `origin_ns`, or else from the earliest one.
        """
        while self._unannounced:
            self._close(self._unannounced.popitem()[1])
        if self._hurries:
            name_all(self._walker.locations)
        builder, self.builder = self.builder, ProfileBuilder(deepcopy(self._blank_run))
        # What a source said as it read holds in later windows too. Its advice is given anew.
        standing = [(x.host.reports, dict(x.host.reports.warnings)) for x in self._followed]
        for process in self._followed:
            process.report()
        records = [*self._closed, *(process.record for process in self._followed)]
        self._fill(builder, listing := window.Listing(builder, records))
        if self._gauges:
            self._gauges.fill(builder, listing)
        if self._hooks:
            self._hooks.amend(builder, self.replayed_until)
        name_distributions(builder.frames)
        builder.texts = self._texts.cut(files := builder.files())
        if missing := self._binaries.why_missing({f.function.module for f in builder.frames}):
            builder.warn(missing)
        for reports, warnings in standing:
            reports.warnings = warnings
        self._forget_window()
        profile = with_scripts(self._titles.added(builder.build(origin_ns)))
        self._titles.keep_only(files | self._texts.by_name.keys())
        return profile

    def finish(self, origin_ns: int | None = None) -> Profile:
        """The last window. Call after the batch that is complete until the end of time."""
        profile = self.cut(origin_ns)
        memo.save_all()
        return profile

    def _fill(self, builder: ProfileBuilder, listing: window.Listing) -> None:
        walked = self._walker.take()
        rows, nodes = walked.samples, window.add_stacks(builder, walked)
        if self._waits is None:
            window.add_samples(builder, listing, rows, nodes)
            return
        is_wait, rows["stack"] = rows["event"] == WAIT_EVENT, nodes
        window.add_samples(builder, listing, rows[~is_wait], nodes[~is_wait])
        self._waits.fill(builder, listing, rows[is_wait], self.replayed_until)

    def _deal_waits(self, copies: Sequence[WaitCopy], holders: _Holders) -> None:
        for copy in copies:
            for process in reversed(holders.get(copy.pid, [])):
                if process.host.started <= copy.time:
                    process.add_wait(copy, self._frame_pointers)
                    break

    def _read_event(self, event: TaskEvent) -> None:
        if event.pid == KERNEL_PID:
            return
        process = self._running.get(event.pid)
        match event:
            case Forked():
                parent = self._running.get(event.parent_pid)
                if event.pid != event.parent_pid or process is None:
                    inherits = event.pid != event.parent_pid
                    process = self._start(event.time, event.pid, parent, inherits)
                process.running_threads.add(event.tid)
                if parent is not None:
                    name = parent.record.thread_names.get(event.parent_tid)
                    process.record.thread_names[event.tid] = name
            case Named():
                if event.by_exec or process is None:
                    process = self._start(event.time, event.pid, process, False)
                process.named(event)
            case Mapped():
                (process or self._start(event.time, event.pid, None, False)).mapped(event)
            case Exited() if process is not None:
                process.thread_exited(event)
                if not process.running_threads:
                    self._running.pop(event.pid).ended = event.time

    def _start(
        self, time: int, pid: int, origin: FollowedProcess | None, inherits: bool
    ) -> FollowedProcess:
        if pid in self._running:
            self._running[pid].ended = time
        if pid in self._unannounced:
            self._close(self._unannounced.pop(pid))
        process = self._running[pid] = self._new_process(time, pid, origin, inherits)
        self._followed.append(process)
        return process

    def _new_process(
        self, time: int, pid: int, origin: FollowedProcess | None, inherits: bool
    ) -> FollowedProcess:
        parent = origin if inherits else None
        name = parent.host.name if parent else None
        target = self._new_target(pid, origin.host.target if origin else None)
        host = Host(
            target,
            self._arch,
            Reports(self._texts),
            time,
            self._monotonic,
            lambda address, size: process.read_mapped(address, size),
            clock_offset=getattr(target, "clock_offset", 0),
            name=name,
        )
        listed = Process(pid, name, self._hostname)
        if origin is not None:
            earlier = origin.record.process
            listed = listed._replace(parent=earlier.parent if earlier.pid == pid else earlier.pid)
        record = ProcessRecord(next(self._serials), listed, host.reports, time)
        process: FollowedProcess = FollowedProcess(
            host, record, self._binaries, self._walker, parent
        )
        return process

    def _deal_samples(self, new: Samples, until: int, holders: _Holders) -> None:
        """Gives those before `until` to their processes, which only now are known."""
        waiting, self._early_samples = self._early_samples, []
        if len(new.rows):
            waiting.append((int(new.rows["time"].min()), new))
        for oldest, (rows, data) in waiting:
            if oldest >= until:
                self._early_samples.append((oldest, Samples(rows, data)))
                continue
            if (is_early := rows["time"] >= until).any():
                early, rows = rows[is_early], rows[~is_early]
                self._early_samples.append((int(early["time"].min()), Samples(early, data)))
            for pid, its_rows in _by_pid(rows):
                for process, part in self._by_process(pid, holders.get(pid, []), its_rows):
                    process.timeline.add_samples(SampleQueue(part, data))
                if pid in self._unannounced:  # it has no code to wait for
                    self._unannounced[pid].advance(END_OF_TIME, at_least=0)

    def _by_process(
        self, pid: int, holders: list[FollowedProcess], rows: NDArray[np.void]
    ) -> Iterator[tuple[FollowedProcess, NDArray[np.void]]]:
        times, dealt = rows["time"], 0
        for process in holders:
            started, ended = process.host.started, process.ended
            first = int(times.searchsorted(started)) if started >= self._read_until else 0
            last = len(rows) if ended is None else int(times.searchsorted(ended))
            if dealt < first:
                yield self._stand_in(pid), rows[dealt:first]
            if (first := max(dealt, first)) < last:
                yield process, rows[first:last]
            dealt = max(first, last)
        if dealt < len(rows):
            yield self._stand_in(pid), rows[dealt:]

    def _stand_in(self, pid: int) -> FollowedProcess:
        if pid not in self._unannounced:
            self._unannounced[pid] = self._new_process(0, pid, None, False)
        return self._unannounced[pid]

    def _advance(self, complete_until: int, at_least: int) -> None:
        # Most forks end in an exec before their first sample, and need no copy of any code.
        for process in self._followed:
            is_idle = process.timeline.oldest_sample == END_OF_TIME and not process.has_forks
            if process.awaits_parent and process.ended is not None and is_idle:
                self._close(process)
        parents = []
        for process in self._followed:
            if process.is_closed:
                continue
            process.advance(complete_until, at_least)
            if process.ended is None or process.awaits_parent:
                continue
            if process.has_forks:  # they may yet need its files
                parents.append(process)
            else:
                self._close(process)
        for process in reversed(parents):
            self._close(process)
        self._followed = [process for process in self._followed if not process.is_closed]

    def _held_bytes(self) -> int:
        queues = (queue for process in self._followed for queue in process.timeline.queues)
        return sum({id(queue.data): len(queue.data) for queue in queues}.values())

    def _name_new_locations(self) -> None:
        locations = self._walker.locations
        new = locations[self._named :]
        if self._hurries:
            new = [each for each in new if not isinstance(each.code, Binary | KernelCode)]
        name_all(new)
        self._named = len(locations)

    def _look_at_shapes(self) -> None:
        running = {
            each.record.serial: each for each in self._running.values() if each.host.target.live
        }
        for serial, access in (
            set(self._slow_accesses.due(self._walker.glimpse())) if running else ()
        ):
            if process := running.get(serial):
                process.sources.runtimes[0].look_at_shapes(access)

    def _close(self, process: FollowedProcess) -> None:
        self._name_new_locations()
        process.report()
        process.close()
        if process.record.was_sampled:
            self._closed.append(process.record)
        else:
            self.builder.add_reasons(process.host.reports)

    def _forget_window(self) -> None:
        """From here on, only what belongs to a process that is still followed is kept."""
        self._closed, self._named = [], 0
        replayed_until = self.replayed_until
        for process in self._followed:
            process.end_window(replayed_until, self._most_locations)
        if self._kernel_locations.size > self._most_locations // 4:
            self._kernel_locations.clear()
        in_use = {code for process in self._followed for code in process.space.code.binaries()}
        self._binaries.end_window(in_use, self._most_locations)


def _by_pid(rows: NDArray[np.void]) -> Iterator[tuple[int, NDArray[np.void]]]:
    """Each pid's rows, in order of time."""
    # NumPy moves a row without fields several times faster.
    whole = np.ascontiguousarray(rows).view(np.dtype((np.void, rows.itemsize)))
    rows = whole.take(np.lexsort((rows["time"], rows["pid"]))).view(rows.dtype)
    pids = rows["pid"]
    starts = [0, *(np.flatnonzero(pids[1:] != pids[:-1]) + 1).tolist()]
    for start, end in zip(starts, [*starts[1:], len(rows)], strict=True):
        yield int(pids[start]), rows[start:end]
