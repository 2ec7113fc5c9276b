"""The regular expressions that can backtrack, and whose matches were seen to run long."""

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import sample_amounts
from truestack.analysis.nodes import NO_NODE, innermost, innermost_managed, leaves_of
from truestack.analysis.owners import working_for
from truestack.analysis.patterns.ambiguity import Ambiguity, ambiguity
from truestack.analysis.selection import one_event
from truestack.analysis.sharing import per_profile
from truestack.model.frames import Function, Kind, Owner
from truestack.model.metrics import Metric
from truestack.model.profile import Profile

# A call costs the same however long its match runs. So matches that leave it only this much of
# the time at their place each take hundreds of steps.
_CALLING_SHARE = 0.02
# Short matches would fill so many samples in a row no more often than this.
_BY_CHANCE = 1e-4
_FEWEST_SAMPLES = 10
# The analysis of a pattern is slow, and no finding is about a lighter one.
_MOST_PATTERNS = 20


def matching_nodes(profile: Profile) -> NDArray[np.int32]:
    """For each sample, the node of the regular expression that is running, or `NO_NODE`."""
    leaves = leaves_of(profile)
    nodes = innermost(profile, lambda function: function.kind is Kind.REGEXP)[leaves]
    is_running = nodes > innermost_managed(profile)[leaves]
    return np.where(is_running & ~working_for(profile, Owner.COMPILER), nodes, NO_NODE)


@per_profile
def backtracking_patterns(whole: Profile) -> dict[Function, Ambiguity]:
    """Many a pattern could backtrack, and never meets a text that makes it."""
    if not any(function.kind is Kind.REGEXP for function in whole.functions):
        return {}
    profile = one_event(whole.showing(Metric.CPU))
    nodes, counts = matching_nodes(profile), sample_amounts(profile)[:, 0]
    patterns = np.where(nodes == NO_NODE, -1, profile.frame_function[profile.stack_frame[nodes]])
    sums = np.bincount(patterns + 1, counts, 1)[1:]
    places, found = _calling_places(profile), {}
    for index in np.argsort(-sums, kind="stable")[:_MOST_PATTERNS].tolist():
        pattern, inside = profile.functions[index], patterns == index
        if sums[index] < _FEWEST_SAMPLES or not (fault := ambiguity(_text(pattern))):
            continue
        place = np.bincount(places[inside], counts[inside]).argmax()
        inside &= places == place
        matching, calling = counts[inside].sum(), counts[(places == place) & (patterns < 0)].sum()
        share = matching / (matching + calling)
        chance = share ** _longest_run(profile, inside) * matching
        if share >= 1 - _CALLING_SHARE or chance <= _BY_CHANCE:
            found[pattern] = fault
    return found


def _text(pattern: Function) -> str:
    return pattern.name.removeprefix("/").removesuffix("/")


def _calling_places(profile: Profile) -> NDArray[np.int32]:
    """For each sample, a number for the place of its innermost managed frame, in any tier."""
    numbers: dict[object, int] = {}
    of_frame = [numbers.setdefault(frame[:3], len(numbers) + 1) for frame in profile.frames]
    nodes = innermost_managed(profile)[leaves_of(profile)]
    return np.where(nodes == NO_NODE, 0, np.array(of_frame, np.int32)[profile.stack_frame[nodes]])


def _longest_run(profile: Profile, marked: NDArray[np.bool_]) -> int:
    """Of marked samples that follow one another in a thread."""
    in_order = marked[np.argsort(profile.samples["thread"], kind="stable")]
    edges = np.flatnonzero(np.diff(in_order, prepend=False, append=False))
    return int((edges[1::2] - edges[::2]).max(initial=0))
