"""Records programs whose bytes are known, for the tests and the benchmark."""

import json
from collections import Counter
from typing import NamedTuple

from tests.support.recording import NODE_PROGRAMS, record
from truestack import store
from truestack.model.frames import Kind
from truestack.model.metrics import Metric

PROGRAMS = NODE_PROGRAMS / "allocations"
# What keeps.js holds once it is full.
KEPT_BYTES = 50_000_000


class Row(NamedTuple):
    # Root first.
    frames: list
    labels: dict
    value: int
    time_ns: int
    end: int

    @property
    def script(self):
        return [frame for frame in self.frames if frame.function.kind is Kind.JS]

    def has(self, name):
        return any(frame.function.name == name for frame in self.frames)


def run(folder, *command, options=(), status=0):
    """The profile, and what the program printed."""
    recorded = record(folder, *command, options=["--allocations", *options], status=status)
    return store.load(recorded.path), recorded.result.stdout


def rows_of(profile, samples):
    stacks = {}
    for leaf in set(samples["stack"].tolist()):
        node, frames = leaf, []
        while node >= 0:
            frames.append(profile.frames[profile.stack_frame[node]])
            node = profile.stack_parent[node]
        stacks[leaf] = frames[::-1]
    fields = samples[["stack", "labels", "weight_ns", "time_ns", "end"]].tolist()
    return [Row(stacks[x], dict(profile.label_sets[y]), *rest) for x, y, *rest in fields]


def allocated(profile):
    return rows_of(profile, profile.showing(Metric.ALLOCATED).samples)


def retained(profile):
    """Each thread's last reading."""
    return rows_of(profile, profile.showing(Metric.RETAINED).samples)


def readings(profile):
    """The bytes of each, in order, in a profile of one heap."""
    samples, sums = profile.all_samples, Counter()
    for time, value in samples[samples["metric"] == Metric.RETAINED][
        ["time_ns", "weight_ns"]
    ].tolist():
        sums[time] += value
    return [sums[time] for time in sorted(sums)]


def bytes_in(rows, name):
    return sum(row.value for row in rows if row.has(name))


def by_line(rows):
    """Bytes by the name and line of the innermost function."""
    sums = Counter()
    for row in rows:
        if script := row.script:
            sums[script[-1].function.name, script[-1].line] += row.value
    return sums


def errors_of_sites(rows, printed):
    """Of a run of sites.js: the total's relative error, and the greatest error of a share."""
    true = json.loads(printed)
    found = {name: bytes_in(rows, name) for name in true}
    total, true_total = sum(found.values()), sum(true.values())
    shares = (abs(found[name] / total - true[name] / true_total) for name in true)
    return total / true_total - 1, max(shares)
