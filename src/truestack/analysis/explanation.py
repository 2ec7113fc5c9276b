"""The rows of the summary, each with its cause, its caller and its doubts."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from truestack.analysis.amounts import Amount, as_amount, sum_by
from truestack.analysis.charges import Charges
from truestack.analysis.folding import COMPILER
from truestack.analysis.nodes import NO_NODE, lookup
from truestack.analysis.owners import idle_samples
from truestack.analysis.packages import Part, heaviest_parts, working_functions
from truestack.analysis.row_choice import Choice, choose_rows
from truestack.analysis.selection import with_samples
from truestack.analysis.subjects import Subjects
from truestack.model.frames import Function, Owner
from truestack.model.profile import Profile


class Section(IntEnum):
    OWN = 0
    DEPENDENCIES = 1
    ELSEWHERE = 2


class Row(NamedTuple):
    """Of a function, or else of a file, or else of a package. No sample is in two rows."""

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
    subjects = Subjects(Charges(profile, internals=internals), internals)
    return _describe(subjects, choose_rows(subjects))


def _describe(subjects: Subjects, choice: Choice) -> Explanation:
    charges, of_sample, holder = subjects.charges, choice.of_sample, subjects.holder
    amounts = sum_by(of_sample, charges.amounts, subjects.size)
    callee = lookup(charges.labels, charges.callee)
    is_function = of_sample == holder
    moved = (of_sample != subjects.charged) & ~is_function
    is_package = (of_sample >= subjects.first_package) & (of_sample < subjects.first_file)
    causes = heaviest_parts(
        charges, of_sample, np.where(is_function, callee, working_functions(charges))
    )
    # A compiler's own thread has no callers to tell of.
    is_called = charges.own_caller != NO_NODE
    is_called |= lookup(charges.users, charges.profile.stack_parent[charges.holder]) != NO_NODE
    callers = heaviest_parts(charges, of_sample, charges.own_caller)
    loads = np.where(
        is_package,
        charges.loading_package + subjects.first_package == of_sample,
        lookup(charges.labels, charges.loading) == of_sample,
    )
    is_compiler = np.array([each == COMPILER.function for each in subjects.functions])
    unsure, gathered, loading, compiling, called = (
        subjects.sums(of_sample, each)
        for each in (
            np.where(is_package, charges.is_package_unsure, charges.is_unsure),
            moved & (of_sample < subjects.first_file),
            loads & (charges.loading != NO_NODE),
            lookup(is_compiler, callee, False),
            is_called,
        )
    )
    named = [subjects.named(subject) for subject in choice.chosen]
    split = {x for f, package, _ in named if f for x in (package, f.module or f.file) if x}
    split |= {package for _, package, file in named if file and package}
    rows = []
    for subject, (function, package, file) in zip(choice.chosen, named, strict=True):
        section = _section(subjects, function, package, file)
        rows.append(
            Row(
                section,
                function,
                package,
                file,
                charged=as_amount(amounts[subject]),
                total=as_amount(np.maximum(amounts[subject], subjects.totals[subject])),
                unsure_weight=float(unsure[subject]),
                gathered_weight=float(gathered[subject]),
                load_weight=float(loading[subject]),
                compiling_weight=float(compiling[subject]),
                cause=causes.get(subject),
                via=callers.get(subject) if section is Section.DEPENDENCIES else None,
                called_weight=float(called[subject]),
                is_rest=function is None and (file or package) in split,
            )
        )
    rows.sort(key=lambda row: (row.section, -row.charged.weight, -row.total.weight))
    left = ~np.isin(of_sample, choice.chosen)
    whole, rest = (as_amount(x.sum(axis=0)) for x in (charges.amounts, charges.amounts[left]))
    return Explanation(rows, whole, rest, int(np.count_nonzero(np.bincount(holder[left]))))


def _section(
    subjects: Subjects, function: Function | None, package: str | None, file: str | None
) -> Section:
    if file is not None:
        function = subjects.function_in(file)
    if package is not None:
        return Section.DEPENDENCIES
    return Section.OWN if function and function.owner is Owner.OWN else Section.ELSEWHERE
