"""One program in one process, from its fork or exec to its exit or next exec."""

import time
from collections.abc import Container
from functools import partial

from truestack.capture import procfs
from truestack.model.code import Code, CodeEvent, MoreToRead
from truestack.model.events import ANONYMOUS_MEMORY, END_OF_TIME, Exited, Mapped, Named, WaitCopy
from truestack.pipeline.address_space import AddressSpace
from truestack.pipeline.binaries import Binaries
from truestack.pipeline.binary import Binary
from truestack.pipeline.lost_frame_pointer import FramePointers
from truestack.pipeline.mapping_history import MappingHistory, Ranges
from truestack.pipeline.process_titles import command_title
from truestack.pipeline.remapped_text import RemappedText
from truestack.pipeline.timeline import Timeline
from truestack.pipeline.waits.sample import WaitSample
from truestack.pipeline.window import ProcessRecord
from truestack.runtimes import catalog
from truestack.runtimes.code_source import CodeSource
from truestack.runtimes.process_sources import ProcessSources
from truestack.runtimes.target import Host
from truestack.unwind.walk import SampleQueue, Walker

# Dead code is sought this seldom, and only once there is this much more than was left last time.
_SWEEP_INTERVAL_NS = 1_000_000_000
_MAPPINGS_WORTH_A_SWEEP, _BYTECODE_WORTH_A_SWEEP = 32, 8192
# A live runtime's rough dates are no further off than this.
_SETTLING_NS = 2_000_000_000


class FollowedProcess:
    """It lives at two moments at once.

    Its `sources` and threads are at the moment of *reading*: they know every event that has come.
    Its `space` is at the moment of *replay*: that of the next sample to be walked. What lies
    between them waits in `timeline`.
    """

    def __init__(
        self,
        host: Host,
        record: ProcessRecord,
        binaries: Binaries,
        walker: Walker,
        parent: "FollowedProcess | None",
    ) -> None:
        """`parent` is given for a fork, which inherits its code."""
        self.host, self.record = host, record
        self.sources: ProcessSources = ProcessSources(host, parent.sources if parent else None)
        self.space = AddressSpace(self.sources)
        self.timeline = Timeline()
        self.running_threads = {host.target.pid}
        # The time of its exit or its next exec, once that has been read.
        self.ended: int | None = None
        self.has_forks = self.is_closed = False
        # A fork cannot be replayed until its parent has come to the moment of forking.
        self.awaits_parent = parent is not None
        self._parent_space = parent.space if parent else None
        self._binaries, self._walker = binaries, walker
        self._remapped_text = RemappedText(host.target, binaries)
        self._history = MappingHistory(host.mappings)
        self._has_read_all = self._has_title = False
        # When each thread ended whose name is still kept.
        self._exits: dict[int, int] = {}
        self._next_sweep = 0
        self._swept_mappings = self._swept_bytecode = 0
        if parent is not None:
            parent.has_forks, record.has_runtime = True, parent.record.has_runtime
            parent.timeline.add_change(host.started, self._inherit, parent.space)

    def named(self, event: Named) -> None:
        self.running_threads.add(event.tid)
        self.record.thread_names[event.tid] = event.name
        self.sources.thread_named(event.name, event.time)
        self._has_title &= event.tid != event.pid
        # A process keeps the name of its program, whatever it calls its main thread later.
        synthesized = event.time <= self.host.started
        if event.tid == event.pid and (self.host.name is None or synthesized):
            self.host.name = event.name
            self.record.process = self.record.process._replace(name=event.name)

    def read_title(self, relatives: Container[int]) -> None:
        """Asks a live process once, and again when it has renamed itself."""
        pid, record = self.host.target.pid, self.record
        if self._has_title or self.ended is not None or not self.host.target.live:
            return
        arguments, stat = procfs.arguments(pid), procfs.stat(pid)
        # Under another name, it may be the next program already.
        if arguments and stat and stat.name == record.thread_names.get(pid):
            self._has_title, parent = True, record.process.parent
            record.process = record.process._replace(
                title=command_title(arguments, record.process.name),
                parent=parent or (stat.parent if stat.parent in relatives else None),
            )

    def thread_exited(self, event: Exited) -> None:
        self.running_threads.discard(event.tid)
        self._exits[event.tid] = event.time

    def mapped(self, event: Mapped) -> None:
        opened = self._binaries.open(self.host.target, event)
        for mapping, code in self._remapped_text.resolve(event, opened):
            self._tell_sources(mapping, code)
            self.timeline.add_change(event.time, partial(self.space.map, mapping), code)

    def add_wait(self, copy: WaitCopy, pointers: FramePointers) -> None:
        """Its frame pointer is found at its time, just before it is walked."""
        sample = WaitSample(copy)
        self.timeline.add_change(copy.time, partial(sample.complete, pointers), self._place)
        self.timeline.add_samples(sample.queue)

    def read_sources(self) -> None:
        if not self._has_read_all:
            self._has_read_all = final = self.ended is not None
            for source in self.sources:
                self._schedule(source, source.read(final))
            if self.host.target.live and not final:
                self._plan_sweep()

    def advance(self, complete_until: int, at_least: int) -> None:
        """Replays as far as its sources have been read, or to `at_least` even if they lag."""
        if self.awaits_parent:
            return
        if self.ended is not None:
            self.timeline.advance(END_OF_TIME, self._walk)
            return
        reached = -1
        # Playing a long file reads more of it, and so moves `known_until` on.
        while reached < (until := min(max(self.sources.known_until, at_least), complete_until)):
            self.timeline.advance(until, self._walk)
            reached = until

    def read_mapped(self, address: int, size: int) -> bytes | None:
        if (found := self._place(address)) is None:
            return None
        binary, offset = found
        return bytes(binary.elf.data[offset : offset + size])

    def report(self) -> None:
        """Call once the samples that were walked have been named."""
        if self.record.was_sampled:
            self.sources.report(any(map(self._walker.has_met, self.space.unnamed)))

    def end_window(self, replayed_until: int, most_locations: int) -> None:
        self.space.end_window(most_locations)
        # A thread may be sampled for a moment after the news of its exit.
        for tid in [t for t, at in self._exits.items() if at + _SETTLING_NS < replayed_until]:
            del self._exits[tid]
            if tid not in self.running_threads:
                self.record.thread_names.pop(tid, None)

    def close(self) -> None:
        self.is_closed = True
        self.timeline.clear()
        self.sources.close()
        self.host.target.close()
        self.space.close(self._parent_space)
        self._parent_space = None
        # A fork may keep the host alive through its inherited code, but need not keep all this.
        self.host.read_mapped = lambda address, size: None

    def _place(self, address: int) -> tuple[Binary, int] | None:
        mapping = self.space.code.mapping_at(address)
        if mapping is None or not isinstance(mapping.code, Binary):
            return None
        return mapping.code, address - mapping.base

    def _tell_sources(self, mapping: Mapped, code: Code | None) -> None:
        known = None
        if isinstance(code, Binary):
            known = code.runtime(mapping)
        elif mapping.path != ANONYMOUS_MEMORY:
            known = catalog.recognise(mapping, None)
        if known is not None:
            self.record.has_runtime = True
            self.sources.recognised(known, self._history.binaries_and_others())
        self._history.add(mapping, code is not None)
        self.sources.mapped(mapping, code is not None)

    def _inherit(self, parent: AddressSpace) -> None:
        self.awaits_parent = False
        if not self.is_closed:
            self.space.inherit(parent, self.host.started)

    def _schedule(self, source: CodeSource, events: list[CodeEvent]) -> None:
        apply = partial(self.space.apply, source.name, source.is_fallback)
        add, started = self.timeline.add_change, self.host.started
        for event in events:
            if isinstance(event, MoreToRead):
                add(max(event.time, started), partial(self._read_on, source), event)
            else:
                add(max(event.time, started), apply, event)

    def _read_on(self, source: CodeSource, more: MoreToRead) -> None:
        self._schedule(source, more.read())

    def _walk(self, queue: SampleQueue, until: int) -> None:
        self.record.was_sampled = True
        self._walker.walk(queue, until, self.space.locations, self.record.serial)

    def _plan_sweep(self) -> None:
        """No event tells that memory was unmapped, so a live process is asked what it has left."""
        has_grown = (
            len(self._history) > self._swept_mappings + _MAPPINGS_WORTH_A_SWEEP
            or self.space.bytecode_count > self._swept_bytecode * 5 // 4 + _BYTECODE_WORTH_A_SWEEP
        )
        if has_grown and (began := time.monotonic_ns()) >= self._next_sweep:
            self._next_sweep = began + _SWEEP_INTERVAL_NS
            if present := self.host.target.mapped_ranges():
                # Until this one is played, however long the replay lags, there is no other.
                self._next_sweep = END_OF_TIME
                sweep = partial(self._sweep, Ranges(present))
                self.timeline.add_change(time.monotonic_ns(), sweep, began)

    def _sweep(self, present: Ranges, listed_from: int) -> None:
        # After an exec, the list may be of the next program.
        if self.ended is None:
            for gone in self._history.take_unmapped(present, listed_from):
                self.space.unmap(gone.start, gone.start + gone.size)
            self.space.free_dead_bytecode(listed_from - _SETTLING_NS, present.hold)
        self._swept_mappings, self._swept_bytecode = len(self._history), self.space.bytecode_count
        self._next_sweep = listed_from + _SWEEP_INTERVAL_NS
