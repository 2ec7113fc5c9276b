"""How a run's time divides: between running and waiting, and among threads and binaries."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import Amount, is_timed, ranked, sample_amounts, sum_by
from truestack.analysis.nodes import node_functions
from truestack.analysis.owners import idle_samples
from truestack.capture.capture_reasons import RATE_LOWERED
from truestack.model.profile import Process, Profile, Run

_Label = TypeVar("_Label")

# Below this, start-up alone can look like waiting.
_SHORTEST_WAIT_NS = 200_000_000


class Clocks(NamedTuple):
    """None stands for what the profile does not tell."""

    wall_ns: int | None
    # As the kernel counted it, which includes what was not sampled.
    cpu_ns: int | None
    # The time that the samples stand for, without the idle ones.
    sampled_ns: int | None
    # The time that lost samples would have stood for.
    lost_ns: int = 0

    @property
    def busy_ns(self) -> int | None:
        if self.cpu_ns is None and self.sampled_ns is not None:
            return self.sampled_ns + self.lost_ns
        return self.cpu_ns

    @property
    def mostly_waited(self) -> bool:
        if self.busy_ns is None or self.wall_ns is None:
            return False
        return self.wall_ns - self.busy_ns > max(self.busy_ns, _SHORTEST_WAIT_NS)


def merged_samples(run: Run) -> int:
    """How many were taken, and gave their weight to others while the recorder was behind."""
    counts = (note.arguments.get("merged") for note in run.notes if note.code == RATE_LOWERED.code)
    return sum(count for count in counts if isinstance(count, int))


def clocks(profile: Profile) -> Clocks:
    sampled = int(profile.samples["weight_ns"][~idle_samples(profile)].sum())
    run = profile.run
    taken = int(profile.samples["count"].sum()) + merged_samples(run)
    lost = sampled * run.lost // max(taken, 1)
    return Clocks(run.wall_ns, run.cpu_ns, sampled if is_timed(profile) else None, lost)


def process_split(profile: Profile) -> dict[Process, Amount]:
    labels = [profile.processes[thread.process] for thread in profile.threads]
    return _split(profile, labels, profile.samples["thread"])


def thread_split(profile: Profile) -> dict[int, Amount]:
    """By index in `profile.threads`."""
    return _split(profile, range(len(profile.threads)), profile.samples["thread"])


def module_split(profile: Profile) -> dict[str | None, Amount]:
    """By the binary that was running; None stands for code that is in none."""
    labels = [function.module for function in profile.functions]
    return _split(profile, labels, node_functions(profile)[profile.samples["stack"]])


def _split(
    profile: Profile, labels: Sequence[_Label], of_samples: NDArray[np.int32]
) -> dict[_Label, Amount]:
    numbers: dict[_Label, int] = {}
    groups = np.array([numbers.setdefault(label, len(numbers)) for label in labels], np.int64)
    distinct = list(numbers)
    sums = sum_by(groups[of_samples], sample_amounts(profile), len(distinct))
    return {distinct[index]: amount for index, amount in ranked(sums)}
