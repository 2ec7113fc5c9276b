"""What is common to the runtimes that tell of their code only in a jitdump or a perf map."""

import re
from collections.abc import Callable
from typing import ClassVar

from truestack.formats.elf import ElfFile
from truestack.model.code import Code, CodeEvent, CodeOutdated
from truestack.model.events import Mapped
from truestack.model.frames import Frame
from truestack.model.reasons import Reason
from truestack.runtimes import guest_reasons
from truestack.runtimes.jitdump import JITDUMP, Dumped
from truestack.runtimes.notices import FILES_ENDED, Notices
from truestack.runtimes.runtime import Coverage, Runtime, RuntimeBinary, RuntimeSupport
from truestack.runtimes.target import Host


class Guest(Runtime):
    """Any of them can be embedded in another runtime, so each takes only names of its own form."""

    # The warning for code that has no names, with the switch that would bring them.
    why_nameless: ClassVar[Reason]
    # Matches the whole of each name that it gives to code.
    own_names: ClassVar[re.Pattern[str]] = re.compile("(?!)")

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._notices = Notices(host)

    @classmethod
    def support(
        cls, path: str, classify: Callable[[Frame], Frame | None] = lambda frame: None
    ) -> RuntimeSupport:
        """For a runtime that is known by the end of a mapped file's path, a pattern."""
        pattern = re.compile(f"/(?:{path})$")

        def inspect(mapping: Mapped, elf: ElfFile | None) -> RuntimeBinary | None:
            is_named_so = pattern.search(mapping.original_path)
            return RuntimeBinary(cls, is_guest=True) if is_named_so else None

        return RuntimeSupport(classify, inspect)

    def frame(self, found: re.Match[str]) -> Frame:
        """What one of its `own_names` stands for."""
        return super().function(found[0])

    def function(self, name: str) -> Frame:
        found = self.own_names.fullmatch(name)
        return self.frame(found) if found else super().function(name)

    def dumped_code(self, dumped: Dumped) -> Code | None:
        return super().dumped_code(dumped) if self.own_names.fullmatch(dumped.load.name) else None

    def named_code(self, start: int, size: int, name: str) -> Code | None:
        return super().named_code(start, size, name) if self.own_names.fullmatch(name) else None

    def mapped(self, mapping: Mapped, is_binary: bool) -> bool:
        self._notices.take(mapping)
        return False

    def read(self, final: bool) -> list[CodeEvent]:
        """Where our agent stands between the runtime and its jitdump, it says when that ends."""
        return [
            event._replace(source=JITDUMP)
            for event in self._notices.outdate([], FILES_ENDED)
            if isinstance(event, CodeOutdated)
        ]

    def explain_unknown_code(self, coverage: Coverage) -> bool:
        if coverage.has_jitdump or coverage.has_perf_map:
            return coverage.has_perf_map
        self.host.reports.warn(self.why_nameless)
        return True


class SwitchedGuest(Guest):
    """One that our agent switches on, in agents/native/diverted_dump.c."""

    def report(self, coverage: Coverage) -> None:
        self._notices.warn_that_names_ended(FILES_ENDED, guest_reasons.MARKED_SINCE)

    def explain_unknown_code(self, coverage: Coverage) -> bool:
        has_ended = self._notices.first(FILES_ENDED) is not None
        return has_ended or super().explain_unknown_code(coverage)
