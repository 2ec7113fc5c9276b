from collections.abc import Mapping
from enum import IntEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from truestack.arch import Architecture
from truestack.model.code import Step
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

class Walker:
    def __init__(
        self,
        arch: Architecture,
        tree: StackTree,
        markers: tuple[int, int, int, int],
        kernel: Mapping[int, Site],
    ) -> None:
        """`markers` are the frames for truncated, unresolved, unknown and the garbage collector."""

    def walk(
        self,
        rows: NDArray[np.void],
        data: bytes,
        spaces: Mapping[int, _Space],
        stacks: NDArray[np.int32],
        ends: NDArray[np.uint8],
    ) -> None:
        """Fills in a stack and an `End` for each row of `RAW_SAMPLE`. `spaces` go by pid."""
