"""Splits a profile by process, by thread, by package, or by the values of one label."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import Amount, ranked, sample_amounts, sum_by
from truestack.analysis.selection import SelectionError, some_of
from truestack.model.frames import Function
from truestack.model.metrics import ROUTE
from truestack.model.profile import Process, Profile

BY_PROCESS = "process"
BY_THREAD = "thread"
BY_PACKAGE = "package"


class Task(NamedTuple):
    """A thread, apart from any profile's numbering."""

    process: Process
    tid: int | None
    name: str | None
    title: str | None = None

    @property
    def label(self) -> str | None:
        return self.title or self.name or None


Key = Process | Task | str | None


class Group(NamedTuple):
    # None for the samples that lack the label.
    key: Key
    amount: Amount
    # The function with the most self weight in this group.
    hottest: Function


def groups(profile: Profile, by: str) -> list[Group]:
    """Heaviest first. Every sample is in exactly one."""
    keys, of_sample = _keys(profile, by)
    return groups_of(profile, keys, of_sample)


def groups_of(profile: Profile, keys: Sequence[Key], of_sample: NDArray[np.int64]) -> list[Group]:
    """Given the index of each sample's key."""
    amounts, size = sample_amounts(profile), len(profile.functions)
    leaves = profile.frame_function[profile.stack_frame[profile.samples["stack"]]]
    cells, cell_of_sample = np.unique(of_sample * size + leaves, return_inverse=True)
    lightest_first = cells[np.argsort(np.bincount(cell_of_sample, amounts[:, 1]), kind="stable")]
    hottest = dict(divmod(cell, size) for cell in lightest_first.tolist())
    return [
        Group(keys[index], amount, profile.functions[hottest[index]])
        for index, amount in ranked(sum_by(of_sample, amounts, len(keys)))
    ]


def is_label(profile: Profile, by: str) -> bool:
    """A program's own label may take the name `thread` or `package`."""
    return by != BY_PROCESS and any(by in dict(labels) for labels in profile.label_sets)


def _keys(profile: Profile, by: str) -> tuple[list[Key], NDArray[np.int64]]:
    """The distinct keys, and the index of each sample's."""
    values: list[Key]
    if by == BY_PROCESS:
        column, values = "thread", [profile.processes[each.process] for each in profile.threads]
    elif by == BY_THREAD and not is_label(profile, by):
        column = "thread"
        values = [
            Task(profile.processes[t.process], t.tid, t.name, t.title) for t in profile.threads
        ]
    else:
        column, values = "labels", [dict(labels).get(by) for labels in profile.label_sets]
        if all(value is None for value in values):
            known = [BY_PROCESS, BY_THREAD, BY_PACKAGE]
            known += [key for labels in profile.label_sets for key, _ in labels]
            hint = "; record --async notes routes" if by == ROUTE else ""
            raise SelectionError(
                f"no label is named {by!r}; --by takes {some_of(map(repr, known))}{hint}"
            )
    numbers = {key: index for index, key in enumerate(dict.fromkeys(values))}
    return list(numbers), np.array([numbers[key] for key in values], np.int64)[
        profile.samples[column]
    ]
