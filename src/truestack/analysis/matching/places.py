"""Pairs the functions of one file, whose lines may have shifted between the runs.

A profile holds only the functions that were sampled, so the third `(anonymous)` of one run need
not be the third of the other. Functions that are certain, by their text or a unique name, serve as
anchors. The rest are aligned in the gaps between the anchors, in their order.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from truestack.analysis.matching.keys import grouped, unique_pairs, unpaired
from truestack.model.frames import ANONYMOUS, Function

# Characters, without white space, on each side of a function's start that identify it.
_LEAD, _BODY = 24, 64
# Alignment takes time in proportion to the product of its sides.
_MAX_ALIGNED_PAIRS = 100_000
_FILE_START = (1, 1)

Place = tuple[int, int]
Anchor = tuple[Place, Place]
Pairs = dict[Function, Function]


class Version:
    """One run's view of a file: the samples under each of its functions, and its text if saved."""

    def __init__(self, samples: Mapping[Function, int], text: str | None) -> None:
        self.samples = samples
        self.text = text
        self.functions = sorted(samples, key=_place)

    def same_text(self, other: "Version") -> bool:
        return self.text is not None and self.text == other.text

    @cached_property
    def dense_text(self) -> str:
        return _dense(self.text or "")

    @cached_property
    def snippets(self) -> dict[Function, str]:
        text = self.text or ""
        starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
        snippets = {}
        for function in self.functions:
            line, column = _place(function)
            if text and 0 < line < len(starts):
                line_start = starts[line - 1]
                start = line_start + max(column - 1, 0)
                lead = _dense(text[max(line_start, start - 4 * _LEAD) : start])[-_LEAD:]
                snippets[function] = lead + _dense(text[start : start + 4 * _BODY])[:_BODY]
        return snippets


class _Gap(NamedTuple):
    """The functions between two anchors, or between one and an end of the file."""

    anchors: list[Anchor]
    before: list[Function]
    after: list[Function]


def match_places(before: Version, after: Version) -> Pairs:
    if before.same_text(after):
        return unique_pairs(
            before.functions, after.functions, lambda each: (each.name, _place(each))
        )
    return _Matcher(before, after).match()


class _Matcher:
    def __init__(self, before: Version, after: Version) -> None:
        self._before, self._after = before, after

    def match(self) -> Pairs:
        old, new = self._before.functions, self._after.functions
        pairs = self._by_text()
        pairs |= unique_pairs(*unpaired(old, new, pairs), _whole_script)
        taken = set(pairs.values())
        namesakes = {
            first: second
            for first, second in unique_pairs(old, new, _telling_name).items()
            if first not in pairs and second not in taken and not self._both_exist(first, second)
        }
        anchors = _in_order(pairs | namesakes)
        pairs |= anchors
        for gap in _gaps(anchors, *unpaired(old, new, pairs)):
            pairs |= self._align(gap)
        # A name out of order is a function that was moved, or in an unedited file, another one.
        if self._before.text or any(_place(each) != _place(pairs[each]) for each in pairs):
            pairs |= {
                first: second
                for first, second in unique_pairs(*unpaired(old, new, pairs), _telling_name).items()
                if namesakes.get(first) == second
            }
        return pairs

    def _by_text(self) -> Pairs:
        old, new = self._before.snippets.items(), self._after.snippets.items()
        pairs = unique_pairs(old, new, lambda entry: (entry[0].name, entry[1]))
        return {first: second for (first, _), (second, _) in pairs.items()}

    def _both_exist(self, first: Function, second: Function) -> bool:
        """Whether each run's text holds both functions, so that neither became the other."""
        old, new = self._before.snippets.get(first), self._after.snippets.get(second)
        if old is None or new is None or old == new:
            return False
        return old in self._after.dense_text and new in self._before.dense_text

    def _align(self, gap: _Gap) -> Pairs:
        """The best pairing of namesakes that keeps their order."""
        old, new = gap.before, gap.after
        if len(old) * len(new) > _MAX_ALIGNED_PAIRS:
            return _by_one_shift(gap)
        best = [[0.0] * (len(new) + 1) for _ in range(len(old) + 1)]
        for row, first in enumerate(old):
            for column, score in enumerate(self._scores(first, gap)):
                paired = best[row][column] + score
                best[row + 1][column + 1] = max(
                    paired, best[row][column + 1], best[row + 1][column]
                )
        pairs = {}
        row, column = len(old), len(new)
        while row and column:
            if best[row][column] == best[row - 1][column]:
                row -= 1
            elif best[row][column] == best[row][column - 1]:
                column -= 1
            else:
                row, column = row - 1, column - 1
                if not self._both_exist(old[row], new[column]):
                    pairs[old[row]] = new[column]
        return pairs

    def _scores(self, first: Function, gap: _Gap) -> list[float]:
        """How likely each later function is to be `first`; 0 where it cannot be."""
        place = _place(first)
        enclosed = len(gap.anchors) == 2
        expected = {
            _shifted(place, each) for each in gap.anchors + ([] if enclosed else _ends(gap))
        }
        low, high = min(expected)[0], max(expected)[0]
        scores = []
        for second in gap.after:
            other = _place(second)
            astray = max(low - other[0], other[0] - high, 0)
            # Where both anchors shifted alike, no line came or went between them.
            if second.name != first.name or (astray and enclosed and low == high):
                scores.append(0.0)
                continue
            fewer, more = sorted([self._before.samples[first], self._after.samples[second]])
            as_busy = math.log1p(fewer) - math.log((1 + more) / (1 + fewer)) / 2
            in_place = (other in expected) + (other[1] == place[1]) + 1 / (1 + astray)
            scores.append(max(2 * as_busy + in_place, 0.1))
        return scores


def _by_one_shift(gap: _Gap) -> Pairs:
    later = [(_place(function), function) for function in gap.after]
    candidates = []
    for anchor in [*gap.anchors, *_ends(gap)]:
        earlier = [(_shifted(_place(function), anchor), function) for function in gap.before]
        candidates.append(unique_pairs(earlier, later, lambda entry: (entry[0], entry[1].name)))
    return {first: second for (_, first), (_, second) in max(candidates, key=len).items()}


def _ends(gap: _Gap) -> list[Anchor]:
    return [(_place(gap.before[end]), _place(gap.after[end])) for end in (0, -1)]


def _gaps(anchors: Pairs, before: Sequence[Function], after: Sequence[Function]) -> list[_Gap]:
    places = [(_place(first), _place(second)) for first, second in anchors.items()]
    old_places, new_places = [old for old, _ in places], [new for _, new in places]
    old = grouped(before, lambda each: bisect_left(old_places, _place(each)))
    new = grouped(after, lambda each: bisect_left(new_places, _place(each)))
    return [
        _Gap([anchor for anchor in around if anchor], old[index], new[index])
        for index, around in enumerate(pairwise([None, *places, None]))
        if index in old and index in new
    ]


def _in_order(pairs: Pairs) -> Pairs:
    """The most pairs that come in the same order in both runs, in that order."""
    earlier = sorted(pairs, key=lambda each: (_place(each), _place(pairs[each])))
    # For each length of an ascending sequence, the lowest place and the function that can end it.
    tails: list[Place] = []
    last: list[Function] = []
    previous: dict[Function, Function | None] = {}
    for function in earlier:
        length = bisect_right(tails, _place(pairs[function]))
        previous[function] = last[length - 1] if length else None
        tails[length : length + 1] = [_place(pairs[function])]
        last[length : length + 1] = [function]
    chain = []
    link = last[-1] if last else None
    while link is not None:
        chain.append(link)
        link = previous[link]
    return {function: pairs[function] for function in reversed(chain)}


def _shifted(place: Place, anchor: Anchor) -> Place:
    """Where `place` would be had it shifted as `anchor` did."""
    (old_line, old_column), (new_line, new_column) = anchor
    line, column = place
    return line + new_line - old_line, column + (new_column - old_column) * (line == old_line)


def _place(function: Function) -> Place:
    return function.line or 0, function.column or 0


def _whole_script(function: Function) -> str | None:
    return function.name if _place(function) == _FILE_START else None


def _telling_name(function: Function) -> str | None:
    return None if function.name == ANONYMOUS else function.name


def _dense(text: str) -> str:
    return "".join(text.split())
