"""What changed between two sets of windows, such as two versions, hosts or hours of a fleet."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from truestack.analysis import comparison_reasons as reasons
from truestack.analysis.diff import (
    Difference,
    Extent,
    FunctionChange,
    Windows,
    comparison_warnings,
    explained,
    scale_to_shares,
)
from truestack.analysis.pairing import Pairing, comparable, flattened, pair_runs, totals_of
from truestack.analysis.selection import with_samples
from truestack.analysis.spread import ENOUGH_HOSTS
from truestack.analysis.window_changes import Sums, WindowChanges, window_changes
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import Profile
from truestack.model.reasons import Reason


class Split(NamedTuple):
    """All samples of one side, in parts whose numbers mean the same on the other side."""

    profile: Profile
    # For each of the profile's sets of labels, its part.
    parts: Sequence[int]
    # By part, the sum of its windows' lengths. Of retained memory, its number of hosts.
    watched: Mapping[int, float]


class Side(NamedTuple):
    extent: Extent
    by_host: Split
    # In order of time. None for retained memory, of which only the last reading counts.
    by_time: Split | None


def compare_windows(
    before: Side,
    after: Side,
    *,
    noise: float | None = None,
    shares: bool = False,
    internals: bool = False,
) -> Difference:
    """Without `noise`, the allowance depends on whether there are hosts enough to measure it."""
    pairing = pair_runs(before.by_host.profile, after.by_host.profile, internals=internals)
    if shares:
        scale_to_shares(pairing)
    earlier, later = pairing.sides
    by_host = _sums(pairing, (before.by_host, after.by_host), (earlier.flat, later.flat))
    by_time = None
    if before.by_time and after.by_time:
        profiles = comparable(before.by_time.profile, after.by_time.profile)
        flats = [flattened(each, pairing.unit, internals) for each in profiles]
        by_time = _sums(pairing, (before.by_time, after.by_time), flats)
    changes = window_changes(
        by_host,
        by_time,
        hosts=(before.extent.hosts, after.extent.hosts),
        steps=pairing.steps,
        noise=noise,
        shares=shares,
    )
    rows = zip(pairing.rows, changes.functions, strict=True)
    functions = [FunctionChange(*row, *both) for row, both in rows]
    metric = pairing.profiles[0].metric
    return Difference(
        metric=metric,
        unit=pairing.unit,
        samples=(earlier.whole.samples, later.whole.samples),
        overall=changes.overall,
        drift=changes.per_time / changes.scale if changes.for_equal_work else 1.0,
        scale=changes.scale,
        noise=changes.noise,
        functions=explained(functions, pairing, changes.scale),
        deopts=None,
        warnings=[*_unmeasured(changes, metric), *comparison_warnings(*pairing.profiles)],
        in_shares=shares,
        internals=internals,
        windows=Windows(
            extents=(before.extent, after.extent),
            amounts=(earlier.whole.weight, later.whole.weight),
            for_equal_work=changes.for_equal_work,
            spread_of_hosts=changes.has_spread_of_hosts,
            spread_of_times=changes.has_spread_of_times,
        ),
    )


def _sums(pairing: Pairing, splits: Sequence[Split], flats: Sequence[Profile]) -> tuple[Sums, Sums]:
    numbers = sorted({number for split in splits for number in split.watched})

    def of_side(side: int) -> Sums:
        split, flat = splits[side], flats[side]
        rows = {row[side]: index for index, row in enumerate(pairing.rows)}
        parts = np.array(split.parts)[flat.samples["labels"]]
        functions, whole = np.zeros((len(numbers), len(pairing.rows), 2)), np.zeros(len(numbers))
        for place, number in enumerate(numbers):
            samples = flat.samples[parts == number]
            whole[place] = samples["count" if pairing.unit is Unit.COUNT else "value"].sum()
            for function, each in totals_of(with_samples(flat, samples), pairing.internals).items():
                if function in rows:
                    functions[place, rows[function]] = each.self.weight, each.total.weight
        return Sums(functions, whole, np.array([split.watched.get(n, 0) for n in numbers], float))

    return of_side(0), of_side(1)


def _unmeasured(changes: WindowChanges, metric: Metric) -> list[Reason]:
    found = [] if changes.has_spread_of_hosts else [reasons.FEW_HOSTS(enough=ENOUGH_HOSTS)]
    if not changes.has_spread_of_times and metric is not Metric.RETAINED:
        found.append(reasons.FEW_TIMES)
    return found
