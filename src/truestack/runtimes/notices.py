"""What an agent had to leave undone, and why. agents/native/notices.h says how it tells us."""

import os
from enum import IntEnum, auto

from truestack import agents
from truestack.model.code import CodeEvent, CodeOutdated
from truestack.model.events import Mapped
from truestack.model.reasons import Reason
from truestack.runtimes import agent_reasons
from truestack.runtimes.target import Host

_FIRST_OFFSET, _SPACING = 1 << 30, 2 << 16


class Notice(IntEnum):
    """The numbers are those of notices.h. A server keeps its agent, so they never change."""

    DISK_FULL = 0
    FILE_SIZE_LIMIT = auto()
    SIZE_CAP = auto()
    NO_DESCRIPTOR = auto()
    DESCRIPTOR_CLOSED = auto()
    WRITE_FAILED = auto()
    FORKED = auto()
    V8_UNKNOWN_BUILD = auto()
    V8_FLAGS_ARE_FIXED = auto()
    V8_PRINTS_ITS_LOG = auto()
    V8_IS_SANDBOXED = auto()
    PYTHON_UNKNOWN_VERSION = auto()
    PYTHON_IGNORES_SITE = auto()
    PYTHON_JIT_IS_ON = auto()
    PYTHON_SWITCHED_OFF = auto()
    PYTHON_NO_CODE_MEMORY = auto()
    PYTHON_TOO_MANY_FUNCTIONS = auto()
    PYTHON_TOO_DEEP = auto()
    JVM_UNKNOWN_VERSION = auto()
    JVM_WRITES_ARCHIVE = auto()
    JVM_REFUSES_AGENTS = auto()


# After one of these, a process has written its last byte for us.
FILES_ENDED = frozenset(notice for notice in Notice if notice <= Notice.FORKED)


def explanation(notice: Notice) -> Reason:
    return agent_reasons.because(cause=agent_reasons.CAUSES[notice.name])


def is_agent(mapping: Mapped) -> bool:
    return os.path.basename(mapping.original_path) in agents.LIBRARY_NAMES


class Notices:
    """Those of one process, in the order in which they were seen."""

    def __init__(self, host: Host) -> None:
        self.times: dict[Notice, int] = {}
        self._host = host
        self._latest_event = 0
        self._applied: set[Notice] = set()

    def take(self, mapping: Mapped) -> bool:
        """True if the mapping is a notice, which may be one of a later release."""
        if mapping.file_offset < _FIRST_OFFSET or not is_agent(mapping):
            return False
        if (number := (mapping.file_offset - _FIRST_OFFSET) // _SPACING) < len(Notice):
            self.times.setdefault(Notice(number), mapping.time)
        return True

    def first(self, among: frozenset[Notice] = frozenset(Notice)) -> Notice | None:
        return next((notice for notice in self.times if notice in among), None)

    def outdate(self, events: list[CodeEvent], among: frozenset[Notice]) -> list[CodeEvent]:
        """Adds the doubt that a new notice casts on all code so far. Give it each read's events."""
        self._latest_event = max([self._latest_event, *(event.time for event in events)])
        for notice in among.intersection(self.times) - self._applied:
            self._applied.add(notice)
            # An event's time may be estimated, but it came before the notice.
            time = max(self.times[notice], self._latest_event)
            doubt = agent_reasons.OUT_OF_DATE(cause=agent_reasons.CAUSES[notice.name])
            events.append(CodeOutdated(time, doubt))
        return events

    def names_ended(self, among: frozenset[Notice], consequence: str) -> Reason | None:
        if (notice := self.first(among)) is None:
            return None
        return agent_reasons.NAMES_ENDED(
            process=self._host.name, why=explanation(notice), consequence=consequence
        )

    def warn_that_names_ended(self, among: frozenset[Notice], consequence: str) -> None:
        if warning := self.names_ended(among, consequence):
            self._host.reports.warn(warning)
