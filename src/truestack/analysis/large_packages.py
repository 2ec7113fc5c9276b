"""Divides a package that has much of a run, since a single row for it would explain nothing."""

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.charges import Charges
from truestack.analysis.common_callers import common_callers
from truestack.analysis.nodes import NO_NODE, lookup
from truestack.model.adoption import is_pathless_wasm
from truestack.model.frames import Kind
from truestack.model.passes import nearest

# Of the run: what a package needs to be divided, and the least for a part of it.
_LARGE_PACKAGE_SHARE = 0.3
_PART_SHARE = 0.02
_MOST_PARTS = 5
# A file with this much of a package, as a bundle has, says no more than the package does.
_MOST_OF_A_PACKAGE = 0.75
# A function with more callers is a helper, such as `forEach`, and no phase of the work.
_MOST_CALLERS_OF_A_PHASE = 4


def package_parts(
    charges: Charges, is_undivided: NDArray[np.bool_], files: NDArray[np.int32]
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """For each sample its file, or else a caller in its package, where that is a large part.

    The columns given say which samples are in a package's row, and number their holders' files.
    Loading and numbered WebAssembly stay with the package, whose name says more.
    """
    weights, package = charges.amounts[:, 1], charges.package
    to_file, to_caller = (np.full(len(weights), NO_NODE, np.int32) for _ in range(2))
    is_named = np.array(
        [not (f.kind is Kind.MARKER or is_pathless_wasm(f)) for f in charges.functions], np.bool_
    )[charges.labels]
    may_move = is_undivided & is_named[charges.holder] & (charges.loading_package != package)
    may_move &= files != NO_NODE
    sums = np.bincount(package[is_undivided], weights[is_undivided])
    least = _PART_SHARE * weights.sum()
    for large in np.flatnonzero((sums > 0) & (sums >= _LARGE_PACKAGE_SHARE * weights.sum())):
        own = np.flatnonzero(may_move & (package == large))
        of_file = np.bincount(files[own], weights[own])
        if of_file.sum() < _MOST_PARTS * least:
            continue
        if of_file.max() < _MOST_OF_A_PACKAGE * of_file.sum():
            heaviest = np.argsort(-of_file, kind="stable")[:_MOST_PARTS]
            taken = own[np.isin(files[own], heaviest[of_file[heaviest] >= least])]
            to_file[taken] = files[taken]
            continue
        callers = _phases(charges, (charges.node_package == large) & is_named)
        parents, nodes = charges.profile.stack_parent, charges.holder[own]
        enough = max(float(sums[large]) / (_MOST_PARTS + 1), least)
        for caller, gathered in common_callers(parents, callers, nodes, weights[own], enough):
            to_caller[own[gathered]] = caller
    return to_file, to_caller


def _phases(charges: Charges, in_package: NDArray[np.bool_]) -> NDArray[np.int32]:
    """For each node its label, if its function is in the package and is no helper there."""
    parents, labels, size = charges.profile.stack_parent, charges.labels, len(charges.functions)
    callers = lookup(labels, lookup(nearest(parents, in_package), parents))
    is_call = in_package & (callers != NO_NODE) & (callers != labels)
    calls = np.unique(labels[is_call].astype(np.int64) * size + callers[is_call])
    is_phase = np.bincount(calls // size, minlength=size) <= _MOST_CALLERS_OF_A_PHASE
    return np.where(in_package & is_phase[labels], labels, np.int32(NO_NODE))
