"""Gathers samples that are spread thin under the innermost callers that have enough of them."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.nodes import NO_NODE
from truestack.model.passes import nearest, outermost, subtree_sums


def common_callers(
    parents: NDArray[np.int32],
    labels: NDArray[np.int32],
    nodes: NDArray[np.int32],
    weights: NDArray[np.float64],
    least: float,
) -> Iterator[tuple[int, NDArray[np.bool_]]]:
    """Yields labels, each with the samples that it takes, which weigh `least` or more.

    Samples are given by their `nodes` and `weights`. A node's label may be `NO_NODE`. The lightest
    label that has enough goes first, as it says the most; its callers get what is then left.
    """
    size = int(labels.max(initial=NO_NODE)) + 1
    counted = np.flatnonzero(outermost(parents, labels + 1) & (labels != NO_NODE))
    # Of a chain of callers with the same samples, the innermost is the last to appear.
    appears = np.full(size, len(parents))
    np.minimum.at(appears, labels[counted], counted)
    is_left = np.ones(len(nodes), np.bool_)
    while least > 0:
        below = subtree_sums(parents, np.bincount(nodes, weights * is_left, len(parents)))
        totals = np.bincount(labels[counted], below[counted], size)
        enough = np.flatnonzero(totals >= least)
        if not len(enough):
            return
        label = int(enough[np.lexsort((-appears[enough], totals[enough]))[0]])
        taken = is_left & (nearest(parents, labels == label)[nodes] != NO_NODE)
        is_left &= ~taken
        yield label, taken
