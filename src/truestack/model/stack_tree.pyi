from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

class StackTree:
    """Interns stacks as a prefix tree. A parent precedes its children; -1 is no parent."""

    def __len__(self) -> int: ...
    @property
    def parents(self) -> NDArray[np.int32]: ...
    @property
    def frames(self) -> NDArray[np.int32]: ...
    def add(self, frames: Iterable[int], parent: int = -1) -> int:
        """The node reached from `parent` through `frames`, outermost first."""

    def graft(
        self, parents: NDArray[np.int32], frames: NDArray[np.int32], labels: NDArray[np.int32]
    ) -> NDArray[np.int32]:
        """Adds another tree with frame `f` renamed to `labels[f]`, and returns its nodes here.

        A frame with a negative label is left out: its node becomes its parent's, or -1.
        """

    def graft_expanded(
        self,
        parents: NDArray[np.int32],
        items: NDArray[np.int32],
        starts: NDArray[np.int32],
        frames: NDArray[np.int32],
    ) -> NDArray[np.int32]:
        """As `graft`, with item `i` standing for `frames[starts[i] : starts[i + 1]]`."""
