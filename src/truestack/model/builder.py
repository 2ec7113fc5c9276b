"""Interns frames, stacks and threads into a `Profile`. Every source of samples ends here."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from truestack.model.adoption import is_pathless_wasm, with_adopted
from truestack.model.frames import TRUNCATED, Frame, Owner
from truestack.model.metrics import NO_LABELS, Labels, Metric, label_set
from truestack.model.model_reasons import SOURCE_VERSIONS
from truestack.model.profile import SAMPLE, Compilation, Deopt, End, Process, Profile, Run, Thread
from truestack.model.reasons import Argument, Reason, Wording
from truestack.model.reports import Reports, Review, Tally
from truestack.model.shapes import SeenShapes, Spot, add_shapes, spot_of
from truestack.model.source_versions import SourceTexts
from truestack.model.stack_tree import StackTree
from truestack.model.tables import TABLES

_ROWS_IN_A_CHUNK = 65536
# NumPy moves a row without fields several times faster.
_WHOLE_SAMPLE = np.dtype((np.void, SAMPLE.itemsize))


class ProfileBuilder:
    """The sink of one profile, or of one window of a recording, and used for no other.

    The ids that it hands out are indices into its own lists, so nothing that outlives it may hold
    one. Equal frames have one id, and so have equal stacks and equal labels.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.stacks = StackTree()
        self.frames: list[Frame] = []
        self.processes: list[Process] = []
        self.threads: list[Thread] = []
        self.deopts: list[Deopt] = []
        self.compilations: list[Compilation] = []
        self.shapes: dict[Spot, SeenShapes] = {}
        self.texts = SourceTexts()
        # Arrays of rows for each of `TABLES`, in any order.
        self.tables = {name: [np.zeros(0, row)] for name, row in TABLES.items()}
        self._frame_ids: dict[Frame, int] = {}
        self._label_sets: dict[Labels, int] = {NO_LABELS: 0}
        self._tallies: Counter[Tally] = Counter()
        self._reviews: dict[Review, set[int]] = {}
        self._chunks: list[NDArray[np.void]] = []
        self._rows: list[tuple[int, ...]] = []

    @property
    def sources(self) -> dict[str, str]:
        return self.texts.by_name

    @property
    def label_sets(self) -> list[Labels]:
        return list(self._label_sets)

    def frame(self, frame: Frame) -> int:
        index = self._frame_ids.setdefault(frame, len(self.frames))
        if index == len(self.frames):
            self.frames.append(frame)
        return index

    def stack(self, frames: Iterable[Frame], end: End = End.ROOT) -> int:
        """The node of a stack given root first. One that was cut short hangs under `TRUNCATED`."""
        root = [] if end is End.ROOT else [TRUNCATED]
        return self.stacks.add(map(self.frame, (*root, *frames)))

    def labels(self, labels: Mapping[str, str]) -> int:
        """The id that samples with these labels carry."""
        return self._label_sets.setdefault(label_set(labels), len(self._label_sets))

    def add_process(self, process: Process) -> int:
        self.processes.append(process)
        return len(self.processes) - 1

    def add_thread(self, thread: Thread) -> int:
        self.threads.append(thread)
        return len(self.threads) - 1

    def add_sample(
        self,
        time_ns: int,
        value: int,
        thread: int,
        stack: int,
        *,
        count: int = 1,
        event: int = 0,
        end: End = End.ROOT,
        metric: Metric = Metric.CPU,
        labels: int = 0,
        request: int = 0,
    ) -> None:
        row = (time_ns, value, thread, stack, count, event, end, metric, labels, request)
        self._rows.append(row)
        if len(self._rows) == _ROWS_IN_A_CHUNK:
            self._pack_rows()

    def add_samples(self, samples: NDArray[np.void]) -> None:
        self._chunks.append(np.ascontiguousarray(samples, SAMPLE).view(_WHOLE_SAMPLE))

    def all_samples(self) -> NDArray[np.void]:
        """Every sample so far, as one array that may be changed in place."""
        self._pack_rows()
        self._chunks = [np.concatenate(self._chunks)]
        return self._chunks[0].view(SAMPLE)

    def files(self) -> set[str | None]:
        """Those of all the functions so far."""
        frames = [*self.frames, *(frame for deopt in self.deopts for frame in deopt.stack)]
        functions = [each.function for each in frames] + [each.function for each in self.deopts]
        functions += [each.function for each in self.compilations]
        return {function.file for function in functions}

    def warn(self, message: Reason) -> None:
        if message not in self.run.warnings:
            self.run.warnings.append(message)

    def tally(self, message: Wording[...], **arguments: Argument) -> None:
        """One warning for all equal calls, whose number is its argument `count`."""
        self._tallies[message, tuple(arguments.items())] += 1

    def note(self, message: Reason) -> None:
        if message not in self.run.notes:
            self.run.notes.append(message)

    def add_reports(self, reports: Reports, process: int) -> None:
        """Takes all of a process's events."""
        self.deopts += [each._replace(process=process) for each in reports.deopts]
        self.compilations += [each._replace(process=process) for each in reports.compilations]
        add_shapes(self.shapes, reports.shapes)
        for review in reports.reviews:
            self._reviews.setdefault(review, set()).add(self.processes[process].pid or 0)
        reports.deopts, reports.compilations = [], []
        self.add_reasons(reports)

    def add_reasons(self, reports: Reports) -> None:
        """For a process without samples. Warnings and notes stay with it, as they still hold."""
        self.run.deopts_logged |= reports.logs_deopts
        for warning in reports.warnings:
            self.warn(warning)
        for note in reports.notes:
            self.note(note)
        self._tallies.update(reports.tallies)
        reports.tallies, reports.reviews = Counter(), []

    def build(self, origin_ns: int | None = None) -> Profile:
        """The profile, with times counted from `origin_ns`, or else from the earliest one."""
        for (message, arguments), count in self._tallies.items():
            self.warn(message(count=count, **dict(arguments)))
        if self.texts.versions:
            self.note(SOURCE_VERSIONS)
        samples = self.all_samples()
        order = np.argsort(samples["time_ns"], kind="stable")
        samples = samples.view(_WHOLE_SAMPLE).take(order).view(SAMPLE)
        if origin_ns is None:
            first = [*samples["time_ns"][:1].tolist(), *(deopt.time_ns for deopt in self.deopts)]
            origin_ns = min(first, default=0)
        samples["time_ns"] -= origin_ns
        deopts = [each._replace(time_ns=each.time_ns - origin_ns) for each in self.deopts]
        compilations = [
            each._replace(time_ns=each.time_ns - origin_ns) for each in self.compilations
        ]
        profile = Profile(
            run=self.run,
            processes=self.processes,
            threads=self.threads,
            frames=self.frames,
            stack_parent=self.stacks.parents,
            stack_frame=self.stacks.frames,
            samples=samples,
            deopts=sorted(deopts, key=lambda deopt: deopt.time_ns),
            compilations=sorted(compilations, key=lambda compilation: compilation.time_ns),
            sources=self.texts.by_name,
            label_sets=self.label_sets,
            shapes=self._shapes_in_use(),
            stretches=self._table("stretches", origin_ns),
            stalls=self._table("stalls", origin_ns),
            requests=self._table("requests", origin_ns),
            memory=self._table("memory", origin_ns),
            collections=self._table("collections", origin_ns),
        )
        profile = with_adopted(profile, is_pathless_wasm, (Owner.DEPENDENCY, Owner.RUNTIME))
        profile = profile.holding(samples)
        for review, pids in self._reviews.items():
            review(profile, pids)
        return profile

    def _shapes_in_use(self) -> dict[Spot, SeenShapes]:
        """A process offers each of its windows all that it has read."""
        lines = {spot.line for spot in self.shapes}
        checks = (frame for deopt in self.deopts for frame in deopt.stack[:1])
        frames = chain(self.frames, checks) if lines else ()
        used = {spot_of(frame) for frame in frames if frame.line in lines}
        return {spot: seen for spot, seen in self.shapes.items() if spot in used}

    def _table(self, name: str, origin_ns: int) -> NDArray[np.void]:
        rows = np.concatenate(self.tables[name])
        rows["time_ns"] -= origin_ns
        return rows[np.argsort(rows["time_ns"], kind="stable")]

    def _pack_rows(self) -> None:
        self.add_samples(np.array(self._rows, SAMPLE))
        self._rows.clear()
