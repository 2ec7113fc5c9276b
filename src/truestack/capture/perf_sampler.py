"""Samples with perf_event on the CPU clock, following every thread and child process."""

import errno
import fcntl
import os
import resource
import struct
import threading
import time
from contextlib import ExitStack, suppress
from typing import NamedTuple

from truestack import arch
from truestack.capture import capture_reasons, procfs
from truestack.capture.access import why_memory_is_unreadable
from truestack.capture.duplicates import DuplicateFilter
from truestack.capture.launch import HeldChild, Program
from truestack.capture.perf_event import open_event, refusal, why_no_kernel
from truestack.capture.perf_rings import KIB, Rings, record_size
from truestack.capture.ring_drain import RingDrain
from truestack.capture.scheduling import URGENT_NICE, wake_promptly
from truestack.capture.snapshot import snapshot
from truestack.capture.waits.watch import Watch
from truestack.errors import SamplerError
from truestack.formats.perf_records import AttrFlag, EventAttr, RecordDecoder, SampleField
from truestack.model.events import END_OF_TIME, Batch, TaskEvent
from truestack.model.reasons import Reason

DEFAULT_RATE_HZ = 999

# PERF_EVENT_IOC_* and PERF_FORMAT_LOST in include/uapi/linux/perf_event.h
_ENABLE, _DISABLE, _SET_OUTPUT, _GET_ID = 0x2400, 0x2401, 0x2405, 0x80082407
_READ_LOST = 1 << 4
_BUFFER_LIMIT = 64 * 1024 * KIB
# A record is stamped with its time a moment before it can be read.
_WRITE_DELAY_NS, _PROMPT_WRITE_DELAY_NS = 20_000_000, 2_000_000
_ATTACH_ROUNDS = 8

_FIELDS = (
    SampleField.IP
    | SampleField.TID
    | SampleField.TIME
    | SampleField.ID
    | SampleField.PERIOD
    | SampleField.CALLCHAIN
    | SampleField.REGS_USER
    | SampleField.STACK_USER
)
_FURTHER_WORDS = (_FIELDS & (SampleField.ID | SampleField.PERIOD)).bit_count()
_FLAGS = (
    AttrFlag.DISABLED
    | AttrFlag.INHERIT
    | AttrFlag.EXCLUDE_HV
    | AttrFlag.EXCLUDE_CALLCHAIN_USER
    | AttrFlag.MMAP
    | AttrFlag.MMAP2
    | AttrFlag.BUILD_ID
    | AttrFlag.COMM
    | AttrFlag.COMM_EXEC
    | AttrFlag.TASK
    | AttrFlag.SAMPLE_ID_ALL
    | AttrFlag.USE_CLOCKID
)
_WITHOUT_KERNEL = AttrFlag.EXCLUDE_KERNEL | AttrFlag.EXCLUDE_CALLCHAIN_KERNEL


class _OpenEvent(NamedTuple):
    fd: int
    cpu: int


class PerfSampler:
    name = "perf"

    def __init__(self, rate_hz: int | None, waits: bool = False) -> None:
        self.watch: Watch | None = None
        self._wants_waits = waits
        self.notes: list[Reason] = []
        self.warnings: list[Reason] = []
        self.rate_hz = rate_hz or DEFAULT_RATE_HZ
        highest = procfs.kernel_setting("perf_event_max_sample_rate")
        if highest and self.rate_hz > highest:
            self.warnings.append(capture_reasons.RATE_CAPPED_BY_KERNEL(rate_hz=highest))
            self.rate_hz = highest
        self._attr = self._best_attr()
        self._resources = ExitStack()
        self._events: list[_OpenEvent] = []
        self._attached: list[tuple[int, int]] = []
        self._past: list[TaskEvent] = []
        self._duplicates: DuplicateFilter | None = None
        # The kernel's times are those outside any time namespace.
        self._clock_offset = procfs.monotonic_offset("self")
        self._halted = self._was_refused = False
        self._counted_ns = 0
        self._reader = threading.get_native_id()
        self._usual_nice = os.getpriority(os.PRIO_PROCESS, self._reader)
        self._ring_losses = self._reported_losses = 0

    @property
    def cpu_ns(self) -> int:
        return round(self._counted_ns * (self._duplicates.kept_share if self._duplicates else 1))

    def launch(self, program: Program) -> HeldChild:
        self._open_rings(os.getpid())
        child = HeldChild(program)
        try:
            self._open_events(child.pid, self._attr.flags | AttrFlag.ENABLE_ON_EXEC)
        except OSError as error:
            child.abandon()
            raise refusal(error) from error
        self._start_draining()
        return child

    def attach(self, pid: int, time_ns: int) -> None:
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))
        self._resources.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        self._open_rings(pid)
        watched: dict[int, int] = {}
        for round_ in range(_ATTACH_ROUNDS):
            if not self._attach_new_threads(pid, watched):
                break
            if round_:
                self._duplicates = DuplicateFilter([event.cpu for event in self._events])
        self._start_draining()
        for event in self._events:
            fcntl.ioctl(event.fd, _ENABLE, 0)
        if self.watch:
            for member, tid in self._attached:
                self.watch.add(member, tid)
        for member in procfs.family(pid, without=os.getpid()):
            self._past += snapshot(time_ns, member)

    def take(self, *, promptly: bool = False) -> Batch:
        last = self._halted
        delay = _PROMPT_WRITE_DELAY_NS if promptly else _WRITE_DELAY_NS
        until = END_OF_TIME if last else time.monotonic_ns() - delay
        data, dropped = self._drain.take()
        if len(data) < _BUFFER_LIMIT // 16:
            self._stop_hurrying()
        batch = self._decoder.decode(data, until)
        batch = batch._replace(
            stack_reads=self._drain.stack_reads, learn_extents=self._drain.learn_extents
        )
        if shift := self._clock_offset:
            batch.samples.rows["time"] += shift
            batch = batch._replace(events=[e._replace(time=e.time + shift) for e in batch.events])
        if self._duplicates:
            batch = self._duplicates.remove(batch)
        if last and self._drain.merged:
            self.notes.append(capture_reasons.RATE_LOWERED(merged=self._drain.merged))
        if (pid := self._drain.refused_pid) and not self._was_refused:
            self._was_refused = True
            cause = why_memory_is_unreadable(pid) or capture_reasons.READ_CALL_DENIED
            self.notes.append(capture_reasons.STACKS_UNREAD(cause=cause))
        # A ring reports its losses with its next record, and after the last there is none.
        lost = max(batch.lost, self._ring_losses - self._reported_losses if last else 0)
        self._reported_losses += lost
        events, self._past = [*self._past, *batch.events], []
        return batch._replace(events=events, lost=lost + dropped)

    def halt(self) -> None:
        if self.watch:
            self.watch.halt()
        for event in self._events:
            fcntl.ioctl(event.fd, _DISABLE, 0)
        for event in self._events:
            counted, lost = struct.unpack("QQ", os.read(event.fd, 16).ljust(16, b"\0"))
            self._counted_ns += counted
            self._ring_losses += lost
        self._halted = True

    def close(self) -> None:
        self._resources.close()

    def _best_attr(self) -> EventAttr:
        """Tries it on ourselves, giving up what the kernel is too old for or does not permit."""
        attr = EventAttr(
            sample_period=10**9 // self.rate_hz,
            sample_type=_FIELDS,
            read_format=_READ_LOST,
            flags=_FLAGS | AttrFlag.CONTEXT_SWITCH * self._wants_waits,
            sample_regs_user=sum(1 << bit for bit in arch.host().perf_registers),
            clockid=time.CLOCK_MONOTONIC,
        )
        while True:
            try:
                os.close(open_event(attr, 0, -1))
            except OSError as error:
                if isinstance(error, PermissionError) and not attr.flags & AttrFlag.EXCLUDE_KERNEL:
                    attr = attr._replace(flags=attr.flags | _WITHOUT_KERNEL)
                elif error.errno == errno.EINVAL and attr.read_format:
                    attr = attr._replace(read_format=0)
                elif error.errno == errno.EINVAL and attr.flags & AttrFlag.BUILD_ID:
                    attr = attr._replace(flags=attr.flags ^ AttrFlag.BUILD_ID)
                else:
                    raise refusal(error) from error
            else:
                return attr

    def _open_rings(self, pid: int) -> None:
        cpus = os.sched_getaffinity(0)
        with suppress(OSError):
            cpus |= os.sched_getaffinity(pid)
        self._rings = Rings(cpus, self.rate_hz)
        self._resources.callback(self._rings.close)
        size = record_size(self._rings.size, self.rate_hz)
        other_fields = 8 * (10 + self._attr.sample_regs_user.bit_count())
        self._attr = self._attr._replace(sample_stack_user=size - other_fields)
        if cause := self._rings.why_cramped(self.rate_hz):
            self.notes.append(capture_reasons.COPIES_LIMITED(kib=size // KIB, cause=cause))
        if self._attr.flags & AttrFlag.EXCLUDE_KERNEL:
            self.notes.append(capture_reasons.KERNEL_NOT_SAMPLED(cause=why_no_kernel()))

    def _open_events(self, tid: int, flags: int) -> None:
        for cpu, (ring, _) in self._rings.by_cpu.items():
            fd = open_event(self._attr._replace(flags=flags), tid, cpu)
            self._resources.callback(os.close, fd)
            fcntl.ioctl(fd, _SET_OUTPUT, ring)
            self._events.append(_OpenEvent(fd, cpu))

    def _attach_new_threads(self, root: int, watched: dict[int, int]) -> bool:
        """A thread that starts meanwhile may or may not inherit our events, so it gets its own."""
        members = procfs.family(root, without=os.getpid())
        new = {tid: pid for pid in members for tid in procfs.threads(pid) if tid not in watched}
        for tid, pid in new.items():
            try:
                self._open_events(tid, self._attr.flags)
                self._attached.append((pid, tid))
            except ProcessLookupError:
                pass
            except OSError as error:
                if pid == root or not isinstance(error, PermissionError):
                    raise refusal(error, pid) from error
                if tid == pid:
                    self.warnings.append(capture_reasons.CHILD_LEFT_OUT(cause=refusal(error, pid)))
        watched.update(new)
        if not self._events:
            raise SamplerError(f"process {root} has ended")
        return bool(new)

    def _start_draining(self) -> None:
        ids = (struct.unpack("Q", fcntl.ioctl(e.fd, _GET_ID, bytes(8))) for e in self._events)
        self._decoder = RecordDecoder(
            [(self._attr, id_) for id_ in ids] if self._duplicates else [(self._attr, ())]
        )
        stop = os.eventfd(0)
        self._resources.callback(os.close, stop)
        rings = list(self._rings.by_cpu.values())
        registers = self._attr.sample_regs_user.bit_count()
        self._drain = RingDrain(rings, stop, _FURTHER_WORDS, registers, _BUFFER_LIMIT)
        sp_index = [n for _, n in sorted(arch.host().perf_registers.items())].index(arch.host().sp)
        self._drain.read_deep_stacks([event.fd for event in self._events], sp_index)
        self._drain.keeps_changes = self._wants_waits
        self._resources.callback(self._drain.close)
        self._resources.callback(self._stop_hurrying)
        thread = threading.Thread(target=self._keep_draining, name="truestack-drain", daemon=True)
        thread.start()
        self._resources.callback(thread.join)
        self._resources.callback(os.eventfd_write, stop, 1)
        if self._wants_waits:
            self.watch = Watch(self._drain)
            self._resources.callback(self.watch.close)

    def _keep_draining(self) -> None:
        wake_promptly()
        self._drain.run(self._reader, min(self._usual_nice, URGENT_NICE))

    def _stop_hurrying(self) -> None:
        if self._drain.reader_was_hurried:
            self._drain.reader_was_hurried = False
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, self._reader, self._usual_nice)
