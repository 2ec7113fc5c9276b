"""Finds where a jitdump has lost records, from its code indices and its damage."""

from collections.abc import Sequence

from truestack.formats.jitdump import Load, Move, Record
from truestack.runtimes import source_reasons

# A larger step is no count: some JITs use an address or a hash as the index.
_MOST_MISSING = 1 << 20


class DumpGaps:
    """Is shown every record in order. Threads may write theirs slightly out of turn."""

    def __init__(self) -> None:
        self._highest: dict[int, int] = {}
        self._steps = self._steps_of_one = 0
        self._has_moves = False
        # The time of the last record before junk that no load has followed yet.
        self._junk_after: int | None = None
        # Of the latest load or move.
        self.last_time = 0

    @property
    def unexplained_junk(self) -> int | None:
        """When records may have been lost, if the dump ends here."""
        return self._junk_after

    def junk(self) -> None:
        """Junk comes before the next record."""
        if self._junk_after is None:
            self._junk_after = self.last_time

    def survey(self, records: Sequence[Record]) -> set[int]:
        """Learns whether this JIT counts its loads. Gives the offsets of those that skip some."""
        by_process: dict[int, list[Load]] = {}
        for record in records:
            if isinstance(record, Load):
                by_process.setdefault(record.pid, []).append(record)
            self._has_moves |= isinstance(record, Move)
        skipping = set()
        for pid, loads in by_process.items():
            highest = self._highest.get(pid)
            for load in sorted(loads, key=lambda each: each.code_index):
                if highest is None:
                    # A count starts at 0 or 1.
                    self._steps_of_one += load.code_index <= 1
                    self._steps += load.code_index <= 1
                else:
                    step = load.code_index - highest
                    self._steps += 1
                    self._steps_of_one += step == 1
                    if 1 < step <= _MOST_MISSING:
                        skipping.add(load.offset)
                highest = self._highest[pid] = max(load.code_index, highest or 0)
        return skipping if self._counts_loads else set()

    def before(self, record: Record, time: int, skips: bool) -> tuple[int, str] | None:
        """When records were lost ahead of this one, and how that shows."""
        gap = None
        if isinstance(record, Load):
            junk_after, self._junk_after = self._junk_after, None
            # A move has no index of its own to be missed by.
            is_harmless = self._counts_loads and not skips and not self._has_moves
            if junk_after is not None and not is_harmless:
                gap = junk_after, source_reasons.HAS_JUNK
            elif skips:
                gap = self.last_time, source_reasons.SKIPS_INDICES
        if isinstance(record, (Load, Move)):
            self.last_time = max(self.last_time, time)
        return gap

    @property
    def _counts_loads(self) -> bool:
        return self._steps_of_one > 0 and 2 * self._steps_of_one >= self._steps
