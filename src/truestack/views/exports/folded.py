"""Folded stacks: `root;caller;leaf 12`."""

import re
from collections import Counter
from typing import BinaryIO

from truestack.analysis.merge import has_mixed_rates
from truestack.formats.text import printable
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import Profile
from truestack.views.exports.names import distinct_names
from truestack.views.exports.stacks import Paths, totals_by

# flamegraph.pl reads a number at the end of a name as the first count of a differential graph.
_SPACE_BEFORE_NUMBER = re.compile(r" (?=[\d.]+ *$)")


def write(profile: Profile, out: BinaryIO) -> None:
    names = [_escape(name) for name in distinct_names(profile.functions)]
    paths = Paths(profile.stack_parent, profile.frame_function[profile.stack_frame], names)
    by_value = profile.metric is not Metric.CPU or has_mixed_rates(profile)
    # Times are in microseconds.
    step = 1 if profile.metric.unit is Unit.BYTES else 1000
    totals: Counter[str] = Counter()
    for node, count, value in totals_by(profile.samples, "stack"):
        totals[";".join(paths.root_first(node))] += round(value / step) if by_value else count
    out.writelines(f"{stack} {total}\n".encode() for stack, total in sorted(totals.items()))


def _escape(name: str) -> str:
    """The format has no quoting, so what would end a frame or a line is replaced."""
    return _SPACE_BEFORE_NUMBER.sub("_", printable(name).replace(";", ":"))
