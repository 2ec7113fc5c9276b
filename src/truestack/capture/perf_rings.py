"""A ring for each CPU, as large as locked memory allows, and the stack copy that suits it."""

import mmap
import os
import resource
import time
from collections.abc import Set
from contextlib import ExitStack

from truestack.capture import capture_reasons, procfs
from truestack.capture.perf_event import open_event, refusal
from truestack.errors import SamplerError
from truestack.formats.perf_records import DUMMY, AttrFlag, EventAttr
from truestack.model.reasons import Reason

KIB = 1024

_LARGEST_RING = 8192 * KIB
_SMALLEST_RING = max(32 * KIB, mmap.PAGESIZE)
_ALL_RINGS = 64 * 1024 * KIB
# Rings are resident memory, and at a low rate an eighth of those sizes holds as long a time.
_LOW_RATE_HZ, _LOW_RATE_SAVING = 100, 8
# The kernel grants every user this much for each CPU, whatever `ulimit -l` says.
_GRANTED_RING = 512 * KIB
# For a CPU on which the target is not allowed to run, unless it changes its affinity.
_SPARE_RING = 256 * KIB
# A ring must hold the samples of this long, for when the draining thread has to wait for a CPU.
_RING_SECONDS = 0.016
_LEAST_SAMPLES_IN_RING = 4
_SMALLEST_COPY, _LARGEST_COPY = 16 * KIB, 64 * KIB


class Rings:
    """The rings belong to idle events of our own, so that they outlive any thread of the target."""

    def __init__(self, busy_cpus: Set[int], rate_hz: int | None = None) -> None:
        cpus = sorted(online_cpus() | busy_cpus)
        saving = _LOW_RATE_SAVING if rate_hz and rate_hz <= _LOW_RATE_HZ else 1
        self.size = _LARGEST_RING // saving
        while self.size > _GRANTED_RING and self.size * len(busy_cpus) > _ALL_RINGS // saving:
            self.size //= 2
        self._wanted = self.size
        while self.size >= _SMALLEST_RING:
            sizes = {cpu: self.size if cpu in busy_cpus else _SPARE_RING for cpu in cpus}
            with ExitStack() as opened:
                try:
                    self.by_cpu = {
                        cpu: _open_ring(cpu, min(size, self.size), opened)
                        for cpu, size in sizes.items()
                    }
                except OSError:
                    self.size //= 2
                else:
                    self.close = opened.pop_all().close
                    return
        raise SamplerError(
            f"there is no locked memory left for perf_event's rings ({locked_memory()}); "
            "raise that limit, or end your other recordings"
        )

    def why_cramped(self, rate_hz: int) -> Reason | None:
        """What keeps stack copies short at this rate, if anything, and what would lengthen them."""
        size = record_size(self.size, rate_hz)
        if size >= _LARGEST_COPY * 3 // 4:
            return None
        lower_rate = record_size(self.size, 1) > size
        if record_size(self._wanted, rate_hz) <= size:
            return capture_reasons.BY_THE_RATE(rate_hz=rate_hz)
        return capture_reasons.by_locked_memory(limit=_memory_limit(), lower_rate_helps=lower_rate)


def _open_ring(cpu: int, size: int, opened: ExitStack) -> tuple[int, mmap.mmap]:
    flags = AttrFlag.DISABLED | AttrFlag.EXCLUDE_KERNEL | AttrFlag.WATERMARK | AttrFlag.USE_CLOCKID
    attr = EventAttr(config=DUMMY, flags=flags, wakeup=size // 8, clockid=time.CLOCK_MONOTONIC)
    try:
        fd = open_event(attr, 0, cpu)
    except OSError as error:
        raise refusal(error) from error
    opened.callback(os.close, fd)
    return fd, opened.enter_context(mmap.mmap(fd, mmap.PAGESIZE + size))


def record_size(ring_size: int, rate_hz: int) -> int:
    """How much of a ring a sample may take. Nearly all of it is the copy of the stack."""
    wanted = max(int(ring_size / (rate_hz * _RING_SECONDS)), _SMALLEST_COPY)
    count = max(ring_size // min(wanted, _LARGEST_COPY), _LEAST_SAMPLES_IN_RING)
    # The half sample keeps room for mappings and forks in a ring that is too full for a sample.
    return int(ring_size / (count + 0.5)) // 8 * 8


def online_cpus() -> set[int]:
    cpus: set[int] = set()
    for part in procfs.read("/sys/devices/system/cpu/online").replace(b",", b" ").split():
        first, _, last = part.partition(b"-")
        cpus.update(range(int(first), int(last or first) + 1))
    return cpus


def locked_memory() -> str:
    return f"ulimit -l is {_memory_limit()}"


def _memory_limit() -> str:
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    return "unlimited" if limit == resource.RLIM_INFINITY else str(limit // KIB)
