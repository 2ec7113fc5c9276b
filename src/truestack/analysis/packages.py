"""What each npm package or Python distribution costs, with its loading apart."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import Amount, as_amount, sum_by
from truestack.analysis.charges import Charges
from truestack.analysis.nodes import NO_NODE, lookup
from truestack.analysis.totals import label_totals
from truestack.model.frames import Function, Kind
from truestack.model.profile import Profile


class Part(NamedTuple):
    """The function that has the most of some samples, and their weight."""

    function: Function
    weight: float


class PackageCost(NamedTuple):
    name: str
    # In its code, in the runtime and native code that this called, and in loading and compiling it.
    self: Amount
    # With all else that it called or loaded.
    total: Amount
    # While one of its modules was the innermost that was being read, compiled or run.
    load: Amount
    # These are parts of `self`.
    unsure_weight: float
    hottest: Part | None
    # The innermost of the program's own functions.
    via: Part | None


class SamplePackages(NamedTuple):
    names: list[str]
    # For each sample, an index in `names` or -1: whose `self` it is in, and whose `load`.
    charged: NDArray[np.int32]
    loading: NDArray[np.int32]


def sample_packages(profile: Profile) -> SamplePackages:
    charges = Charges(profile, in_order=True)
    return SamplePackages(charges.packages, charges.package, charges.loading_package)


def package_costs(profile: Profile) -> list[PackageCost]:
    """For a profile of one event that is not folded. By self weight and then by total."""
    charges = Charges(profile)
    names, package, amounts = charges.packages, charges.package, charges.amounts
    own, load = (
        sum_by(column + 1, amounts, len(names) + 1)[1:]
        for column in (package, charges.loading_package)
    )
    totals = package_totals(charges)
    unsure = np.bincount(package + 1, amounts[:, 1] * charges.is_package_unsure, len(names) + 1)
    hottest = heaviest_parts(charges, package, working_functions(charges))
    callers = heaviest_parts(charges, package, charges.own_caller)
    rows = [
        PackageCost(
            name,
            as_amount(own[index]),
            as_amount(totals[index]),
            as_amount(load[index]),
            float(unsure[index + 1]),
            hottest.get(index),
            callers.get(index),
        )
        for index, name in enumerate(names)
        if totals[index, 0]
    ]
    return sorted(rows, key=lambda row: (-row.self.weight, -row.total.weight, row.name))


def package_totals(charges: Charges) -> NDArray[np.float64]:
    """A row of amounts for each package."""
    return label_totals(charges.profile, charges.node_package + 1, len(charges.packages) + 1)[1][1:]


def working_functions(charges: Charges) -> NDArray[np.int32]:
    """For each sample, what did the work for its holder: a pattern, native code, or the holder."""
    kinds = (Kind.REGEXP, Kind.NATIVE)
    is_cause = np.array([each.kind in kinds for each in charges.functions], np.bool_)
    is_code = np.array([each.kind is not Kind.MARKER for each in charges.functions], np.bool_)
    callee, holder = lookup(charges.labels, charges.callee), charges.labels[charges.holder]
    holder = np.where(is_code[holder], holder, NO_NODE)
    return np.where(lookup(is_cause, callee, False), callee, holder)


def heaviest_parts(
    charges: Charges, groups: NDArray[np.integer], functions: NDArray[np.integer]
) -> dict[int, Part]:
    """By group. Both columns have an index for each sample, or `NO_NODE`."""
    counted, size = (groups != NO_NODE) & (functions != NO_NODE), len(charges.functions)
    keys = groups[counted].astype(np.int64) * size + functions[counted]
    pairs, pair_of_sample = np.unique(keys, return_inverse=True)
    sums = np.bincount(pair_of_sample, charges.amounts[counted, 1])
    order = np.argsort(sums, kind="stable")
    return {
        pair // size: Part(charges.functions[pair % size], weight)
        for pair, weight in zip(pairs[order].tolist(), sums[order].tolist(), strict=True)
    }
