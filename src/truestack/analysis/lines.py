"""The time of one function, line by line."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from truestack.analysis.amounts import Amount, as_amount, sample_amounts
from truestack.analysis.deopts import DeoptSite
from truestack.analysis.nodes import NO_NODE, innermost, leaves_of
from truestack.analysis.overhead import profiler_samples
from truestack.analysis.source import Source
from truestack.analysis.totals import label_totals
from truestack.model.frames import Frame, Function
from truestack.model.profile import Profile

# Longer lines are taken to be minified, and are told apart by column.
LONG_LINE = 200

# A line, or None where it is not known, and a column on a long line.
_Place = tuple[int | None, int | None]


class LineTime(NamedTuple):
    line: int | None
    column: int | None
    self: Amount
    total: Amount
    # `self` by tier, slowest first.
    tiers: dict[str, Amount]
    # Each site with this function's frame in its stack.
    deopts: list[tuple[DeoptSite, Frame]]


class FunctionLines(NamedTuple):
    function: Function
    source: Source | None
    self: Amount
    total: Amount
    # The part of `total` that is the profiler's work.
    profiler: Amount
    # In order of place, with the unknown line last.
    lines: list[LineTime]
    # Those that have self time, slowest first.
    tiers: list[str]
    # The file on disk lacks lines that ran, so it is another text and is not given as `source`.
    file_differs: bool = False


def function_lines(
    profile: Profile, function: Function, source: Source | None, sites: list[DeoptSite]
) -> FunctionLines:
    ours = {i: frame for i, frame in enumerate(profile.frames) if frame.function == function}
    last = max([function.line or 0, *(frame.line or 0 for frame in ours.values())])
    if file_differs := bool(source and source.from_disk and last > len(source.lines)):
        source = None

    def place(frame: Frame) -> _Place:
        text = source.line(frame.line) if source else None
        return frame.line, frame.column if text and len(text) > LONG_LINE else None

    def amounts(keys: dict[int, object]) -> dict[object, tuple[Amount, Amount]]:
        """Self and total for each distinct key of our frames."""
        numbers = {key: number for number, key in enumerate(dict.fromkeys(keys.values()), 1)}
        labels = np.zeros(len(profile.frames), np.int32)
        labels[list(keys)] = [numbers[key] for key in keys.values()]
        own, total = label_totals(profile, labels[profile.stack_frame], len(numbers) + 1)
        return {key: (as_amount(own[n]), as_amount(total[n])) for key, n in numbers.items()}

    nothing = (Amount(), Amount())
    by_place = amounts({index: place(frame) for index, frame in ours.items()})
    by_tier = amounts({index: (place(frame), frame.tier) for index, frame in ours.items()})
    whole = amounts(dict.fromkeys(ours, function)).get(function, nothing)
    tiers = sorted(
        {frame.tier for frame in ours.values() if frame.tier}, key=profile.traits.tier_order
    )

    deopts: dict[_Place, list[tuple[DeoptSite, Frame]]] = defaultdict(list)
    for site in sites:
        frame = next((frame for frame in site.stack if frame.function == function), None)
        if frame and not site.routine:
            deopts[place(frame)].append((site, frame))

    sampled = {place(frame) for frame in ours.values() if by_place[place(frame)][1].samples}
    lines = []
    for at in sorted(sampled | deopts.keys(), key=lambda at: (not at[0], at[0] or 0, at[1] or 0)):
        split = {tier: by_tier.get((at, tier), nothing)[0] for tier in tiers}
        split = {tier: amount for tier, amount in split.items() if amount.samples}
        lines.append(LineTime(*at, *by_place.get(at, nothing), split, deopts[at]))
    through = innermost(profile, lambda each: each == function)[leaves_of(profile)] != NO_NODE
    profiler = as_amount(sample_amounts(profile)[through & profiler_samples(profile)].sum(axis=0))
    used = [tier for tier in tiers if any(tier in row.tiers for row in lines)]
    return FunctionLines(function, source, *whole, profiler, lines, used, file_differs)
