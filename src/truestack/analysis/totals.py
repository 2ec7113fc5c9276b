"""Self and total amounts, with a recursive function counted once in each sample."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import Amount, sample_amounts, sum_by
from truestack.analysis.nodes import leaves_of, node_functions
from truestack.model.frames import Function
from truestack.model.passes import outermost, subtree_sums
from truestack.model.profile import Profile


class FunctionTotal(NamedTuple):
    function: Function
    self: Amount
    total: Amount


def function_totals(profile: Profile) -> list[FunctionTotal]:
    """Every function that is in some sample, by self weight and then by total, heaviest first."""
    own, total = label_totals(profile, node_functions(profile), len(profile.functions))
    order = np.lexsort((-total[:, 1], -own[:, 1]))
    order = order[total[order, 0] > 0]
    return [
        FunctionTotal(profile.functions[index], Amount(int(a), b), Amount(int(c), d))
        for index, (a, b, c, d) in zip(
            order.tolist(), np.hstack([own, total])[order].tolist(), strict=True
        )
    ]


def label_totals(
    profile: Profile, labels: NDArray[np.int32], size: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Rows of self and of total amounts for each of `size` labels, given each node's label."""
    parents, leaves = profile.stack_parent, leaves_of(profile)
    amounts = sample_amounts(profile)
    below = inclusive(parents, sum_by(leaves, amounts, len(parents)))
    # Inner occurrences go to an extra row, which is dropped.
    first = np.where(outermost(parents, labels), labels, np.intp(size))
    return sum_by(labels[leaves], amounts, size), sum_by(first, below, size + 1)[:size]


def inclusive(parents: NDArray[np.int32], amounts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each node's row of amounts, with those of its descendants added."""
    return np.array([subtree_sums(parents, column) for column in amounts.T]).T
