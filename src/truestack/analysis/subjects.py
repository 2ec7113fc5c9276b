"""What a row of the summary can be of, and which of those each sample starts with."""

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.charges import Charges
from truestack.analysis.folding import COMPILER
from truestack.analysis.large_packages import package_parts
from truestack.analysis.nodes import NO_NODE, lookup, node_roles
from truestack.analysis.packages import package_totals
from truestack.analysis.totals import label_totals
from truestack.model.adoption import is_pathless_wasm
from truestack.model.frames import Function, Kind, Owner, marker
from truestack.model.packages import package_of
from truestack.model.passes import nearest
from truestack.model.traits import Role

# What the runtime does with none of the program's code on the stack.
_CHORES = {
    Role.STARTS_RUNTIME: marker("(start-up and exit)").function,
    Role.RUNS_EVENT_LOOP: marker("(event loop and its I/O)").function,
    Role.RUNS_POOL: marker("(thread pool)").function,
}

# Of the run.
SMALL_SHARE = 0.005
LARGE_SHARE = 0.05
# With this much of its package, a function stands for it.
_MOST_OF_A_PACKAGE = 0.75


class Subjects:
    """Numbers all that a row can be of: the functions, then the packages, then the files."""

    def __init__(self, charges: Charges, internals: bool) -> None:
        self.charges, self.weights = charges, charges.amounts[:, 1]
        self.whole = float(self.weights.sum()) or 1.0
        self.functions = functions = [*charges.functions, *_CHORES.values()]
        self.files = list(dict.fromkeys(filter(None, (f.module or f.file for f in functions))))
        self.first_package = len(functions)
        self.first_file = self.first_package + len(charges.packages)
        self.size = self.first_file + len(self.files)
        self.is_own = np.zeros(self.size, np.bool_)
        self.is_own[: len(functions)] = [each.owner is Owner.OWN for each in functions]
        self.holder = charges.labels[charges.holder]
        self.totals = np.zeros((self.size, 2))
        self.totals[: len(functions)] = label_totals(
            charges.profile, charges.labels, len(functions)
        )[1]
        self.totals[self.first_package : self.first_file] = package_totals(charges)
        numbers = {file: index for index, file in enumerate(self.files)}
        # For each function, an index in `files`.
        self.file_of = np.array(
            [numbers.get(f.module or f.file or "", NO_NODE) for f in functions], np.int32
        )
        self.totals[self.first_file :] = label_totals(
            charges.profile, self.file_of[charges.labels] + 1, len(self.files) + 1
        )[1][1:]
        # For each sample, its subject: as it is charged, and once large packages are divided.
        self.charged = self._first_subjects(internals)
        self.first = self._with_large_packages_divided(self.charged)
        if not internals:
            self.first = self._with_nameless_as_files(self.first)

    def _with_nameless_as_files(self, subjects: NDArray[np.int32]) -> NDArray[np.int32]:
        """An address in a stripped runtime tells its user nothing."""
        roles = map(self.charges.profile.traits.role, self.functions)
        nameless = np.flatnonzero([role is Role.NAMELESS for role in roles])
        instead = np.arange(self.size, dtype=np.int32)
        instead[nameless] = self.first_file + self.file_of[nameless]
        return instead[subjects]

    def _with_large_packages_divided(self, subjects: NDArray[np.int32]) -> NDArray[np.int32]:
        is_package = (subjects >= self.first_package) & (subjects < self.first_file)
        files, callers = package_parts(self.charges, is_package, self.file_of[self.holder])
        subjects = np.where(files == NO_NODE, subjects, files + self.first_file)
        return np.where(callers == NO_NODE, subjects, callers).astype(np.int32)

    def _first_subjects(self, internals: bool) -> NDArray[np.int32]:
        charges, holder = self.charges, self.holder
        in_package = (charges.package != NO_NODE) & ~self.is_own[holder]
        package = np.where(in_package, charges.package + self.first_package, holder)
        weights = self.sums(holder)
        of_package = self.sums(package)
        whole_of = np.zeros(self.size)
        np.maximum.at(whole_of, holder, of_package[package])
        least = self.whole * (SMALL_SHARE if internals else LARGE_SHARE)
        stands_out = (weights >= least) | (weights >= _MOST_OF_A_PACKAGE * whole_of)
        # These say less than the name of their package does.
        stands_out &= 2 * self.sums(holder, charges.loading_package != NO_NODE) <= weights
        stands_out[: len(self.functions)] &= [
            internals or not (f.kind is Kind.MARKER or is_pathless_wasm(f)) for f in self.functions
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
        charges, roles = self.charges, node_roles(self.charges.profile)
        subject_of = np.full(len(Role), NO_NODE, np.int32)
        subject_of[list(_CHORES)] = len(charges.functions) + np.arange(len(_CHORES))
        nodes = nearest(charges.profile.stack_parent, subject_of[roles] != NO_NODE)
        chores = lookup(subject_of[roles], np.where(charges.users == NO_NODE, nodes, NO_NODE))
        found: NDArray[np.int32] = chores[charges.leaves]
        has_own_row = np.array([f.kind is Kind.MARKER for f in self.functions])[self.holder]
        # Starting up is mostly compiling.
        is_compiler = np.array([f == COMPILER.function for f in self.functions])[self.holder]
        found[has_own_row & ~(is_compiler & (found == len(charges.functions)))] = NO_NODE
        return found

    def named(self, subject: int) -> tuple[Function | None, str | None, str | None]:
        if subject >= self.first_file:
            file = self.files[subject - self.first_file]
            return None, package_of(self.function_in(file)), file
        if subject >= self.first_package:
            return None, self.charges.packages[subject - self.first_package], None
        return self.functions[subject], package_of(self.functions[subject]), None

    def function_in(self, file: str) -> Function:
        return next(each for each in self.functions if (each.module or each.file) == file)

    def sums(
        self, subjects: NDArray[np.integer], where: NDArray[np.bool_] | bool = True
    ) -> NDArray[np.float64]:
        return np.bincount(subjects, self.weights * where, self.size).astype(np.float64)
