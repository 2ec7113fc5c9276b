"""From the tagged pointer in an interpreter's frame to the bytecode that V8's logs tell of."""

from collections import Counter
from collections.abc import Mapping
from functools import partial

from truestack.model.code import (
    BytecodePlace,
    Code,
    CodeEvent,
    CodeFreed,
    CodeOutdated,
    MoreToRead,
)
from truestack.model.events import END_OF_TIME
from truestack.runtimes.v8.code import JsCode
from truestack.runtimes.v8.code_table import CodeRow
from truestack.runtimes.v8.followed_log import FollowedLog
from truestack.runtimes.v8.row_objects import LoggedCode, creation_of

_HEADER_SIZES = range(29, 100, 2)
_VOTES_THAT_SETTLE = 16
# The offset of a function that has not reached its first bytecode.
_ON_ENTRY = -1


class BytecodeFinder:
    """Answers for the moment being replayed, to which the events from `steps` bring it.

    The log gives the address after the object's header, whose size differs between versions.
    """

    def __init__(self) -> None:
        self._logs: list[FollowedLog] = []
        self._retired: list[FollowedLog] = []
        # What has been sampled, by start. The walk may still hold frames of these.
        self._found: dict[int, LoggedCode] = {}
        self._outdated: CodeOutdated | None = None
        # A fork has only what its parent had at this time.
        self._forked_at = END_OF_TIME
        self._votes: Counter[int] = Counter()
        self._header: int | None = None

    def forked(self, time: int) -> "BytecodeFinder":
        child = BytecodeFinder()
        child._logs, child._forked_at = self._logs.copy(), min(time, self._forked_at)
        child._outdated, child._header = self._outdated, self._header
        return child

    def steps(self, log: FollowedLog) -> list[CodeEvent]:
        """For what has been read of a log since the last call."""
        if log not in self._logs:
            self._logs.append(log)
        table, began = log.isolate.table, log.clock.began_at_the_earliest
        steps, table.steps = table.steps, []
        return [MoreToRead(began + x, partial(self._advance, log, x, began + x)) for x in steps]

    def end_of(self, log: FollowedLog, time: int) -> CodeEvent:
        return MoreToRead(time, partial(self._retire, log, time))

    def doubt(self, outdated: CodeOutdated) -> CodeEvent:
        return MoreToRead(outdated.time, partial(self._outdate, outdated))

    def release_retired(self) -> None:
        """Call when all that has been walked has been named."""
        for log in self._retired:
            log.isolate.objects.close()
        self._retired = []

    def close(self) -> None:
        if self._forked_at == END_OF_TIME:
            self._retired += self._logs
        self.release_retired()
        self._logs, self._found = [], {}

    def find(self, pointer: int, offset: int, mapped: Mapping[int, Code]) -> BytecodePlace | None:
        """`mapped` has the bytecode of a perf map, which serves a process without logs."""
        header = self._header or self._learn_header(pointer, mapped)
        if header is None:
            return None
        # V8 counts the offset from the pointer too.
        start, offset = pointer + header, offset - header
        if (logged := self._row_at(start)) is None:
            code = mapped.get(start)
            if isinstance(code, JsCode) and _ON_ENTRY <= offset < code.size:
                return BytecodePlace(start, code, offset)
            return None
        log, row = logged
        if not _ON_ENTRY <= offset < row.size:
            return None
        found = self._found.get(start)
        if found is None or found.row is not row:
            found = self._found[start] = LoggedCode(log.isolate.objects, row)
        return BytecodePlace(start, found, offset, _date(log, row) if self._outdated else 0)

    def _row_at(self, start: int) -> tuple[FollowedLog, CodeRow] | None:
        """The latest, since a worker may reuse the addresses of another."""
        latest, latest_time = None, 0
        for log in self._logs:
            if (row := log.isolate.table.bytecode_at(start)) is not None:
                if len(self._logs) == 1 and self._forked_at == END_OF_TIME:
                    return log, row
                time = log.clock.began_at_the_earliest + row.time
                if time <= self._forked_at and (latest is None or time >= latest_time):
                    latest, latest_time = (log, row), time
        return latest

    def _advance(self, log: FollowedLog, log_time: int, time: int) -> list[CodeEvent]:
        changed = log.isolate.table.advance(log_time)
        return self._withdraw([start for start in changed if start in self._found], time)

    def _retire(self, log: FollowedLog, time: int) -> list[CodeEvent]:
        if log in self._logs:
            self._logs.remove(log)
            self._retired.append(log)
        row_at = log.isolate.table.bytecode_at
        return self._withdraw([start for start in self._found if row_at(start)], time)

    def _withdraw(self, starts: list[int], time: int) -> list[CodeEvent]:
        """Makes the walk forget what it has found at these places."""
        found = [start for start in starts if self._found.pop(start, None)]
        return [CodeFreed(time, start, only_bytecode=True) for start in found]

    def _outdate(self, outdated: CodeOutdated) -> list[CodeEvent]:
        """The walk forgets all that it has found."""
        self._outdated, self._found = outdated, {}
        return []

    def _learn_header(self, pointer: int, mapped: Mapping[int, Code]) -> int | None:
        sizes = (x for x in _HEADER_SIZES if pointer + x in mapped or self._row_at(pointer + x))
        if size := next(sizes, None):
            self._votes[size] += 1
        for commonest, votes in self._votes.most_common(1):
            if votes >= _VOTES_THAT_SETTLE:
                self._header = commonest
            return commonest
        return None


def _date(log: FollowedLog, row: CodeRow) -> int:
    """Bytecode keeps its date as it moves: what has moved may be its successor."""
    return log.clock.began_at_the_earliest + 1000 * (creation_of(row).time or 0)
