"""Leads from a change in a runtime's or a library's function to the user's code behind it."""

from collections import defaultdict
from collections.abc import Container
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import sample_amounts, sum_by
from truestack.analysis.folding import fold_entry, starts_thread
from truestack.analysis.hotspots import USER_OWNERS
from truestack.analysis.nodes import (
    NO_NODE,
    innermost,
    innermost_managed,
    leaves_of,
    lookup,
    node_functions,
)
from truestack.analysis.pairing import Pairing
from truestack.analysis.selection import with_samples
from truestack.analysis.totals import function_totals
from truestack.model.frames import Function, Owner
from truestack.model.passes import nearest
from truestack.model.profile import Profile

# With less of its total in the user's code, as in a toJSON method, a function's work is its own.
_PASSED_ON = 0.25
# The code of each of these groups says more than any outside it.
_TELLING = ((Owner.OWN,), USER_OWNERS, (*USER_OWNERS, Owner.GC, Owner.COMPILER))


def managed_amount(profile: Profile) -> float:
    """Of the samples that have a frame of a runtime's language."""
    is_managed = innermost_managed(profile)[leaves_of(profile)] != NO_NODE
    return float(sample_amounts(profile)[is_managed, 1].sum())


def passing_on(profile: Profile) -> set[Function]:
    """The ways into a thread or a runtime, and from others' code into what says more than it."""
    totals, shown = _totals(profile), _totals(fold_entry(profile))
    found = {
        function
        for function, total in totals.items()
        if starts_thread(function) or shown.get(function, 0) <= (1 - _PASSED_ON) * total
    }
    for owners in _TELLING:
        found |= {
            function
            for function, weight in _leading_to(profile, owners).items()
            if function.owner not in owners and weight >= _PASSED_ON * totals[function]
        }
    return found


def _totals(profile: Profile) -> dict[Function, float]:
    return {each.function: each.total.weight for each in function_totals(profile)}


def _leading_to(profile: Profile, owners: Container[Owner]) -> dict[Function, float]:
    """Each function's total, with every stack cut at its innermost function of those owners."""
    reached = innermost(profile, lambda function: function.owner in owners)
    samples = profile.samples[reached[leaves_of(profile)] != NO_NODE]
    samples["stack"] = reached[samples["stack"]]
    return _totals(with_samples(profile, samples))


class OwnCallers:
    def __init__(self, pairing: Pairing, scale: float) -> None:
        self._pairing, self._scale = pairing, scale

    def behind(self, before: Function | None, after: Function | None) -> Function | None:
        """The nearest own caller that has most of the change in a function's total, if one has."""
        if any(each and each.owner is Owner.OWN for each in (before, after)):
            return None
        deltas: dict[Function | None, float] = defaultdict(float)
        for caller, weight in self._by_caller(0, before).items():
            deltas[caller and self._pairing.matches.get(caller, caller)] -= weight
        for caller, weight in self._by_caller(1, after).items():
            deltas[caller] += weight * self._scale
        whole = sum(deltas.values())
        caller = max(deltas, key=lambda each: deltas[each] * whole, default=None)
        return caller if 2 * deltas[caller] * whole > whole**2 else None

    def _by_caller(self, side: int, function: Function | None) -> dict[Function | None, float]:
        if function is None:
            return {}
        profile = self._pairing.sides[side].flat
        functions, (weights, own) = node_functions(profile), self._nodes[side]
        calls = nearest(profile.stack_parent, functions == profile.function_ids[function])
        within = calls != NO_NODE
        sums = np.bincount(own[calls[within]] + 1, weights[within])
        return {
            profile.functions[index - 1] if index else None: float(sums[index])
            for index in np.flatnonzero(sums).tolist()
        }

    @cached_property
    def _nodes(self) -> list[tuple[NDArray[np.float64], NDArray[np.int32]]]:
        """On each side, each node's self amount, and the index of its innermost own function."""
        return [
            (
                sum_by(leaves_of(flat), sample_amounts(flat), len(flat.stack_parent))[:, 1],
                lookup(node_functions(flat), innermost(flat, lambda f: f.owner is Owner.OWN)),
            )
            for flat in (side.flat for side in self._pairing.sides)
        ]
