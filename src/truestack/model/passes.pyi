from typing import Any

import numpy as np
from numpy.typing import NDArray

def nearest(parents: NDArray[np.int32], marked: NDArray[np.bool_]) -> NDArray[np.int32]:
    """For each node, itself if it is marked, else its closest marked ancestor, else -1.

    Of two results for one node, the greater is the deeper.
    """

def strongest(parents: NDArray[np.int32], strengths: NDArray[np.int8]) -> NDArray[np.int32]:
    """For each node, the deepest of the strongest among itself and its ancestors."""

def subtree_sums(parents: NDArray[np.int32], values: NDArray[Any]) -> NDArray[np.float64]:
    """For each node, its value and those of all its descendants."""

def outermost(parents: NDArray[np.int32], labels: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Whether no ancestor of a node has its label. Labels are not negative."""
