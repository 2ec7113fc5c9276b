"""How often a capture yields a batch."""

import math
import time
from collections import deque

from truestack.model.events import END_OF_TIME, Batch, Forked, Named, TaskEvent

BATCH_SECONDS = 0.1

_SHORTEST_SECONDS = 0.015
# Each batch has a fixed cost for each process, which should take no more than this of a core.
_MOST_SHARE = 0.1
_REMEMBERED = 8
# Short batches cost a busy server more than they gain, once it runs only code that is known.
_FIRST_SECONDS, _ALERT_SECONDS, _MANY_DISCOVERIES = 3.0, 1.0, 20
# At a low rate, waking up is most of the cost. But names from memory are the surer the sooner they
# are read, and a process that starts may soon be gone.
_LONGEST_THRIFTY_SECONDS, _THRIFTY_SAMPLES, _YOUNG_SECONDS = 1.0, 50, 10.0
# After an alert, batches grow to their longest over this time.
_CALMING_SECONDS = 40.0


class Pace:
    """While it `is_prompt`, most empty batches are left out, and at the start and while new code
    or mappings appear, batches are as short as is cheap."""

    def __init__(self) -> None:
        self.is_prompt = False
        # By the monotonic clock, when a batch is wanted whatever the pace, to end a window.
        self.wanted_at = math.inf
        self._costs = deque([0.0], maxlen=_REMEMBERED)
        self._quiet_until = 0
        self._alert_until = time.monotonic() + _FIRST_SECONDS
        self._discovered_at: deque[float] = deque(maxlen=_MANY_DISCOVERIES)

    @property
    def idle_seconds(self) -> float:
        """How long a thread that only looks now and then may sleep."""
        return BATCH_SECONDS

    @property
    def seconds(self) -> float:
        if not self.is_prompt or time.monotonic() > self._alert_until:
            return BATCH_SECONDS
        # The least cost, since a new process or mapping makes one batch dear.
        return min(max(min(self._costs) / _MOST_SHARE, _SHORTEST_SECONDS), BATCH_SECONDS)

    def is_worth_yielding(self, batch: Batch) -> bool:
        """The first empty one is, since it lets the last samples be walked."""
        if batch.events:
            self._alert()
        if batch.events or len(batch.samples.rows) or batch.lost or batch.throttled:
            self._quiet_until = 0
        elif self.is_prompt and batch.complete_until < min(self._quiet_until, END_OF_TIME):
            return False
        else:
            self._quiet_until = batch.complete_until + round(BATCH_SECONDS * 1e9)
        return True

    def took(self, cpu_seconds: float) -> None:
        """Without its walks, which cost the same however the samples are batched."""
        self._costs.append(cpu_seconds)

    def discovered(self, pieces_of_code: int) -> None:
        now, times = time.monotonic(), self._discovered_at
        times.extend([now] * min(pieces_of_code, _MANY_DISCOVERIES))
        if len(times) == _MANY_DISCOVERIES and now - times[0] < _ALERT_SECONDS:
            self._alert()

    def _alert(self) -> None:
        self._alert_until = max(self._alert_until, time.monotonic() + _ALERT_SECONDS)


class ThriftyPace(Pace):
    """For a recording that is left on: long batches, unless they fill or there is much to name."""

    def __init__(self) -> None:
        super().__init__()
        self._alert_until = time.monotonic() + _YOUNG_SECONDS
        self._filling_seconds = BATCH_SECONDS

    @property
    def idle_seconds(self) -> float:
        calm = min((time.monotonic() - self._alert_until) / _CALMING_SECONDS, 1)
        return max(calm * _LONGEST_THRIFTY_SECONDS, BATCH_SECONDS)

    @property
    def seconds(self) -> float:
        return min(self.idle_seconds, self._filling_seconds)

    def is_worth_yielding(self, batch: Batch) -> bool:
        if any(map(_starts_program, batch.events)):
            self._alert_until = time.monotonic() + _YOUNG_SECONDS
        filling = self.seconds * _THRIFTY_SAMPLES / max(len(batch.samples.rows), 1)
        self._filling_seconds = max(filling, BATCH_SECONDS)
        return True


def _starts_program(event: TaskEvent) -> bool:
    if isinstance(event, Forked):
        return event.pid != event.parent_pid
    return isinstance(event, Named) and event.by_exec
