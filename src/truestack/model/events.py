"""What a sampler or a recording tells the pipeline. Times are nanoseconds on the samples' clock."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

END_OF_TIME = 2**63 - 1
# The pid under which a recording maps the kernel and its modules.
KERNEL_PID = -1
ANONYMOUS_MEMORY = "//anon"


class Mapped(NamedTuple):
    """Executable memory appeared. `path` is as the process sees it, or a name such as [vdso]."""

    time: int
    pid: int
    start: int
    size: int
    file_offset: int
    path: str
    build_id: bytes | None = None
    inode: int | None = None

    @property
    def original_path(self) -> str:
        """Without the mark that the kernel adds for a file that was removed or replaced."""
        return self.path.removesuffix(" (deleted)")


class Forked(NamedTuple):
    """A thread started; a whole process did when `pid` differs from `parent_pid`."""

    time: int
    pid: int
    tid: int
    parent_pid: int
    parent_tid: int


class Named(NamedTuple):
    """A thread got a name. With `by_exec`, its process lost all its mappings too."""

    time: int
    pid: int
    tid: int
    name: str
    by_exec: bool = False


class Exited(NamedTuple):
    time: int
    pid: int
    tid: int


TaskEvent = Mapped | Forked | Named | Exited

# `in_kernel` of a sample whose event records no user frames, whether or not the thread has any.
KERNEL_PART_ONLY = 2

# Offsets count bytes in `Samples.data`, and need not be aligned.
RAW_SAMPLE = np.dtype(
    [
        ("time", "<i8"),
        ("weight_ns", "<i8"),
        ("ip", "<u8"),
        # u64 addresses with perf's PERF_CONTEXT_* marks, innermost first; or see described.pxd
        ("chain_offset", "<i8"),
        ("registers_offset", "<i8"),  # a u64 for each bit of `register_mask`; -1 without registers
        ("register_mask", "<u8"),  # as perf's sample_regs_user
        ("stack_offset", "<i8"),  # a copy of the user stack, from sp upwards
        ("pid", "<i4"),
        ("tid", "<i4"),
        ("chain_length", "<i4"),
        ("stack_size", "<i4"),
        ("event", "<i4"),
        ("in_kernel", "<i4"),
        ("period", "<u8"),  # in the perf event's own unit, such as cycles; 0 if unknown
    ]
)


class Samples(NamedTuple):
    """Rows of `RAW_SAMPLE`, in any order, and the bytes that they point into."""

    rows: NDArray[np.void]
    data: bytes | memoryview


# No sampler reads more of a stack than this.
DEEPEST_STACK = 2 << 20
READ_BLOCK = 1024


class StackRead(NamedTuple):
    """The outer part of a thread's stack, read while it ran on after a sample."""

    # When the read ended.
    time: int
    tid: int
    start: int
    # Where in `data` each `READ_BLOCK` bytes from `start` are. A batch's reads share one `data`.
    blocks: NDArray[np.uint32]
    data: bytes | memoryview


class StackExtent(NamedTuple):
    """What the walks of a thread have shown, by which a sampler knows how much to read."""

    # The sp of its root frame, or 0.
    top: int
    was_cut: bool


class Batch(NamedTuple):
    events: Sequence[TaskEvent]
    samples: Samples
    # Later batches hold nothing older than this.
    complete_until: int
    lost: int = 0
    throttled: int = 0
    # In order of time.
    stack_reads: Sequence[StackRead] = ()
    # Takes them by tid, for the threads that were cut or read.
    learn_extents: Callable[[Mapping[int, StackExtent]], None] | None = None


# Some of one thread's wall time: one interval, or the sum of short ones that lie within its span.
THREAD_TIME = np.dtype(
    [
        ("time", "<i8"),
        ("span", "<i8"),
        ("running", "<i8"),
        ("idle", "<i8"),  # in the poll of a loop that we can read
        ("queued", "<i8"),
        ("asleep", "<i8"),  # anywhere else
        ("seen_at", "<i8"),  # the time of its `WaitCopy`, or 0
        ("pid", "<i4"),
        ("tid", "<i4"),
        ("waits", "<u4"),  # how many make up `asleep`
        ("is_one_wait", "?"),
        ("is_open", "?"),  # a later row goes on with this wait
        ("has_loop", "?"),
    ],
    align=True,
)
# A long turn of an event loop. One `is_at_edge` may hold the loop's start-up or its teardown.
TURN = np.dtype(
    [
        ("time", "<i8"),
        ("span", "<i8"),
        ("error", "<i8"),
        ("pid", "<i4"),
        ("tid", "<i4"),
        ("is_at_edge", "<i8"),
    ]
)


class WaitCopy(NamedTuple):
    """A sleeping thread, as /proc/PID/syscall shows it, and its stack from `sp` upwards."""

    time: int
    pid: int
    tid: int
    call: int
    arguments: tuple[int, ...]
    sp: int
    pc: int
    stack: bytes
    # An interpreter's frames, as in described.pxd.
    described: bytes = b""


class Waits(NamedTuple):
    """A copy comes no later than the rows that refer to it."""

    times: NDArray[np.void]
    copies: Sequence[WaitCopy]
    turns: NDArray[np.void]
