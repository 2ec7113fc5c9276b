"""Finds the moment, on the samples' clock, from which an isolate's log counts its times."""

from bisect import insort
from collections.abc import Sequence

from truestack.model.events import Mapped

CODE_RANGE_BYTES = 512 << 20
_LARGEST_CODE_PAGE = 1 << 20
# How long after the log began a busy machine may map the code range.
_MARGIN_NS = 100_000_000
# The first pairs are the best, since no address has been reused yet.
_ENOUGH_PAIRS = 15
_PAIR_SLACK_NS = 2_000_000


class LogClock:
    def __init__(self, not_before: int, opened: int | None) -> None:
        """V8 opens the log, at `opened` if that is known, just before it starts to count."""
        self._fallback, self._opened = not_before, opened
        self._no_later_than: int | None = None
        self.is_settled = False
        # In order of size.
        self._pairs: list[int] = []

    @property
    def is_known(self) -> bool:
        return bool(self._pairs or self._opened)

    @property
    def began(self) -> int:
        if self._pairs:
            return self._pairs[len(self._pairs) // 2]
        if self._opened is not None:
            return self._opened
        return self._fallback if self._no_later_than is None else self._no_later_than

    @property
    def began_at_the_earliest(self) -> int:
        """Code that appears a little early does no harm, and code that appears late has no name."""
        return self.began - (0 if self.is_known else _MARGIN_NS)

    def saw_in_both(self, dump_time: int, log_time: int) -> None:
        """V8 writes a jitdump record just before the log line for the same code."""
        if not self.is_settled:
            insort(self._pairs, dump_time - log_time)
            self.is_settled = len(self._pairs) == _ENOUGH_PAIRS

    def precedes(self, log_time: int, dump_time: int) -> bool:
        """Whether a line is certainly too old to belong to a record."""
        if not self.is_settled:
            return False
        return self._pairs[_ENOUGH_PAIRS // 2] + log_time < dump_time - _PAIR_SLACK_NS

    def saw_by(self, time: int, log_time: int) -> None:
        latest = time - log_time
        self._no_later_than = min(latest, self._no_later_than or latest)

    def saw_mapped(self, mappings: Sequence[Mapped], code_range: int, first_code_time: int) -> None:
        """The code range is mapped just after the log begins: whole, or else as it fills."""
        for mapping in mappings:
            if 0 <= mapping.start - code_range < CODE_RANGE_BYTES and mapping.time:
                by_page = mapping.size < _LARGEST_CODE_PAGE
                self.saw_by(mapping.time, first_code_time if by_page else 0)
                return
