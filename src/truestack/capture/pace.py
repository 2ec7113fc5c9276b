"""How often a capture yields a batch."""

from collections import deque

from truestack.model.events import END_OF_TIME, Batch

BATCH_SECONDS = 0.1

_SHORTEST_SECONDS = 0.015
# Each batch has a fixed cost for each process, which should take no more than this of a core.
_MOST_SHARE = 0.1
_REMEMBERED = 8


class Pace:
    """While it `is_prompt`, batches are as short as is cheap, and most empty ones are left out."""

    def __init__(self) -> None:
        self.is_prompt = False
        self._costs = deque([0.0], maxlen=_REMEMBERED)
        self._quiet_until = 0

    @property
    def seconds(self) -> float:
        if not self.is_prompt:
            return BATCH_SECONDS
        # The least cost, since a new process or mapping makes one batch dear.
        return min(max(min(self._costs) / _MOST_SHARE, _SHORTEST_SECONDS), BATCH_SECONDS)

    def is_worth_yielding(self, batch: Batch) -> bool:
        """The first empty one is, since it lets the last samples be walked."""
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
