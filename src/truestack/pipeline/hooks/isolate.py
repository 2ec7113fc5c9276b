"""One hooked isolate, and what its readers get of a window."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from truestack.model.builder import ProfileBuilder
from truestack.model.profile import Thread
from truestack.pipeline.hooks.ring import Records
from truestack.pipeline.process import FollowedProcess


class Isolate(NamedTuple):
    process: FollowedProcess
    # Of the one thread that runs it.
    tid: int


class Reading(NamedTuple):
    """What one batch brings for an isolate. Its process's sources have been read since."""

    records: Records
    # The batch's raw samples, of all processes.
    samples: NDArray[np.void]
    # No later batch has a CPU sample from before this time.
    until: int
    # In the last reading: when the isolate, its process or the recording ended.
    ended: int | None = None


class Window:
    """A window that has all its CPU and blocked samples, with times by the monotonic clock."""

    def __init__(self, builder: ProfileBuilder, until: int) -> None:
        self.builder = builder
        # No later window has a CPU sample from before this time.
        self.until = until
        # These may be changed in place. What readers add to the builder is not among them.
        self.samples = builder.all_samples()

    def rows(self, process: FollowedProcess, tid: int) -> NDArray[np.intp]:
        """Where in `samples` those of a thread are, in no order."""
        return np.flatnonzero(np.isin(self.samples["thread"], list(self.threads(process, tid))))

    def thread(self, process: FollowedProcess, tid: int) -> int:
        """The thread's index. It is added if it has no sample yet."""
        for index in self.threads(process, tid):
            return index
        builder, record = self.builder, process.record
        listed = (at for at, each in enumerate(builder.processes) if each is record.process)
        if (owner := next(listed, None)) is None:
            owner = builder.add_process(record.process)
        return builder.add_thread(Thread(owner, tid, record.thread_names.get(tid)))

    def threads(self, process: FollowedProcess, tid: int) -> Iterator[int]:
        # By identity, since the programs before and after an exec can be equal.
        processes, wanted = self.builder.processes, process.record.process
        for index, thread in enumerate(self.builder.threads):
            if thread.tid == tid and processes[thread.process] is wanted:
                yield index


class Reader(Protocol):
    """Makes something of some kinds of one isolate's records."""

    def take(self, reading: Reading) -> None:
        """Called for each batch, before its samples are walked and while the process is open."""

    def amend(self, window: Window) -> None:
        """Called at each cut, and once more after the last `take`. Must let go of what it used."""
