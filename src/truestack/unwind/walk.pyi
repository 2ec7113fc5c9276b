from collections.abc import Mapping
from enum import IntEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from truestack.arch import Architecture
from truestack.model.code import Step
from truestack.model.events import Samples
from truestack.model.stack_tree import StackTree

class Reached(IntEnum):
    """Bits that say how the walk came to an address. They are the low two bits of a site's key."""

    BY_RETURN = 0
    BY_INTERRUPT = 1
    BY_CHAIN = 2

class CompiledStep:
    def __init__(self, step: Step) -> None: ...

class Site:
    """All that the walk needs to know of one address."""

    @property
    def frames(self) -> tuple[int, ...]: ...
    def __init__(self, frames: tuple[int, ...], step: CompiledStep, in_collector: bool) -> None: ...

class _Space(Protocol):
    # Above 0, unlike that of any other space, and new whenever a site has been dropped.
    version: int

    def __getitem__(self, key: int, /) -> Site | None:
        """The site for `address << 2 | reached`; None where there is no code."""

    def bytecode_site(self, pointer: int, offset: int) -> Site | None: ...

class _Process(Protocol):
    @property
    def space(self) -> _Space: ...
    def thread(self, tid: int) -> int:
        """The thread's index in the profile."""

class SampleQueue:
    """Samples in order of time, which are walked a few at a time, between changes of code."""

    # A row of `SAMPLE` for each, filled in by the walk.
    walked: NDArray[np.void]
    data_size: int
    # None once all have been walked.
    next_time: int | None

    def __init__(self, samples: Samples) -> None: ...

class Walker:
    # No sample that has been walked, or is being walked, is later than this.
    latest_time: int

    def __init__(
        self,
        arch: Architecture,
        tree: StackTree,
        markers: tuple[int, int, int, int],
        kernel: Mapping[int, Site],
    ) -> None:
        """`markers` are the frames for truncated, unresolved, unknown and the garbage collector."""

    def walk(self, queue: SampleQueue, until: int, processes: Mapping[int, _Process]) -> None:
        """Takes from the queue the samples before a time. `processes` go by pid."""
