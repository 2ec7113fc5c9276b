"""Reads the records that one thread writes through agents/native/ring.c."""

import mmap
import os
from collections.abc import Iterator, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

RECORD = np.dtype(
    [
        ("kind", "<u2"),
        ("payload_size", "<u2"),
        ("a", "<u4"),
        ("b", "<u4"),
        ("c", "<u4"),
        ("wide", "<u8"),
        ("time", "<i8"),
    ]
)
_WHOLE_RECORD = np.dtype((np.void, RECORD.itemsize))
_KIND_BYTES = 2
# The header's words.
_PUBLISHED, _LOST, _GAP_START, _TAKEN, _IS_CLOSED, _HEADER_WORDS = 0, 1, 3, 8, 9, 16
_JOB_START, _JOB_CHAIN, _CONTEXT_LEFT, _EXIT_COLLECTIONS = 5, 6, 7, 12
# The last slots are a ring of their own, for records from other threads.
_GUESTS_TAKEN, _GUESTS_PUBLISHED, _GUEST_COUNT = 10, 11, 1 << 12


class Kind(IntEnum):
    """What a record tells. Whoever writes one has its number too."""

    # More bytes of the record before it.
    PAYLOAD = 0
    # Records were lost, from this one's time to the next one's.
    GAP = 1
    ENDED = 2
    STARTED = 3
    # The hooks could not start. The payload says why.
    FAILED = 4
    # The thread entered context `a`, and had left the one before at `wide`.
    ENTERED = 8
    # A request has come, and has context `a`. The payload is its method and its path.
    BEGAN = 9
    # The payload is the method and the pattern of the request of context `a`.
    ROUTED = 10
    ANSWERED = 11
    # The payload is labels, in JSON, for all of the request of context `a`.
    LABELLED = 12
    # Context `a` is context `b` with the labels in the payload.
    SCOPED = 13
    # Thread `a` ran a job from this time for `wide`. Chain `b` had queued it, in context `c`.
    POOL_JOB = 14
    # Context `a` has handed its own result back, and then settled a promise of context `b`.
    WENT_ON = 15
    # Work of context `a` up to now has given context `b` a result.
    SHARED = 16
    # Context `a` has resolved a promise of context `b` with one for work that goes on.
    TOOK_ON = 17
    # Chain `a` is chain `b`, and then an await at offset `c` of the bytecode now at `wide`.
    LINK = 32
    # The same, where that call of the function had come past this await before.
    REPEATED_LINK = 33
    # No later record mentions a chain up to `a`.
    LINKS_FORGOTTEN = 34
    # A promise job ran from this time for `wide`, while chain `a` waited for it.
    JOB = 35
    # `b` waits at the end of chain `a`, the first from this time, took `wide`. `c` is the context
    # of the last.
    WAIT = 36
    # The promise hook does not know this V8.
    AWAITS_UNKNOWN = 37
    # Allocations are sampled from now on, in V8 of version `a`; or cannot be, in this build.
    SAMPLING = 40
    HEAP_UNKNOWN = 41
    # The payload is blocks of the thread's stack that have changed.
    STACK_BLOCKS = 42
    # Sample `a` stands for `wide` bytes, outside the heap if `c`. Its stack has `b` bytes, and the
    # payload is its registers.
    ALLOCATED = 43
    FREED = 44
    # Sample `a` is larger than its first object.
    FOLDED = 45
    # A collection of kind `a` has ended. A full one began to mark at `wide`.
    COLLECTED = 46
    # Samples of `wide` bytes found no room.
    UNRECORDED = 47
    # The isolate gets the contents of its buffers from an allocator that we do not know.
    BUFFERS_UNSEEN = 48


class Records(NamedTuple):
    """Whole records, in the order in which they were written. Those of other threads come last."""

    slots: NDArray[np.void]
    # The start and the chain of the promise job that was running just before they were read.
    running: tuple[int, int] | None = None
    # As of that moment too, or 0: when the last context was left, and since when all has been lost.
    context_left: int = 0
    open_gap: int = 0

    def of(self, kind: Kind) -> NDArray[np.void]:
        found: NDArray[np.void] = self.slots[self.slots["kind"] == kind]
        return found

    def with_texts(self, kinds: Sequence[Kind]) -> Iterator[tuple[int, int, int, int, bytes]]:
        """The kind, `a`, `b`, time and payload of each record of these kinds."""
        if not len(places := np.flatnonzero(np.isin(self.slots["kind"], kinds))):
            return
        room = RECORD.itemsize - _KIND_BYTES
        data = self.slots.view(np.uint8).reshape(-1, RECORD.itemsize)[:, _KIND_BYTES:].tobytes()
        starts = ((places + 1) * room).tolist()
        for start, record in zip(starts, self.slots[places].tolist(), strict=True):
            kind, size, a, b, _, _, time = record
            yield kind, a, b, time, data[start : start + size]


class Ring:
    """The program can write anything here, so no number is trusted to be in range."""

    def __init__(self, path: Path) -> None:
        """Raises OSError or ValueError if the file is no ring."""
        descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
        try:
            memory = mmap.mmap(descriptor, 0)
        finally:
            os.close(descriptor)
        self._header = np.frombuffer(memory, np.uint64, _HEADER_WORDS)
        slots = np.frombuffer(memory, _WHOLE_RECORD, offset=self._header.nbytes)
        self._slots, self._guests = slots[:-_GUEST_COUNT], slots[-_GUEST_COUNT:]
        self._taken = self._guests_taken = self._lost = 0

    def read(self) -> Records:
        running = self._running_job()
        left, gap = self._header.view(np.int64)[[_CONTEXT_LEFT, _GAP_START]].clip(0).tolist()
        slots = _copied(self._slots, self._taken, int(self._header[_PUBLISHED]))
        self._taken += len(slots)
        self._header[_TAKEN] = self._taken
        guests = _copied(self._guests, self._guests_taken, int(self._header[_GUESTS_PUBLISHED]))
        # A guest waits for what was written before it.
        guests = guests[np.logical_and.accumulate(guests.view(RECORD)["wide"] <= self._taken)]
        self._guests_taken += len(guests)
        self._header[_GUESTS_TAKEN] = self._guests_taken
        slots = np.concatenate([slots, guests]) if len(guests) else slots
        return Records(slots.view(RECORD), running, left, gap)

    def take_lost(self) -> int:
        """How many records were dropped since the last call."""
        before, self._lost = self._lost, int(self._header[_LOST])
        return max(self._lost - before, 0)

    def exit_collections_began(self) -> int:
        """0 unless the agent has begun its own collections."""
        return max(int(self._header.view(np.int64)[_EXIT_COLLECTIONS]), 0)

    def close(self) -> None:
        """Tells the hooks to stop."""
        self._header[_IS_CLOSED] = 1

    def _running_job(self) -> tuple[int, int] | None:
        if not 0 < (start := int(self._header[_JOB_START])) < 1 << 63:
            return None
        _order_memory()
        chain = int(self._header[_JOB_CHAIN]) & 0xFFFFFFFF
        _order_memory()
        return (start, chain) if self._header[_JOB_START] == start else None


def _copied(slots: NDArray[np.void], taken: int, published: int) -> NDArray[np.void]:
    if not 0 < (count := published - taken) <= len(slots):
        return np.zeros(0, _WHOLE_RECORD)
    _order_memory()
    first = taken % len(slots)
    before_wrap = slots[first : first + count]
    copy = np.concatenate([before_wrap, slots[: count - len(before_wrap)]])
    _order_memory()
    return copy


def _order_memory() -> None:
    """Python has no fence, which AArch64 needs. Giving up the processor passes through one."""
    os.sched_yield()
