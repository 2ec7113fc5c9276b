"""Carries reports to the recorder, never waiting for it: the target would then wait too."""

import os
import pickle
import queue
import struct
import threading
from typing import Any, NamedTuple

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


class Report(NamedTuple):
    # The name of a class of model.events, then its fields; for Mapped, a time, a pid and a Region.
    events: list[tuple[Any, ...]]
    samples: list[Sample]
    lost: int
    cpu_ns: int
    # None in the last report.
    complete_until: int | None
    warnings: list[str]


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


class Outbox:
    def __init__(self, fd: int) -> None:
        self.events: list[tuple[Any, ...]] = []
        self.warnings: list[str] = []
        self.lost = 0
        self.is_abandoned = False
        self.is_sending = False
        self._samples: list[Sample] = []
        self._size = 0
        self._reports: queue.SimpleQueue[Report] = queue.SimpleQueue()
        threading.Thread(target=self._keep_sending, args=(fd,), daemon=True).start()

    def add(self, sample: Sample) -> None:
        if self._size < _LIMIT_BYTES:
            self._size += len(sample.registers) + len(sample.stack)
            self._samples.append(sample)
        else:
            self.lost += 1

    def post(self, cpu_ns: int, complete_until: int | None) -> bool:
        """Sends all that was added, unless the last report is still on its way."""
        if self.is_sending:
            return False
        self.is_sending = True
        self._reports.put(
            Report(self.events, self._samples, self.lost, cpu_ns, complete_until, self.warnings)
        )
        self.warnings = []
        self.events, self._samples, self.lost, self._size = [], [], 0, 0
        return True

    def _keep_sending(self, fd: int) -> None:
        try:
            while True:
                send(fd, self._reports.get())
                self.is_sending = False
        except BrokenPipeError:
            self.is_abandoned = True
