"""What a target is measured with, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from benchmarks import paired
from benchmarks.paired import Estimate
from benchmarks.profilers import Truestack

_T = TypeVar("_T")

OURS, OTHER = "truestack", "other"


class Figure(NamedTuple):
    """A line of the table. `estimates` go by tool, and `limit` is the most that ours may be."""

    name: str
    estimates: Mapping[str, Estimate]
    limit: float | None = None
    digits: int = 2
    # Ours over the other truestack's.
    ratio: Estimate | None = None


class Trial(NamedTuple):
    node: str
    # Has OURS, and OTHER if there is a truestack to compare with.
    tools: Mapping[str, Truestack]
    seconds: float
    quick: bool

    def size(self, full: int) -> int:
        return max(full // 20, 1) if self.quick else full

    def rounds(self, run: Callable[[Truestack], _T], most: int = 5) -> dict[str, list[_T]]:
        arms = {name: partial(run, tool) for name, tool in self.tools.items()}
        return paired.run_rounds(arms, most=most, seconds=self.seconds)


Target = Callable[[Trial], Iterator[Figure]]


def figure(
    name: str,
    results: Mapping[str, Sequence[_T]],
    read: Callable[[_T], float],
    limit: float | None = None,
    digits: int = 2,
) -> Figure:
    """One quantity of each tool's results."""
    values = {tool: [read(each) for each in runs] for tool, runs in results.items()}
    are_positive = all(value > 0 for own in values.values() for value in own)
    # On the scale of logarithms, an interval cannot reach below zero.
    estimates = {
        tool: paired.ratio(own, [1] * len(own)) if are_positive else paired.typical(own)
        for tool, own in values.items()
    }
    ratio = paired.ratio(values[OURS], values[OTHER]) if OTHER in values and are_positive else None
    return Figure(name, estimates, limit, digits, ratio)
