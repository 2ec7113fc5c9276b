"""Follows the positions file beside a jitdump, no further ahead than the dump has been read."""

from collections.abc import Callable
from typing import BinaryIO

from truestack.errors import FormatError
from truestack.formats import positions_file
from truestack.formats.positions_file import CodePositions, DeoptEvent, PositionsReader
from truestack.model.code import CodeEvent, CodeFreed
from truestack.model.profile import Deopt
from truestack.model.reasons import Reason
from truestack.model.reports import THIS_PROCESS
from truestack.runtimes import growth, positions, source_reasons
from truestack.runtimes.holes import Reclaimer
from truestack.runtimes.target import Host, new_chunks


class PositionsFollower:
    def __init__(
        self, host: Host, file: BinaryIO, sample_time: Callable[[int], int], is_disposable: bool
    ) -> None:
        self.file = file
        self._host, self._sample_time = host, sample_time
        self._reclaimer = Reclaimer(file, is_disposable)
        self._reader = PositionsReader()
        self._waiting: dict[int, CodePositions] = {}
        self._highest_index = self._latest_time = -1
        self._ascends = True
        # Ranges of code indices whose lines may be lost. An end of None is still open.
        self._lost: list[tuple[int, int | None]] = []
        # Why nothing more can come, as a clause.
        self.why_stopped: str | None = None
        self._first_damage: positions_file.Damage | None = None
        host.reports.logs_deopts = True

    def take(self, code_index: int) -> CodePositions | None:
        return self._waiting.pop(code_index, None)

    def has_reached(self, code_index: int) -> bool:
        return code_index <= self._highest_index

    def may_have_lost(self, code_index: int) -> bool:
        return any(
            not self._ascends or (after < code_index and (before is None or code_index < before))
            for after, before in self._lost
        )

    def read(self, final: bool, beyond: tuple[int, int] | None) -> list[CodeEvent]:
        """To the end, or until it is `beyond` a code index or a time."""
        if self.file.closed:
            return []
        events: list[CodeEvent] = []
        chunks = new_chunks(self.file)
        try:
            while not (beyond and self._is_past(*beyond)) and (chunk := next(chunks, None)):
                self._feed(chunk, events)
                self._reclaimer.free_before(self.file.tell())
            if final and not beyond:
                last = self._reader.finish()
                if self._reader.damage and not last:
                    self.why_stopped = self.why_stopped or source_reasons.ENDS_IN_MID_LINE
                self._take(last, events)
                self._tell_of_damage()
        except FormatError as error:
            self._host.reports.warn(source_reasons.POSITIONS_UNUSABLE(error=error))
            self._note_loss()
            self.file.close()
            return events
        while self._reader.warnings:
            self._host.reports.warn(Reason(self._reader.warnings.pop(0)))
        may_grow = not (self.why_stopped or beyond)
        if may_grow and (cause := growth.obstacle(self._host.target, self.file)):
            self.why_stopped = cause
            self._host.reports.warn(source_reasons.POSITIONS_STOPPED(cause=cause))
            self._note_loss()
        return events

    def _is_past(self, code_index: int, time: int) -> bool:
        return (self._ascends and self._highest_index > code_index) or self._latest_time > time

    def _feed(self, chunk: bytes, events: list[CodeEvent]) -> None:
        """Line by line, so that damage is placed between the records around it."""
        for line in chunk.splitlines(keepends=True):
            self._take(self._reader.feed(line), events)

    def _take(self, records: list[positions_file.Record], events: list[CodeEvent]) -> None:
        if damage := self._reader.damage:
            self._first_damage = self._first_damage or damage[0]
            damage.clear()
            if not records:
                self._note_loss()
        for record in records:
            if isinstance(record, CodePositions):
                self._describe(record)
                continue
            time = self._sample_time(record.time)
            self._latest_time = max(self._latest_time, time)
            if isinstance(record, DeoptEvent):
                self._host.reports.deopts.append(self._deopt(time, record))
            else:
                events.append(CodeFreed(time, record.address))

    def _describe(self, record: CodePositions) -> None:
        self._waiting[record.code_index] = record
        self._ascends &= record.code_index > self._highest_index
        self._highest_index = max(self._highest_index, record.code_index)
        if self._lost and self._lost[-1][1] is None:
            self._lost[-1] = self._lost[-1][0], record.code_index

    def _note_loss(self) -> None:
        if not self._lost or self._lost[-1][1] is not None:
            self._lost.append((self._highest_index, None))

    def _tell_of_damage(self) -> None:
        if self._first_damage:
            line, cause = self._first_damage
            self._host.reports.warn(source_reasons.POSITIONS_DAMAGED(line=line, cause=cause))

    def _deopt(self, time: int, event: DeoptEvent) -> Deopt:
        reports = self._host.reports
        return Deopt(
            time,
            THIS_PROCESS,
            positions.function_of(event.function, reports),
            event.tier,
            event.kind,
            event.reason,
            event.explanation or "An assumption of the optimized code no longer held.",
            tuple(positions.frames_of(event.stack, event.tier, reports)),
        )
