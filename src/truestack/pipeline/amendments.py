"""Corrections to stacks that were walked before a runtime's files had caught up."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from truestack.model.builder import ProfileBuilder
from truestack.model.frames import Frame
from truestack.model.profile import NO_PARENT

REPLACED = "other code had taken this address, and its JIT told of it only later"


class _Doubt(NamedTuple):
    process: int
    start: int
    end: int
    frames: set[int]
    reason: str


class Amendments:
    """`walked_until` gives the time of the latest sample that has been, or is being, walked."""

    def __init__(self, builder: ProfileBuilder, walked_until: Callable[[], int]) -> None:
        self.walked_until = walked_until
        self._builder = builder
        self._names: dict[int, Frame] = {}
        self._doubts: list[_Doubt] = []

    def provisional(self, frame: Frame) -> int:
        """A frame that stays as it is, unless it is settled."""
        index = self._builder.provisional_frame(frame)
        self._names[index] = frame
        return index

    def settle(self, provisional: int, frame: Frame) -> None:
        self._names[provisional] = frame

    def doubt(self, process: int, since: int, frames: set[int], reason: str) -> None:
        """These frames may be wrong in what has been walked of a process from a time on."""
        if frames:
            self._doubts.append(_Doubt(process, since, self.walked_until(), frames, reason))

    def apply(self) -> None:
        if self._doubts:
            self._apply_doubts()
        if self._names:
            self._builder.relabel(self._names)

    def _apply_doubts(self) -> None:
        builder = self._builder
        samples = builder.all_samples()
        processes = np.array([thread.process for thread in builder.threads])[samples["thread"]]
        times = samples["time_ns"]
        for process, start, end, frames, reason in self._doubts:
            rows = np.flatnonzero((processes == process) & (start <= times) & (times <= end))
            stacks, which = np.unique(samples["stack"][rows], return_inverse=True)
            marked = [self._marked(stack, frames, reason) for stack in stacks.tolist()]
            samples["stack"][rows] = np.array(marked, np.int32)[which]

    def _marked(self, node: int, wrong: set[int], reason: str) -> int:
        builder = self._builder
        parents, frames = builder.stacks.parents, builder.stacks.frames
        path = []
        while node != NO_PARENT:
            frame, node = int(frames[node]), int(parents[node])
            if frame in wrong:
                named = self._names.get(frame) or builder.frames[frame]
                frame = builder.frame(named._replace(unsure=reason))
            path.append(frame)
        return builder.stacks.add(reversed(path))
