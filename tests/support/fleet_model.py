"""A fleet as numbers alone, quick enough to compare thousands of times.

Each function's time on a host is its share of the program, times the host's speed and load, times
how well that host runs that function, times two wanderings: the host's own and the whole fleet's.
Samples are drawn from that time.
"""

from dataclasses import dataclass

import numpy as np

from truestack.analysis.window_changes import Sums, window_changes
from truestack.fleet.reading.splitting import HOST_GROUPS, block_edges

WINDOW_NS = 60 * 10**9


@dataclass(frozen=True)
class Model:
    hosts: int = 20
    # So many of the hosts run the later version beside the others. With none, all change half-way.
    canaries: int = 0
    windows: int = 120
    functions: int = 300
    # In a window, at the usual load: 49 Hz on a core that is 70% busy.
    samples: int = 2000
    # Standard deviations of logarithms.
    speed_and_load: float = 0.3
    host_and_function: float = 0.03
    each_start: float = 0.015
    wandering_load: float = 0.2
    wandering_mix: float = 0.05
    fleets_mix: float = 0.01
    # Between one window and the next.
    correlation: float = 0.8
    # The rank of the function that may be slowed: the third has 5.3% of the time.
    planted: int = 2

    def draw(self, seed, slowdown=1.0):
        """Samples by host, window and function; and by host and window, which side they are on."""
        rng = np.random.default_rng(seed)
        hosts, functions = self.hosts, self.functions
        later = np.zeros((hosts, self.windows), bool)
        if self.canaries:
            later[: self.canaries] = True
        else:
            later[:, self.windows // 2 :] = True
        starts = rng.normal(0, self.each_start, (2, hosts, 1, functions))
        logs = (
            rng.normal(0, self.speed_and_load, (hosts, 1, 1))
            + rng.normal(0, self.host_and_function, (hosts, 1, functions))
            + np.where(later[:, :, None], *starts)
            + self._wander(rng, self.wandering_load, hosts, 1)
            + self._wander(rng, self.wandering_load, 1, 1)
            + self._wander(rng, self.wandering_mix, hosts, functions)
            + self._wander(rng, self.fleets_mix, 1, functions)
        )
        shares = 1 / np.arange(1, functions + 1)
        means = self.samples * shares / shares.sum() * np.exp(logs)
        means[later, self.planted] *= slowdown
        return rng.poisson(means), later

    def _wander(self, rng, deviation, hosts, functions):
        steps = rng.standard_normal((self.windows, hosts, functions), np.float32) * deviation
        fresh = (1 - self.correlation**2) ** 0.5
        for window in range(1, self.windows):
            steps[window] = self.correlation * steps[window - 1] + fresh * steps[window]
        return steps.swapaxes(0, 1)


def changes_of(counts, later, **options):
    """Splits the windows as `diff` does. Every function is a leaf."""
    host, window = np.indices(later.shape)
    starts = window * WINDOW_NS
    sides = ~later, later
    edges = block_edges(*((starts[each].min(), starts[each].max() + WINDOW_NS) for each in sides))

    def sums(parts, side):
        own = np.array([counts[side & (parts == n)].sum(axis=0) for n in range(parts.max() + 1)])
        watched = np.bincount(parts[side], minlength=len(own)) * float(WINDOW_NS)
        return Sums(np.stack([own, own], axis=2).astype(float), own.sum(axis=1), watched)

    by_host, by_time = (
        tuple(sums(parts, side) for side in sides)
        for parts in (host % HOST_GROUPS, np.searchsorted(edges, starts, "right"))
    )
    hosts = tuple(int(side.any(axis=1).sum()) for side in sides)
    return window_changes(by_host, by_time, hosts=hosts, steps=(1.0, 1.0), **options)


def flagged(changes):
    """The verdicts that are clear, by a function's rank."""
    return {
        rank: each.verdict
        for rank, pair in enumerate(changes.functions)
        for each in pair
        if each.verdict != "unclear"
    }
