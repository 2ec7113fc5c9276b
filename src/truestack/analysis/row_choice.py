"""Chooses the subjects that get a row: few enough for one screen, and together most of the run.

Where too many are small, their samples move up: to callers, and then to files.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.common_callers import common_callers
from truestack.analysis.folding import starts_thread
from truestack.analysis.nodes import NO_NODE
from truestack.analysis.subjects import LARGE_SHARE, SMALL_SHARE, Subjects
from truestack.model.frames import Kind

MOST_ROWS = 14
EXPLAINED_SHARE = 0.8

_USUAL_ROWS = 10
# Rows are added beyond the usual ones until they have this much.
_AMPLE_SHARE = 0.85
_ROWS_KEPT_FOR_OWN_CODE = 4
# Once the rows are ample, a further one needs this much, unless it is of own code.
_EXTRA_ROW_SHARE = 0.02
# What a row must have for its samples not to move up. With the last, the rows that fit are enough.
_STEPS = (0.02, 0.03, 0.04, 0.06, 0.08)
# So many of the heaviest stay where they are, however small.
_NEVER_MOVED = 4


class Choice(NamedTuple):
    # Each sample's subject, the subjects that get rows, and the share that those have.
    of_sample: NDArray[np.int32]
    chosen: list[int]
    share: float


def choose_rows(subjects: Subjects) -> Choice:
    best = _choose(subjects, subjects.first)
    for share in _STEPS:
        if best.share < EXPLAINED_SHARE:
            moved = _choose(subjects, _moved_up(subjects, share))
            best = moved if moved.share > best.share else best
    return best


def _moved_up(subjects: Subjects, share: float) -> NDArray[np.int32]:
    """The subjects of the samples, once those of the ones with less than `share` have moved."""
    charges, least, of_sample = subjects.charges, share * subjects.whole, subjects.first.copy()
    labels, parents = charges.labels, charges.profile.stack_parent
    weights = subjects.sums(of_sample)
    is_thin = weights < least
    heaviest = np.argsort(-weights, kind="stable")[:_NEVER_MOVED]
    is_thin[heaviest] &= weights[heaviest] < SMALL_SHARE * subjects.whole
    is_thin[: len(subjects.functions)] &= [f.kind is not Kind.MARKER for f in subjects.functions]
    thin = np.flatnonzero(is_thin[of_sample])

    def climb(callers: NDArray[np.int32]) -> NDArray[np.intp]:
        is_left = np.ones(len(thin), np.bool_)
        nodes, weights = charges.holder[thin], subjects.weights[thin]
        for caller, taken in common_callers(parents, callers, nodes, weights, least):
            of_sample[thin[taken]], is_left[taken] = caller, False
        return thin[is_left]

    own = np.where(subjects.is_own[labels], labels, NO_NODE)
    package = charges.node_package
    thin = climb(np.where(package == NO_NODE, own, package + subjects.first_package))
    # Callbacks of an event loop have no caller that would say anything.
    thin = _to_files(subjects, of_sample, thin, least, subjects.is_own[subjects.holder[thin]])
    is_shown = np.array([not (f.internal or starts_thread(f)) for f in subjects.functions])
    thin = climb(np.where(is_shown[labels], labels, NO_NODE))
    _to_files(subjects, of_sample, thin, least, np.ones(len(thin), np.bool_))
    return of_sample


def _to_files(
    subjects: Subjects,
    of_sample: NDArray[np.int32],
    thin: NDArray[np.intp],
    least: float,
    may_move: NDArray[np.bool_],
) -> NDArray[np.intp]:
    """Moves those of the `thin` samples whose file gets enough, and gives the others."""
    of_function = np.where(subjects.file_of == NO_NODE, 0, subjects.file_of + subjects.first_file)
    files = of_function[subjects.holder[thin]] * may_move
    moves = (files > 0) & (np.bincount(files, subjects.weights[thin])[files] >= least)
    of_sample[thin[moves]] = files[moves]
    return np.compress(~moves, thin)


def _choose(subjects: Subjects, of_sample: NDArray[np.int32]) -> Choice:
    """The heaviest, with some rows kept for own code that only leads into other code."""
    shares, totals = (
        subjects.sums(of_sample) / subjects.whole,
        subjects.totals[:, 1] / subjects.whole,
    )
    order = np.lexsort((-totals, -shares))
    order = order[np.bincount(of_sample, minlength=subjects.size)[order] > 0]
    heavy = order[shares[order] >= SMALL_SHARE] if shares.max() >= SMALL_SHARE else order
    own_caller = subjects.charges.own_caller
    leads_into = subjects.sums(np.maximum(own_caller, 0), own_caller != NO_NODE) / subjects.whole
    callers = np.flatnonzero(subjects.is_own & (leads_into >= LARGE_SHARE))
    own = [
        *heavy[subjects.is_own[heavy]][:MOST_ROWS],
        *callers[np.argsort(-totals[callers], kind="stable")],
    ]
    kept = list(dict.fromkeys(map(int, own)))[:_ROWS_KEPT_FOR_OWN_CODE]
    while True:
        chosen = list(kept)
        for subject in heavy[: 2 * MOST_ROWS].tolist():
            is_minor = shares[subject] < _EXTRA_ROW_SHARE and not subjects.is_own[subject]
            is_spare = is_minor or len(chosen) >= _USUAL_ROWS
            is_ample = is_spare and shares[chosen].sum() >= _AMPLE_SHARE
            if subject not in chosen and len(chosen) < MOST_ROWS and not is_ample:
                chosen.append(subject)
        share = float(shares[chosen].sum())
        if share >= EXPLAINED_SHARE or len(kept) <= 1:
            return Choice(of_sample, chosen, share)
        kept.pop()
