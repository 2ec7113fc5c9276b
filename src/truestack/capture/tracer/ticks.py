"""When to sample: at moments that the program has no say in."""

import random

ON_TIME_NS = 200_000
_MOST_RETRIES = 8
# The machine counts as busy while this share of about so many wakings were late.
_BUSY_SHARE, _BUSY_WAKINGS = 0.15, 256
_RECENT_WAKINGS = 32
_SHORTEST_MEAN_PERIODS = 0.1


class Ticks:
    """A tracer that wakes late got its CPU when the program gave it up, which a program does in
    certain calls. So a late tick is tried again a little later.

    On a busy machine, a queued thread often gets its CPU just as the tracer goes to sleep. Any rule
    for the next tick would then favour some part of its work. Only a Poisson process favours none.
    """

    def __init__(self, period_ns: int, now: int) -> None:
        self.due = self._planned = now
        self._period_ns = period_ns
        self._retries = 0
        self._lasting_late_share = self._late_share = self._mean_delay_ns = 0.0

    @property
    def is_busy(self) -> bool:
        return self._lasting_late_share > _BUSY_SHARE

    def take(self, now: int) -> bool:
        """Whether to sample now."""
        if (delay := now - self.due) < 0:
            return False
        is_late = delay > ON_TIME_NS
        self._lasting_late_share += (is_late - self._lasting_late_share) / _BUSY_WAKINGS
        self._late_share += (is_late - self._late_share) / _RECENT_WAKINGS
        self._mean_delay_ns += (min(delay, self._period_ns) - self._mean_delay_ns) / _RECENT_WAKINGS
        self._retries = self._retries + 1 if is_late and self._retries < _MOST_RETRIES else 0
        if self.is_busy:
            self.due = self._planned = now + self._poisson_wait()
        elif self._retries:
            self.due = now + self._periods(0.02, 0.15)
        else:
            # Uneven ticks cannot fall into step with the program.
            soonest = now + self._periods(0.1, 0.3)
            self.due = self._planned = max(self._planned + self._periods(0.7, 1.3), soonest)
        return not self._retries

    def _poisson_wait(self) -> int:
        """Short enough to make up for the ticks that come late."""
        mean = self._period_ns * (1 - self._late_share) - self._mean_delay_ns
        return int(random.expovariate(1) * max(mean, _SHORTEST_MEAN_PERIODS * self._period_ns))

    def _periods(self, least: float, most: float) -> int:
        return int(self._period_ns * random.uniform(least, most))
