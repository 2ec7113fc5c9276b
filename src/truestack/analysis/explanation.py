"""The rows of the summary: few enough for one screen, and together most of the run.

A sample starts with the function or the package that it is charged to. Where too many of those are
small, their samples move up: to callers, and then to files.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import Amount, as_amount, sum_by
from truestack.analysis.charges import Charges
from truestack.analysis.common_callers import common_callers
from truestack.analysis.folding import COMPILER, starts_thread
from truestack.analysis.nodes import NO_NODE, lookup, node_roles
from truestack.analysis.owners import idle_samples
from truestack.analysis.packages import Part, heaviest_parts, package_totals, working_functions
from truestack.analysis.selection import with_samples
from truestack.analysis.totals import label_totals
from truestack.model.adoption import is_pathless_wasm
from truestack.model.frames import Function, Kind, Owner, marker
from truestack.model.packages import package_of
from truestack.model.passes import nearest
from truestack.model.profile import Profile
from truestack.model.traits import Role

# What the runtime does with none of the program's code on the stack.
_CHORES = {
    Role.STARTS_RUNTIME: marker("(start-up and exit)").function,
    Role.RUNS_EVENT_LOOP: marker("(event loop and its I/O)").function,
    Role.RUNS_POOL: marker("(thread pool)").function,
}

MOST_ROWS = 14
EXPLAINED_SHARE = 0.8

_USUAL_ROWS = 10
# Rows are added beyond the usual ones until they have this much.
_AMPLE_SHARE = 0.85
_ROWS_KEPT_FOR_OWN_CODE = 4
_SMALL_SHARE = 0.005
_LARGE_SHARE = 0.05
# With this much of its package, a function stands for it.
_MOST_OF_A_PACKAGE = 0.75
# What a row must have for its samples not to move up. With the last, the rows that fit are enough.
_STEPS = (0.02, 0.03, 0.04, 0.06, 0.08)
# So many of the heaviest stay where they are, however small.
_NEVER_MOVED = 4


class Section(IntEnum):
    OWN = 0
    DEPENDENCIES = 1
    ELSEWHERE = 2


class Row(NamedTuple):
    """Of a function, or else of a package, or else of a file. No sample is in two rows."""

    section: Section
    function: Function | None
    package: str | None
    file: str | None
    charged: Amount
    total: Amount
    # The rest are parts of `charged`.
    unsure_weight: float
    # What moved up to it from callees that have no row.
    gathered_weight: float
    # Of a package or a top level: while one of its own modules was being loaded.
    load_weight: float
    compiling_weight: float
    # What did the most of the work: a callee, or for a package also one of its functions.
    cause: Part | None
    # Of a dependency: the innermost own function, and the weight of all that has any caller.
    via: Part | None
    called_weight: float
    # Some functions of this package or file have rows of their own.
    is_rest: bool


class Explanation(NamedTuple):
    # By section, and then the heaviest first.
    rows: list[Row]
    whole: Amount
    # What is in no row, and the number of functions that it is charged to.
    rest: Amount
    rest_functions: int


def explain(profile: Profile, *, internals: bool = False) -> Explanation:
    """For a profile of one event that is not folded. Idle samples are left out."""
    if (idle := idle_samples(profile)).any():
        profile = with_samples(profile, profile.samples[~idle])
    if not len(profile.samples):
        return Explanation([], Amount(), Amount(), 0)
    subjects = _Subjects(Charges(profile, internals=internals), internals)
    best = subjects.choose(subjects.first)
    for share in _STEPS:
        if best.share < EXPLAINED_SHARE:
            moved = subjects.choose(subjects.moved_up(share))
            best = moved if moved.share > best.share else best
    return subjects.describe(best)


class _Choice(NamedTuple):
    # Each sample's subject, the subjects that get rows, and the share that those have.
    of_sample: NDArray[np.int32]
    chosen: list[int]
    share: float


class _Subjects:
    """Numbers all that a row can be of: the functions, then the packages, then the files."""

    def __init__(self, charges: Charges, internals: bool) -> None:
        self._charges, self._weights = charges, charges.amounts[:, 1]
        self._whole = float(self._weights.sum()) or 1.0
        self._functions = functions = [*charges.functions, *_CHORES.values()]
        self._files = list(dict.fromkeys(filter(None, (f.module or f.file for f in functions))))
        self._first_package = len(functions)
        self._first_file = self._first_package + len(charges.packages)
        self._size = self._first_file + len(self._files)
        self._is_own = np.zeros(self._size, np.bool_)
        self._is_own[: len(functions)] = [each.owner is Owner.OWN for each in functions]
        self._is_top_level = np.zeros(self._size, np.bool_)
        self._is_top_level[charges.labels[charges.top_levels]] = True
        self._holder = charges.labels[charges.holder]
        self._totals = np.zeros((self._size, 2))
        self._totals[: len(functions)] = label_totals(
            charges.profile, charges.labels, len(functions)
        )[1]
        self._totals[self._first_package : self._first_file] = package_totals(charges)
        self.first = self._first_subjects(internals)

    def _first_subjects(self, internals: bool) -> NDArray[np.int32]:
        charges, holder = self._charges, self._holder
        in_package = (charges.package != NO_NODE) & ~self._is_own[holder]
        package = np.where(in_package, charges.package + self._first_package, holder)
        weights = self._sums(holder)
        of_package = self._sums(package)
        whole_of = np.zeros(self._size)
        np.maximum.at(whole_of, holder, of_package[package])
        least = self._whole * (_SMALL_SHARE if internals else _LARGE_SHARE)
        stands_out = (weights >= least) | (weights >= _MOST_OF_A_PACKAGE * whole_of)
        # These say less than the name of their package does.
        stands_out &= 2 * self._sums(holder, charges.loading_package != NO_NODE) <= weights
        stands_out[: len(self._functions)] &= [
            internals or not (f.kind is Kind.MARKER or is_pathless_wasm(f)) for f in self._functions
        ]
        subjects = np.where(stands_out[holder], holder, package)
        if not internals:
            # A chore takes its functions too, but for those that are large.
            chores = self._chores()
            is_large = (weights >= least)[holder] & (chores != len(charges.functions))
            subjects = np.where((chores == NO_NODE) | is_large, subjects, chores)
        return subjects.astype(np.int32)

    def _chores(self) -> NDArray[np.int32]:
        """For each sample, a subject or `NO_NODE`. Start-up is the first."""
        charges, roles = self._charges, node_roles(self._charges.profile)
        subject_of = np.full(len(Role), NO_NODE, np.int32)
        subject_of[list(_CHORES)] = len(charges.functions) + np.arange(len(_CHORES))
        nodes = nearest(charges.profile.stack_parent, subject_of[roles] != NO_NODE)
        chores = lookup(subject_of[roles], np.where(charges.users == NO_NODE, nodes, NO_NODE))
        found: NDArray[np.int32] = chores[charges.leaves]
        has_own_row = np.array([f.kind is Kind.MARKER for f in self._functions])[self._holder]
        # Starting up is mostly compiling.
        is_compiler = np.array([f == COMPILER.function for f in self._functions])[self._holder]
        found[has_own_row & ~(is_compiler & (found == len(charges.functions)))] = NO_NODE
        return found

    def moved_up(self, share: float) -> NDArray[np.int32]:
        """The subjects of the samples, once those of the ones with less than `share` have moved."""
        charges, least, subjects = self._charges, share * self._whole, self.first.copy()
        labels, parents = charges.labels, charges.profile.stack_parent
        weights = self._sums(subjects)
        is_thin = weights < least
        heaviest = np.argsort(-weights, kind="stable")[:_NEVER_MOVED]
        is_thin[heaviest] &= weights[heaviest] < _SMALL_SHARE * self._whole
        is_thin[: len(self._functions)] &= [f.kind is not Kind.MARKER for f in self._functions]
        thin = np.flatnonzero(is_thin[subjects])

        def climb(callers: NDArray[np.int32]) -> NDArray[np.intp]:
            is_left = np.ones(len(thin), np.bool_)
            nodes, weights = charges.holder[thin], self._weights[thin]
            for caller, taken in common_callers(parents, callers, nodes, weights, least):
                subjects[thin[taken]], is_left[taken] = caller, False
            return thin[is_left]

        own = np.where(self._is_own[labels], labels, NO_NODE)
        package = charges.node_package
        thin = climb(np.where(package == NO_NODE, own, package + self._first_package))
        # Callbacks of an event loop have no caller that would say anything.
        thin = self._to_files(subjects, thin, least, self._is_own[self._holder[thin]])
        is_shown = np.array([not (f.internal or starts_thread(f)) for f in self._functions])
        thin = climb(np.where(is_shown[labels], labels, NO_NODE))
        self._to_files(subjects, thin, least, np.ones(len(thin), np.bool_))
        return subjects

    def _to_files(
        self,
        subjects: NDArray[np.int32],
        thin: NDArray[np.intp],
        least: float,
        may_move: NDArray[np.bool_],
    ) -> NDArray[np.intp]:
        """Moves those of the `thin` samples whose file gets enough, and gives the others."""
        numbers = {file: self._first_file + index for index, file in enumerate(self._files)}
        of_function = np.array([numbers.get(f.module or f.file or "", 0) for f in self._functions])
        files = of_function[self._holder[thin]] * may_move
        moves = (files > 0) & (np.bincount(files, self._weights[thin])[files] >= least)
        subjects[thin[moves]] = files[moves]
        return np.compress(~moves, thin)

    def choose(self, subjects: NDArray[np.int32]) -> _Choice:
        """The heaviest, with some rows kept for own code even where it only calls others."""
        shares, totals = self._sums(subjects) / self._whole, self._totals[:, 1] / self._whole
        order = np.lexsort((-totals, -shares))
        order = order[np.bincount(subjects, minlength=self._size)[order] > 0]
        heavy = order[shares[order] >= _SMALL_SHARE] if shares.max() >= _SMALL_SHARE else order
        callers = np.flatnonzero(self._is_own & (totals >= _LARGE_SHARE))
        own = [
            *heavy[self._is_own[heavy]][:MOST_ROWS],
            *callers[np.argsort(-totals[callers], kind="stable")],
        ]
        kept = list(dict.fromkeys(map(int, own)))[:_ROWS_KEPT_FOR_OWN_CODE]
        while True:
            chosen = list(kept)
            for subject in heavy[: 2 * MOST_ROWS].tolist():
                is_ample = len(chosen) >= _USUAL_ROWS and shares[chosen].sum() >= _AMPLE_SHARE
                if subject not in chosen and len(chosen) < MOST_ROWS and not is_ample:
                    chosen.append(subject)
            share = float(shares[chosen].sum())
            if share >= EXPLAINED_SHARE or len(kept) <= 1:
                return _Choice(subjects, chosen, share)
            kept.pop()

    def describe(self, choice: _Choice) -> Explanation:
        charges, subjects, holder = self._charges, choice.of_sample, self._holder
        amounts = sum_by(subjects, charges.amounts, self._size)
        callee = lookup(charges.labels, charges.callee)
        is_function = subjects == holder
        moved = subjects != self.first
        is_package = (subjects >= self._first_package) & (subjects < self._first_file)
        causes = heaviest_parts(
            charges, subjects, np.where(is_function, callee, working_functions(charges))
        )
        # A compiler's own thread has no callers to tell of.
        is_called = charges.own_caller != NO_NODE
        is_called |= lookup(charges.users, charges.profile.stack_parent[charges.holder]) != NO_NODE
        callers = heaviest_parts(charges, subjects, charges.own_caller)
        loads = np.where(
            is_package,
            charges.loading_package + self._first_package == subjects,
            lookup(charges.labels, charges.loading) == subjects,
        )
        is_compiler = np.array([each == COMPILER.function for each in self._functions])
        unsure, gathered, loading, compiling, called = (
            self._sums(subjects, each)
            for each in (
                np.where(is_package, charges.is_package_unsure, charges.is_unsure),
                moved & (subjects < self._first_file),
                loads & (charges.loading != NO_NODE),
                lookup(is_compiler, callee, False),
                is_called,
            )
        )
        named = [self._named(subject) for subject in choice.chosen]
        split = {x for f, package, _ in named if f for x in (package, f.module or f.file) if x}
        rows = []
        for subject, (function, package, file) in zip(choice.chosen, named, strict=True):
            section = self._section(function, package, file)
            rows.append(
                Row(
                    section,
                    function,
                    package,
                    file,
                    charged=as_amount(amounts[subject]),
                    total=as_amount(np.maximum(amounts[subject], self._totals[subject])),
                    unsure_weight=float(unsure[subject]),
                    gathered_weight=float(gathered[subject]),
                    load_weight=float(loading[subject]),
                    compiling_weight=float(compiling[subject]),
                    cause=causes.get(subject),
                    via=callers.get(subject) if section is Section.DEPENDENCIES else None,
                    called_weight=float(called[subject]),
                    is_rest=function is None and (package or file) in split,
                )
            )
        rows.sort(key=lambda row: (row.section, -row.charged.weight, -row.total.weight))
        left = ~np.isin(subjects, choice.chosen)
        whole, rest = (as_amount(x.sum(axis=0)) for x in (charges.amounts, charges.amounts[left]))
        return Explanation(rows, whole, rest, int(np.count_nonzero(np.bincount(holder[left]))))

    def _named(self, subject: int) -> tuple[Function | None, str | None, str | None]:
        if subject >= self._first_file:
            return None, None, self._files[subject - self._first_file]
        if subject >= self._first_package:
            return None, self._charges.packages[subject - self._first_package], None
        return self._functions[subject], package_of(self._functions[subject]), None

    def _section(self, function: Function | None, package: str | None, file: str | None) -> Section:
        if file is not None:
            function = next(each for each in self._functions if (each.module or each.file) == file)
            package = package_of(function)
        if package is not None:
            return Section.DEPENDENCIES
        return Section.OWN if function and function.owner is Owner.OWN else Section.ELSEWHERE

    def _sums(
        self, subjects: NDArray[np.integer], where: NDArray[np.bool_] | bool = True
    ) -> NDArray[np.float64]:
        return np.bincount(subjects, self._weights * where, self._size).astype(np.float64)
