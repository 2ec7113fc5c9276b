"""What an agent had to leave undone, and why. agents/native/notices.h says how it tells us."""

import os
from enum import IntEnum, auto

from truestack import agents
from truestack.model.code import CodeEvent, CodeOutdated
from truestack.model.events import Mapped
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


# The cause, and the remedy if there is one.
_WORDING = {
    Notice.DISK_FULL: (
        "the disk of its temporary files was full, or nearly",
        "Set TMPDIR to a place with more room.",
    ),
    Notice.FILE_SIZE_LIMIT: (
        "it has a limit on the size of files (RLIMIT_FSIZE)",
        "Raise that limit, as with `ulimit -f`.",
    ),
    Notice.SIZE_CAP: (
        "its hidden files reached their cap",
        "Start it anew. `truestack run --max-size` sets the cap of files on a disk.",
    ),
    Notice.NO_DESCRIPTOR: (
        "it had no file descriptor to spare (RLIMIT_NOFILE)",
        "Raise that limit, as with `ulimit -n`.",
    ),
    Notice.DESCRIPTOR_CLOSED: ("it closed the descriptor through which its code is described", ""),
    Notice.WRITE_FAILED: (
        "the file that describes its code could not be written, or mapped as executable",
        "Set TMPDIR to a place that allows both.",
    ),
    Notice.FORKED: ("it is a fork that went on compiling, without an exec", ""),
    Notice.V8_UNKNOWN_BUILD: ("this build of V8 cannot safely be made to log", ""),
    Notice.V8_FLAGS_ARE_FIXED: (
        "it may hold a snapshot or a code cache, which this V8 refuses under other flags",
        "",
    ),
    Notice.V8_PRINTS_ITS_LOG: (
        "its own --logfile would have mixed our lines into its output",
        "Give that flag a file's name.",
    ),
    Notice.V8_IS_SANDBOXED: ("it is a sandboxed child of Chromium or Electron", ""),
    Notice.PYTHON_UNKNOWN_VERSION: (
        "truestack has not been tested with this version or build of Python",
        "Add `-X perf`, with which Python names them itself.",
    ),
    Notice.PYTHON_IGNORES_SITE: (
        "-S keeps our start-up hook out",
        "Add `-X perf`, with which Python names them itself.",
    ),
    Notice.PYTHON_JIT_IS_ON: (
        "naming them would have turned off the JIT that PYTHON_JIT asks for",
        "To have names instead, leave that variable out.",
    ),
    Notice.PYTHON_SWITCHED_OFF: (
        "PYTHONPERFSUPPORT is set, which leaves naming to Python, and Python does none",
        "Leave that variable out.",
    ),
    Notice.PYTHON_NO_CODE_MEMORY: ("it may not create executable memory", ""),
    Notice.PYTHON_TOO_MANY_FUNCTIONS: ("the names of its functions reached the limit of 16 MB", ""),
    Notice.PYTHON_TOO_DEEP: (
        "its calls went so deep that naming them could have overflowed the C stack",
        "",
    ),
    Notice.JVM_UNKNOWN_VERSION: ("truestack has not been tested with this JVM", ""),
    Notice.JVM_WRITES_ARCHIVE: (
        "a JVM that writes an archive of classes refuses agents",
        "Profile a run that only uses the archive.",
    ),
    Notice.JVM_REFUSES_AGENTS: ("this JVM takes no agent, or none with these options", ""),
}
# After one of these, a process has written its last byte for us.
FILES_ENDED = frozenset(notice for notice in Notice if notice <= Notice.FORKED)


def cause(notice: Notice) -> str:
    return _WORDING[notice][0]


def explanation(notice: Notice) -> str:
    """The end of a sentence, and perhaps another."""
    return "because {}. {}".format(*_WORDING[notice]).rstrip()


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
            events.append(CodeOutdated(time, f"its name may be out of date, since {cause(notice)}"))
        return events

    def warn_that_names_ended(self, among: frozenset[Notice], consequence: str) -> None:
        if (notice := self.first(among)) is not None:
            self._host.reports.warn(
                f"{self._host.name} stopped describing its code, "
                f"{explanation(notice)} {consequence}"
            )
