"""The columnar profile: everything that reports need, and nothing that needs the binaries."""

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.model.frames import Frame, Function
from truestack.model.memory import COLLECTION, READING
from truestack.model.metrics import CPU_CLOCK, NO_LABELS, WAITING, Labels, Measure, Metric
from truestack.model.reasons import Reason
from truestack.model.shapes import SeenShapes, Spot
from truestack.model.traits import RuntimeTraits, declared
from truestack.model.wall_time import REQUEST, STALL, STRETCH, Quota

NO_PARENT = -1


class End(IntEnum):
    """Why a stack walk stopped. The numbers are saved in profiles."""

    ROOT = 0
    STACK_COPY_ENDED = 1
    UNKNOWN_CODE = 2
    NO_UNWIND_INFO = 3
    REGISTER_UNKNOWN = 4
    BAD_FRAME = 5
    TOO_DEEP = 6
    NO_STACK = 7
    NOT_RECORDED = 8

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")


# Read and write its columns by name. A row of zeros is of CPU time, and has no labels.
SAMPLE = np.dtype(
    [
        ("time_ns", "<i8"),  # since the start of the profile; for a wait, its start
        # What the whole row stands for, in its metric's unit; 0 where the source gives nothing.
        # The column has two names: `weight_ns` is for code that deals in time alone.
        (("value", "weight_ns"), "<i8"),
        ("thread", "<i4"),
        ("stack", "<i4"),  # the node of the innermost frame; every sample has one
        ("count", "<u4"),  # above 1 only where the source had summed samples already
        ("event", "u1"),  # in `Run.events`; 0 unless the metric is CPU
        ("end", "u1"),
        ("metric", "u1"),
        ("labels", "<i4"),  # in `Profile.label_sets`
        ("request", "<u4"),  # the `id` of the request that it served, or 0
    ]
)
MAX_EVENTS = int(np.iinfo(SAMPLE["event"]).max) + 1


class Process(NamedTuple):
    """One program in one process: an exec starts another with the same pid."""

    pid: int | None
    name: str | None
    host: str | None = None
    # What tells it from others of its `name`: its script, or the title that it gave itself.
    title: str | None = None
    # The pid of the process that started it, on the same host.
    parent: int | None = None

    @property
    def label(self) -> str | None:
        return self.title or self.name or None


class Thread(NamedTuple):
    process: int
    tid: int | None
    name: str | None
    # Of a worker: its script.
    title: str | None = None

    @property
    def label(self) -> str | None:
        return self.title or self.name or None


class Deopt(NamedTuple):
    time_ns: int
    process: int
    # The function whose optimized code was thrown away, and that code's tier.
    function: Function
    tier: str | None
    kind: str
    reason: str
    explanation: str
    # The check that failed, innermost first.
    stack: tuple[Frame, ...]
    # A normal step of tiering up, not a failed assumption.
    routine: bool = False


class Compilation(NamedTuple):
    """The moment at which a function got code of a tier."""

    time_ns: int
    process: int
    function: Function
    tier: str


@dataclass
class Run:
    """How the samples were taken. None stands for what the source does not tell."""

    # "perf" or "ptrace", or the format that was imported.
    sampler: str
    command: list[str] = field(default_factory=list)
    rate_hz: float | None = None
    # Seconds since the epoch.
    started: float | None = None
    wall_ns: int | None = None
    cpu_ns: int | None = None
    exit_status: int | None = None
    lost: int = 0
    throttled: int = 0
    # Names for the samples' `event` column.
    events: list[str] = field(default_factory=lambda: ["cpu-clock"])
    # Without this, an empty list of deopts proves nothing.
    deopts_logged: bool = False
    # What may be wrong or missing, and the remedy.
    warnings: list[Reason] = field(default_factory=list)
    # What is worth knowing and is no fault, such as a flag that was changed.
    notes: list[Reason] = field(default_factory=list)
    # By the name of an event. Whoever names an event declares it here.
    measures: dict[str, Measure] = field(default_factory=lambda: {"cpu-clock": CPU_CLOCK})
    # The lengths of the pauses that a merge took out of the timeline, by their `time_ns`.
    # None where `started` and these do not give the date of every sample.
    pauses: dict[int, int] | None = field(default_factory=dict)
    # Without this, a lack of stalls proves nothing.
    loops_watched: bool = False
    quota: Quota | None = None
    # The labels of the metrics that hooks measured. Of any other, a lack of samples proves nothing.
    hooked_metrics: list[str] = field(default_factory=list)
    # Samples were added up over long stretches, and only those in stalls have their true times.
    summed: bool = False

    @property
    def ending(self) -> str:
        """The exit status in words."""
        if self.exit_status is None or self.exit_status >= 0:
            return f"exit status {self.exit_status}"
        names = {-each.value: each.name for each in signal.Signals}
        return f"killed by {names.get(self.exit_status, f'signal {-self.exit_status}')}"


@dataclass(frozen=True, eq=False)
class Profile:
    """Stacks form a prefix tree: node `n` is `stack_frame[n]`, called from node `stack_parent[n]`.

    A parent precedes its children. The stack of a walk that did not end at the root starts with
    `TRUNCATED`. Samples are in order of time. Nodes and frames that no sample uses may be present.

    `samples` are all of one `metric`, and of retained memory they are each thread's last reading,
    so no view can add up what must stay apart. The rest wait in `other_samples`, for `showing`.
    Choose the metric first: whatever folds or renumbers stacks does so for `samples` alone.
    """

    run: Run
    processes: list[Process]
    threads: list[Thread]
    frames: list[Frame]
    stack_parent: NDArray[np.int32]
    stack_frame: NDArray[np.int32]
    samples: NDArray[np.void]
    deopts: list[Deopt]
    compilations: list[Compilation]
    # Source text by `Function.file`.
    sources: Mapping[str, str]
    # Distinct, and the first is `NO_LABELS`. Labels belong to samples, never to stacks.
    label_sets: Sequence[Labels] = (NO_LABELS,)
    metric: Metric = Metric.CPU
    other_samples: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, SAMPLE))
    # See `wall_time`. A thread may be listed for these alone.
    stretches: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, STRETCH))
    stalls: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, STALL))
    requests: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, REQUEST))
    # See the module `memory`. A thread may be listed for these alone, too.
    memory: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, READING))
    collections: NDArray[np.void] = field(default_factory=lambda: np.zeros(0, COLLECTION))
    # Without this, blocked time that has the label `WAITING` stays in `other_samples`.
    shows_all_waits: bool = False
    # For some of the accesses that were slow or deoptimized. No filter applies to these.
    shapes: Mapping[Spot, SeenShapes] = field(default_factory=dict)

    @property
    def all_samples(self) -> NDArray[np.void]:
        """Of every metric and reading, in order of time."""
        if not len(self.other_samples):
            return self.samples
        rows = np.concatenate([self.samples, self.other_samples])
        return rows[np.argsort(rows["time_ns"], kind="stable")]

    @property
    def metrics(self) -> list[Metric]:
        """Those that have samples."""
        found = np.flatnonzero(np.bincount(self.other_samples["metric"])).tolist()
        return [m for m in Metric if m in found or (m is self.metric and len(self.samples))]

    @property
    def event_names(self) -> list[str]:
        """For the `event` column of `samples`. Any metric but CPU is its own only event."""
        return self.run.events if self.metric is Metric.CPU else [self.metric.label]

    def showing(self, metric: Metric) -> "Profile":
        return self if metric is self.metric else self.holding(self.all_samples, metric)

    def holding(self, rows: NDArray[np.void], metric: Metric | None = None) -> "Profile":
        """With these rows as `all_samples`. It shows `metric`, or else the first that they have."""
        if metric is None:
            # Where threads were watched, a lack of CPU time is itself the measurement.
            has_choice = len(rows) and not len(self.stretches)
            metric = Metric(rows["metric"].min()) if has_choice else Metric.CPU
        shown = rows["metric"] == metric
        if metric is Metric.RETAINED:
            shown[shown] = self._in_last_reading(rows[shown])
        elif metric is Metric.BLOCKED and not self.shows_all_waits:
            shown &= np.array([WAITING not in dict(each) for each in self.label_sets])[
                rows["labels"]
            ]
        samples, others = (rows, rows[:0]) if shown.all() else (rows[shown], rows[~shown])
        return replace(self, samples=samples, metric=metric, other_samples=others)

    def _in_last_reading(self, rows: NDArray[np.void]) -> NDArray[np.bool_]:
        # Joined windows of one recording list a thread once each, and it still has one heap.
        heaps: dict[object, int] = {}
        heap_of_thread = [
            heaps.setdefault(index if process.pid is None else (process, thread.tid), index)
            for index, thread in enumerate(self.threads)
            for process in [self.processes[thread.process]]
        ]
        heap = np.array(heap_of_thread, np.intp)[rows["thread"]]
        last = np.full(len(self.threads), np.iinfo(np.int64).min)
        np.maximum.at(last, heap, rows["time_ns"])
        chosen: NDArray[np.bool_] = (rows["time_ns"] == last[heap]) & (rows["count"] > 0)
        return chosen

    @property
    def traits(self) -> RuntimeTraits:
        """What the runtimes say that the names of their tiers, machinery and deopts mean."""
        return declared()

    @cached_property
    def function_ids(self) -> dict[Function, int]:
        distinct = dict.fromkeys(frame.function for frame in self.frames)
        return {function: index for index, function in enumerate(distinct)}

    @cached_property
    def functions(self) -> list[Function]:
        return list(self.function_ids)

    @cached_property
    def frame_function(self) -> NDArray[np.int32]:
        """For each frame, the index of its function in `functions`."""
        ids = self.function_ids
        return np.array([ids[frame.function] for frame in self.frames], np.int32)

    def stack(self, node: int) -> list[Frame]:
        """The frames of one stack, root first."""
        frames = []
        while node != NO_PARENT:
            frames.append(self.frames[self.stack_frame[node]])
            node = int(self.stack_parent[node])
        frames.reverse()
        return frames
