"""The interface between the pipeline and whatever tells of a process's code."""

from typing import ClassVar

from truestack.model.code import CodeEvent
from truestack.model.events import END_OF_TIME, Mapped


class CodeSource:
    """One account of one process's code: its jitdumps, its perf map, a log, an agent's file.

    A source returns code events from `read`, and puts all else in its host's `reports`. It
    never sees a profile. It is read after the samples were taken, and so runs ahead of them.
    Doubt is the source's own: a `CodeOutdated` concerns only the code of sources with its `name`.
    """

    # The same in a fork, which inherits the code.
    name: ClassVar[str]

    @property
    def is_fallback(self) -> bool:
        """Its code counts only where the other sources have none, or none that is up to date."""
        return False

    @property
    def known_until(self) -> int:
        """All code that was loaded before this time has been read. Later samples wait."""
        return END_OF_TIME

    def take_discoveries(self) -> int:
        """How much code it has found since the last call that a later look might have missed."""
        return 0

    def mapped(self, mapping: Mapped, is_binary: bool) -> bool:
        """Is shown all executable memory. True keeps a mapping from the sources after this one."""
        return False

    def thread_named(self, name: str, time: int) -> None:
        """A thread's name may show that the runtime has begun something that we must know of."""

    def read(self, final: bool) -> list[CodeEvent]:
        """The news, in any order of time. After a `final` read there is no other."""
        return []

    def close(self) -> None:
        """Every sample of the process has been walked and named."""
