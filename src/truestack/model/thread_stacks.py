"""Every thread's stack at one moment."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from truestack.model.frames import Frame
from truestack.model.profile import End
from truestack.model.reasons import Reason


class State(StrEnum):
    # Or ready to, and waiting for a CPU.
    RUNNING = "running"
    # In its event loop's poll.
    IDLE = "idle"
    BLOCKED = "blocked"


class Hold(StrEnum):
    """What keeps a blocked thread from running, where that is more than a wait of its own."""

    STOPPED = "stopped"
    TRACED = "traced"
    UNINTERRUPTIBLE = "uninterruptible"


class ThreadStack(NamedTuple):
    pid: int
    tid: int
    name: str
    state: State
    hold: Hold | None
    end: End = End.NO_STACK
    # Root first.
    frames: Sequence[Frame] = ()
    # Of a worker: its script.
    title: str | None = None


class Stacks(NamedTuple):
    # By process, parents first.
    threads: list[ThreadStack]
    commands: Mapping[int, Sequence[str]]
    # Source text by `Function.file`.
    sources: Mapping[str, str]
    warnings: list[Reason]
    notes: Sequence[Reason] = ()
