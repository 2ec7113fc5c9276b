"""Carries reports to the recorder, never waiting for it: the target would then wait too."""

import os
import pickle
import queue
import random
import struct
import threading
from typing import Any, NamedTuple

from truestack.model.reasons import Reason

LENGTH = struct.Struct("Q")

_LIMIT_BYTES = 64 * 1024 * 1024


class Sample(NamedTuple):
    time: int
    weight_ns: int
    pid: int
    tid: int
    pc: int
    registers: bytes
    stack: bytes
    # An interpreter's frames, as in model/described.pxd.
    described: bytes = b""

    @property
    def size(self) -> int:
        return len(self.stack) + len(self.described)


class Event(NamedTuple):
    """Stands for a class of model.events, which needs NumPy. Mapped has a time, pid and region."""

    kind: str
    fields: dict[str, Any]


class Report(NamedTuple):
    events: list[Event]
    samples: list[Sample]
    lost: int
    # The samples that added their weight to another's, and were left out.
    merged: int
    cpu_ns: int
    # None in the last report.
    complete_until: int | None
    warnings: list[Reason]
    # Whether the tracer's ticks are often late.
    is_busy: bool


def send(fd: int, message: object) -> None:
    payload = pickle.dumps(message)
    with open(fd, "wb", closefd=False) as pipe:
        pipe.write(LENGTH.pack(len(payload)))
        pipe.write(payload)


def receive(fd: int) -> Any:
    """Raises EOFError once the other end is closed."""
    (length,) = LENGTH.unpack(_read_exactly(fd, LENGTH.size))
    return pickle.loads(_read_exactly(fd, length))


def _read_exactly(fd: int, size: int) -> bytearray:
    data = bytearray(size)
    rest = memoryview(data)
    while rest:
        count = os.readv(fd, [rest])
        if not count:
            raise EOFError
        rest = rest[count:]
    return data


class _Group(NamedTuple):
    """A thread's latest samples, and the place of the one that stands for them."""

    samples: int
    place: int


class Outbox:
    """Lowers the rate while the recorder is behind, by the rule in capture/ring_drain.pyx."""

    def __init__(self, fd: int) -> None:
        self._events: list[Event] = []
        self.warnings: list[Reason] = []
        self.lost = 0
        self.is_abandoned = False
        self.is_sending = False
        self._samples: list[Sample] = []
        self._groups: dict[int, _Group] = {}
        self._size = self._merged = 0
        self._reports: queue.SimpleQueue[Report] = queue.SimpleQueue()
        threading.Thread(target=self._keep_sending, args=(fd,), daemon=True).start()

    def tell(self, kind: str, **fields: object) -> None:
        self._events.append(Event(kind, fields))

    def add(self, sample: Sample) -> None:
        group = self._groups.get(sample.tid)
        used_32nds = 32 * self._size // _LIMIT_BYTES
        if group and used_32nds >= 16 and group.samples < 2 << (used_32nds - 16):
            self._merge(sample, group)
        elif self._size < _LIMIT_BYTES:
            self._size += len(sample.registers) + sample.size
            self._groups[sample.tid] = _Group(1, len(self._samples))
            self._samples.append(sample)
        else:
            self.lost += 1

    def _merge(self, sample: Sample, group: _Group) -> None:
        earlier = self._samples[group.place]
        kept = earlier if random.randrange(group.samples + 1) else sample
        self._samples[group.place] = kept._replace(weight_ns=earlier.weight_ns + sample.weight_ns)
        self._groups[sample.tid] = group._replace(samples=group.samples + 1)
        self._size += kept.size - earlier.size
        self._merged += 1

    def post(self, cpu_ns: int, complete_until: int | None, *, is_busy: bool = False) -> bool:
        """Sends all that was added, unless the last report is still on its way."""
        if self.is_sending:
            return False
        self.is_sending = True
        self._reports.put(
            Report(
                events=self._events,
                samples=self._samples,
                lost=self.lost,
                merged=self._merged,
                cpu_ns=cpu_ns,
                complete_until=complete_until,
                warnings=self.warnings,
                is_busy=is_busy,
            )
        )
        self.warnings, self._events, self._samples, self._groups = [], [], [], {}
        self.lost = self._merged = self._size = 0
        return True

    def _keep_sending(self, fd: int) -> None:
        try:
            while True:
                send(fd, self._reports.get())
                self.is_sending = False
        except BrokenPipeError:
            self.is_abandoned = True
