"""Turns batches of events into a profile: the one path for live and imported samples."""

from collections.abc import Callable, Mapping
from functools import partial
from operator import attrgetter

from truestack.arch import Architecture
from truestack.cache import memo
from truestack.model.builder import ProfileBuilder
from truestack.model.code import CodeEvent, MoreToRead
from truestack.model.events import (
    END_OF_TIME,
    KERNEL_PID,
    Batch,
    Exited,
    Forked,
    Mapped,
    Named,
    TaskEvent,
)
from truestack.model.frames import GARBAGE_COLLECTOR, TRUNCATED, UNRESOLVED, Frame
from truestack.model.profile import Process, Profile
from truestack.model.reports import Reports
from truestack.pipeline.amendments import Amendments
from truestack.pipeline.binaries import Binaries
from truestack.pipeline.process import FollowedProcess
from truestack.pipeline.sites import UNKNOWN_CODE, KernelSites, SiteMaker
from truestack.pipeline.timeline import Timeline
from truestack.runtimes.target import Host, Target
from truestack.unwind.walk import SampleQueue, Walker

# Samples wait for a jitdump that lags in its writer's buffer, until their copies take this much.
MOST_HELD_BYTES = 48 << 20
_MOST_LISTED = 3


class _Processes(dict[int, FollowedProcess]):
    """By pid. A sample may be the first sign of its process."""

    def __init__(self, unannounced: Callable[[int], FollowedProcess]) -> None:
        self._unannounced = unannounced

    def __missing__(self, pid: int) -> FollowedProcess:
        process = self[pid] = self._unannounced(pid)
        return process


class Replay:
    """`new_target` gives the files of a pid; it gets those of the process that it came from.

    `kernel` names a kernel address. `monotonic` says that times are CLOCK_MONOTONIC's.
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
    ) -> None:
        self._builder, self._arch, self._new_target = builder, arch, new_target
        self._monotonic, self._hostname = monotonic, hostname
        self._binaries = Binaries(arch, build_ids or {})
        self._maker = SiteMaker(arch, builder)
        self._timeline = Timeline(builder, self._walk)
        truncated, unresolved, unknown, collector = map(
            builder.frame, (TRUNCATED, UNRESOLVED, UNKNOWN_CODE, GARBAGE_COLLECTOR)
        )
        markers = truncated, unresolved, unknown, collector
        self._walker = Walker(arch, builder.stacks, markers, KernelSites(self._maker, kernel))
        self._amendments = Amendments(builder, lambda: self._walker.latest_time)
        self._early_events: list[TaskEvent] = []
        # Each pid's process as of the last event read, and as of the moment being replayed.
        self._latest: dict[int, FollowedProcess] = {}
        self._current = _Processes(lambda pid: self._new_process(0, pid, None, False))
        self._ended: list[tuple[int, FollowedProcess]] = []

    def feed(self, batch: Batch) -> None:
        self._builder.run.lost += batch.lost
        self._builder.run.throttled += batch.throttled
        events = sorted([*self._early_events, *batch.events], key=attrgetter("time"))
        self._early_events = [event for event in events if event.time > batch.complete_until]
        for event in events[: len(events) - len(self._early_events)]:
            self._read_event(event)
        self._timeline.add_samples(batch.samples)
        if batch.complete_until == END_OF_TIME:
            self._ended += [(END_OF_TIME, process) for process in self._latest.values()]
            self._latest.clear()
        # Only now, after the samples were taken, do the files hold all the code that they hit.
        self._read_files()
        self._binaries.release_pages()
        self._advance(batch.complete_until)

    def finish(self, origin_ns: int | None = None) -> Profile:
        """Call after the batch that is complete until the end of time."""
        for process in self._current.values():
            process.finish()
        self._amendments.apply()
        self._warn_of_missing_binaries()
        self._builder.drop_unsampled_processes()
        profile = self._builder.build(origin_ns)
        memo.save_all()
        return profile

    def _advance(self, complete_until: int) -> None:
        reached = -1
        while reached < complete_until:
            # Playing a long file reads more of it, and so moves this on.
            known = (process.sources.known_until for process in self._latest.values())
            until = min(known, default=END_OF_TIME)
            if until <= reached:
                if self._timeline.held_bytes <= MOST_HELD_BYTES:
                    return
                until = max(reached, self._timeline.oldest_sample) + 50_000_000
            reached = min(until, complete_until)
            self._timeline.advance(reached)

    def _read_event(self, event: TaskEvent) -> None:
        if event.pid == KERNEL_PID:
            return
        process = self._latest.get(event.pid)
        match event:
            case Forked():
                parent = self._latest.get(event.parent_pid)
                if event.pid != event.parent_pid or process is None:
                    inherits = event.pid != event.parent_pid
                    process = self._start(event.time, event.pid, parent, inherits)
                process.running_threads.add(event.tid)
                if parent is not None:
                    process.name_thread(event.tid, parent.thread_names.get(event.parent_tid))
            case Named():
                if event.by_exec or process is None:
                    process = self._start(event.time, event.pid, process, False)
                process.running_threads.add(event.tid)
                process.name_thread(event.tid, event.name)
                process.sources.thread_named(event.name, event.time)
                self._name_process(process, event)
            case Mapped():
                process = process or self._start(event.time, event.pid, None, False)
                code = self._binaries.open(process.host.target, event)
                for mapping, held in process.remapped_text.resolve(event, code):
                    process.mapped(mapping, held)
                    self._timeline.add_change(event.time, partial(process.space.map, mapping), held)
            case Exited() if process is not None:
                process.running_threads.discard(event.tid)
                if not process.running_threads:
                    self._ended.append((event.time, self._latest.pop(event.pid)))

    def _name_process(self, process: FollowedProcess, event: Named) -> None:
        """A process keeps the name of its program, whatever it calls its main thread later."""
        index, processes = process.index, self._builder.processes
        synthesized = event.time <= process.host.started
        if event.tid == event.pid and (processes[index].name is None or synthesized):
            process.host.name = event.name
            processes[index] = processes[index]._replace(name=event.name)

    def _start(
        self, time: int, pid: int, origin: FollowedProcess | None, inherits: bool
    ) -> FollowedProcess:
        if pid in self._latest:
            self._ended.append((time, self._latest[pid]))
        process = self._latest[pid] = self._new_process(time, pid, origin, inherits)
        self._timeline.add_change(time, self._begin, process)
        return process

    def _new_process(
        self, time: int, pid: int, origin: FollowedProcess | None, inherits: bool
    ) -> FollowedProcess:
        parent = origin if inherits else None
        name = self._builder.processes[parent.index].name if parent else None
        target = self._new_target(pid, origin.host.target if origin else None)
        host = Host(
            target,
            self._arch,
            Reports(self._builder.texts),
            time,
            self._monotonic,
            lambda address, size: process.read_mapped(address, size),
            clock_offset=getattr(target, "clock_offset", 0),
            name=name,
        )
        index = self._builder.add_process(Process(pid, name, self._hostname))
        process: FollowedProcess = FollowedProcess(
            host, self._builder, index, self._binaries, self._maker, self._amendments, parent
        )
        return process

    def _begin(self, process: FollowedProcess) -> None:
        pid = process.host.target.pid
        if process.parent is not None:
            process.space.inherit(process.parent.space, process.host.started)
        self._current[pid] = process

    def _end(self, process: FollowedProcess) -> None:
        pid = process.host.target.pid
        if self._current.get(pid) is process:
            del self._current[pid]
        process.finish()

    def _read_files(self) -> None:
        for time, process in self._ended:
            self._read(process, final=True)
            self._timeline.add_change(time, self._end, process)
        self._ended.clear()
        for process in self._latest.values():
            self._read(process, final=False)

    def _read(self, process: FollowedProcess, final: bool) -> None:
        for source in process.sources:
            self._schedule(process, int(source.is_fallback), source.read(final))

    def _schedule(self, process: FollowedProcess, rank: int, events: list[CodeEvent]) -> None:
        apply, started = partial(process.space.apply, rank=rank), process.host.started
        read_on = partial(self._read_on, process, rank)
        for event in events:
            play = read_on if isinstance(event, MoreToRead) else apply
            self._timeline.add_change(max(event.time, started), play, event)

    def _read_on(self, process: FollowedProcess, rank: int, more: MoreToRead) -> None:
        self._schedule(process, rank, more.read())

    def _walk(self, queue: SampleQueue, until: int) -> None:
        self._walker.walk(queue, until, self._current)

    def _warn_of_missing_binaries(self) -> None:
        sampled = {frame.function.module for frame in self._builder.frames}
        missing = [
            f"{path} ({why})" for path, why in self._binaries.missing.items() if path in sampled
        ]
        if missing:
            more = f" and {len(missing) - _MOST_LISTED} more" if len(missing) > _MOST_LISTED else ""
            self._builder.warn(
                f"Code has no names and no unwinding tables without its binary: "
                f"{', '.join(missing[:_MOST_LISTED])}{more}."
            )
