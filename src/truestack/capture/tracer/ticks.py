"""When to sample: at moments that the program has no say in."""

import random

ON_TIME_NS = 200_000
_MOST_RETRIES = 8


class Ticks:
    """A tracer that wakes late got its CPU when the program gave it up, which a program does in
    certain calls. So a late tick is tried again a little later.
    """

    def __init__(self, period_ns: int, now: int) -> None:
        self.due = self._planned = now
        self._period_ns = period_ns
        self._retries = 0

    def take(self, now: int) -> bool:
        """Whether to sample now."""
        if now < self.due:
            return False
        if now - self.due > ON_TIME_NS and self._retries < _MOST_RETRIES:
            self._retries += 1
            self.due = now + self._periods(0.02, 0.15)
            return False
        self._retries = 0
        # Uneven ticks cannot fall into step with the program.
        self._planned = max(self._planned + self._periods(0.7, 1.3), now + self._periods(0.1, 0.3))
        self.due = self._planned
        return True

    def _periods(self, least: float, most: float) -> int:
        return int(self._period_ns * random.uniform(least, most))
