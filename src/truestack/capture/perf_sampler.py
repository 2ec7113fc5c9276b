"""Samples with perf_event on the CPU clock, following every thread and child process."""

import errno
import fcntl
import os
import resource
import struct
import threading
import time
from contextlib import ExitStack, suppress

import numpy as np
from numpy.typing import NDArray

from truestack import arch
from truestack.capture import procfs
from truestack.capture.launch import HeldChild, Program
from truestack.capture.perf_event import open_event, refusal, why_no_kernel
from truestack.capture.perf_rings import KIB, Rings, record_size
from truestack.capture.ring_drain import RingDrain
from truestack.capture.scheduling import URGENT_NICE, wake_promptly
from truestack.capture.snapshot import snapshot
from truestack.errors import SamplerError
from truestack.formats.perf_records import AttrFlag, EventAttr, RecordDecoder, SampleField
from truestack.model.events import END_OF_TIME, Batch, Exited, Samples, TaskEvent

DEFAULT_RATE_HZ = 999

_ENABLE, _DISABLE, _SET_OUTPUT, _GET_ID = 0x2400, 0x2401, 0x2405, 0x80082407
_READ_LOST = 1 << 4
_BUFFER_LIMIT = 64 * 1024 * KIB
# A record is stamped with its time a moment before it can be read.
_WRITE_DELAY_NS = 20_000_000
_ATTACH_ROUNDS = 8

_FIELDS = (
    SampleField.IP
    | SampleField.TID
    | SampleField.TIME
    | SampleField.ID
    | SampleField.CALLCHAIN
    | SampleField.REGS_USER
    | SampleField.STACK_USER
)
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


class PerfSampler:
    name = "perf"

    def __init__(self, rate_hz: int | None) -> None:
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.rate_hz = rate_hz or DEFAULT_RATE_HZ
        highest = procfs.kernel_setting("perf_event_max_sample_rate")
        if highest and self.rate_hz > highest:
            self.warnings.append(
                f"sampled at {highest} Hz, the most that kernel.perf_event_max_sample_rate allows"
            )
            self.rate_hz = highest
        self._attr = self._best_attr()
        self._resources = ExitStack()
        self._events: list[tuple[int, int]] = []  # descriptor and CPU
        self._past: list[TaskEvent] = []
        self._doubles: _Doubles | None = None
        # The kernel's times are those outside any time namespace.
        self._clock_offset = procfs.monotonic_offset("self")
        self._halted = False
        self._counted_ns = 0
        self._reader = threading.get_native_id()
        self._usual_nice = os.getpriority(os.PRIO_PROCESS, self._reader)
        self._ring_losses = self._reported_losses = 0

    @property
    def cpu_ns(self) -> int:
        return round(self._counted_ns * (self._doubles.kept_share if self._doubles else 1))

    def launch(self, program: Program) -> HeldChild:
        self._open_rings(os.getpid())
        child = HeldChild(program)
        try:
            self._watch(child.pid, self._attr.flags | AttrFlag.ENABLE_ON_EXEC)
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
            if not self._watch_new_threads(pid, watched):
                break
            if round_:
                self._doubles = _Doubles([cpu for _, cpu in self._events])
        self._start_draining()
        for fd, _ in self._events:
            fcntl.ioctl(fd, _ENABLE, 0)
        for member in procfs.family(pid, without=os.getpid()):
            self._past += snapshot(time_ns, member)

    def take(self) -> Batch:
        last = self._halted
        until = END_OF_TIME if last else time.monotonic_ns() - _WRITE_DELAY_NS
        data, dropped = self._drain.take()
        if len(data) < _BUFFER_LIMIT // 16:
            self._stop_hurrying()
        batch = self._decoder.decode(data, until)
        if shift := self._clock_offset:
            batch.samples.rows["time"] += shift
            batch = batch._replace(events=[e._replace(time=e.time + shift) for e in batch.events])
        if self._doubles:
            batch = self._doubles.remove(batch)
        # A ring reports its losses with its next record, and after the last there is none.
        lost = max(batch.lost, self._ring_losses - self._reported_losses if last else 0)
        self._reported_losses += lost
        events, self._past = [*self._past, *batch.events], []
        return batch._replace(events=events, lost=lost + dropped)

    def halt(self) -> None:
        for fd, _ in self._events:
            fcntl.ioctl(fd, _DISABLE, 0)
        for fd, _ in self._events:
            counted, lost = struct.unpack("QQ", os.read(fd, 16).ljust(16, b"\0"))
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
            flags=_FLAGS,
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
        self._rings = Rings(cpus)
        self._resources.callback(self._rings.close)
        size = record_size(self._rings.size, self.rate_hz)
        other_fields = 8 * (9 + self._attr.sample_regs_user.bit_count())
        self._attr = self._attr._replace(sample_stack_user=size - other_fields)
        if cause := self._rings.why_cramped(self.rate_hz):
            self.notes.append(
                f"stack copies were limited to {size // KIB} KiB {cause}, if stacks are truncated"
            )
        if self._attr.flags & AttrFlag.EXCLUDE_KERNEL:
            self.notes.append(f"time in the kernel was not sampled; {why_no_kernel()}")

    def _watch(self, tid: int, flags: int) -> None:
        for cpu, (ring, _) in self._rings.by_cpu.items():
            fd = open_event(self._attr._replace(flags=flags), tid, cpu)
            self._resources.callback(os.close, fd)
            fcntl.ioctl(fd, _SET_OUTPUT, ring)
            self._events.append((fd, cpu))

    def _watch_new_threads(self, root: int, watched: dict[int, int]) -> bool:
        """A thread that starts meanwhile may or may not inherit our events, so it gets its own."""
        members = procfs.family(root, without=os.getpid())
        new = {tid: pid for pid in members for tid in procfs.threads(pid) if tid not in watched}
        for tid, pid in new.items():
            try:
                self._watch(tid, self._attr.flags)
            except ProcessLookupError:
                pass
            except OSError as error:
                if pid == root or not isinstance(error, PermissionError):
                    raise refusal(error, pid) from error
                if tid == pid:
                    self.warnings.append(f"left out a child: {refusal(error, pid)}")
        watched.update(new)
        if not self._events:
            raise SamplerError(f"process {root} has ended")
        return bool(new)

    def _start_draining(self) -> None:
        ids = (struct.unpack("Q", fcntl.ioctl(fd, _GET_ID, bytes(8))) for fd, _ in self._events)
        self._decoder = RecordDecoder(
            [(self._attr, id_) for id_ in ids] if self._doubles else [(self._attr, ())]
        )
        stop = os.eventfd(0)
        self._resources.callback(os.close, stop)
        rings = list(self._rings.by_cpu.values())
        registers = self._attr.sample_regs_user.bit_count()
        self._drain = RingDrain(rings, stop, 1, registers, _BUFFER_LIMIT)
        self._resources.callback(self._drain.close)
        self._resources.callback(self._stop_hurrying)
        thread = threading.Thread(target=self._keep_draining, name="truestack-drain", daemon=True)
        thread.start()
        self._resources.callback(thread.join)
        self._resources.callback(os.eventfd_write, stop, 1)

    def _keep_draining(self) -> None:
        wake_promptly()
        self._drain.run(self._reader, min(self._usual_nice, URGENT_NICE))

    def _stop_hurrying(self) -> None:
        if self._drain.reader_was_hurried:
            self._drain.reader_was_hurried = False
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, self._reader, self._usual_nice)


class _Doubles:
    """Keeps one event's samples of a thread that has both an inherited event and its own."""

    def __init__(self, cpu_of_event: list[int]) -> None:
        self._cpu_of_event = cpu_of_event
        self._chosen: dict[int, dict[int, int]] = {}  # by thread, then CPU
        self._seen = self._kept = 0

    @property
    def kept_share(self) -> float:
        return self._kept / self._seen if self._seen else 1

    def remove(self, batch: Batch) -> Batch:
        rows = batch.samples.rows
        wanted: NDArray[np.bool_] = np.array(
            [
                self._chosen.setdefault(tid, {}).setdefault(self._cpu_of_event[event], event)
                == event
                for tid, event in rows[["tid", "event"]].tolist()
            ],
            bool,
        )
        rows = rows[wanted]
        rows["event"] = 0
        self._seen += len(wanted)
        self._kept += len(rows)
        # The twin of a fork or a mapping follows it at once, and differs only in its time.
        events: list[TaskEvent] = []
        for event in batch.events:
            if not events or event[1:] != events[-1][1:]:
                events.append(event)
            if isinstance(event, Exited):
                self._chosen.pop(event.tid, None)
        return batch._replace(events=events, samples=Samples(rows, batch.samples.data))
