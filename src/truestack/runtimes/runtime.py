"""The runtime of any process: whatever a jitdump or a perf map says. Known runtimes refine it."""

import re
from collections.abc import Sequence
from typing import ClassVar

from truestack.formats.elf import ElfFile
from truestack.model.code import Code, CodeEvent, CodeLoaded, CodeOutdated, SecondOpinion, Step
from truestack.model.events import END_OF_TIME, Mapped
from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.runtimes.jit_code import DumpedCode, MappedCode
from truestack.runtimes.jitdump import Dumped, JitdumpFollower
from truestack.runtimes.perf_map import PerfMapFollower
from truestack.runtimes.target import Host
from truestack.unwind import steps

_MOST_READ_EARLY = 16 << 20
JITDUMP_PATH = re.compile(r"[/:]jit-(\d+)\.dump(?: \(deleted\))?$")


def exports(elf: ElfFile | None, symbol: bytes) -> bool:
    """Whether a binary has this among its dynamic symbols, defined or needed."""
    if elf is None or (names := elf.section(".dynstr")) is None:
        return False
    table = elf.data[names.offset : names.offset + names.size]
    return re.search(re.escape(symbol) + b"\0", table) is not None


def _identity(marker: Mapped) -> tuple[str, int | None]:
    """A file in memory may have a successor of the same name."""
    return marker.original_path, marker.inode if marker.path.startswith("/memfd:") else None


class Runtime:
    """One instance follows one process, from the mapping that it `recognises` to its end."""

    keeps_frame_pointers: ClassVar[bool] = False

    def __init__(self, host: Host) -> None:
        self.host = host
        self.jitdumps: dict[tuple[str, int | None], JitdumpFollower] = {}
        self.perf_map = PerfMapFollower(host, self.named_code)
        self._runs_jit_code = False
        self._early_reading_budget = _MOST_READ_EARLY

    @staticmethod
    def recognises(mapping: Mapped, elf: ElfFile | None) -> bool:
        """Whether a mapped file shows that the process runs this runtime."""
        return False

    @staticmethod
    def classify(frame: Frame) -> Frame | None:
        """A native frame with its owner set, if by its name it is this runtime's."""
        return None

    def hosts(self, other: "type[Runtime]") -> bool:
        """Whether it follows that runtime too, where a process has both."""
        return False

    def forked(self, child: Host) -> "Runtime":
        """The runtime of a child process, which has inherited the code but none of the files."""
        return type(self)(child)

    def mapped(self, mapping: Mapped, is_binary: bool) -> None:
        if JITDUMP_PATH.search(mapping.path):
            if _identity(mapping) not in self.jitdumps:
                self.open_jitdump(mapping)
        elif not is_binary:
            self._runs_jit_code = True

    def thread_named(self, name: str, time: int) -> None:
        """A thread's name may show that the runtime has begun something that we must know of."""

    def open_jitdump(self, marker: Mapped) -> None:
        if follower := JitdumpFollower.open(self.host, marker, self.dumped_code):
            self.jitdumps[_identity(marker)] = follower
            self.perf_map.look_elsewhere = follower.open_perf_map_beside

    def read(self, final: bool) -> list[CodeEvent]:
        """The news in the process's files. After a `final` read there is no other."""
        listed = self.perf_map.read(final) if self._runs_jit_code else []
        if not self.jitdumps:
            return listed
        # The dump has times and instructions, but the map may have code that it lacks.
        opinions: list[CodeEvent] = [
            SecondOpinion(event.time, event)
            for event in listed
            if isinstance(event, (CodeLoaded, CodeOutdated))
        ]
        return opinions + self.read_jitdumps(final)

    def read_jitdumps(self, final: bool) -> list[CodeEvent]:
        return [event for dump in self.jitdumps.values() for event in dump.read(final)]

    @property
    def known_until(self) -> int:
        """All code that was loaded before this time has been read."""
        return min((dump.known_until for dump in self.jitdumps.values()), default=END_OF_TIME)

    def finish(self, ran_unknown_code: bool) -> None:
        """Called when every sample of the process has been unwound."""
        if ran_unknown_code and not self.perf_map.found:
            if not self.jitdumps:
                self.host.builder.warn(self.advice_without_files())
            elif all(dump.is_empty for dump in self.jitdumps.values()):
                self.host.builder.warn(
                    "Some JIT code has no names, because its jitdump holds no whole record. A JIT "
                    "that buffers its records writes the last of them only when it exits normally."
                )
        self.close()

    def close(self) -> None:
        self.perf_map.close()
        for dump in self.jitdumps.values():
            dump.close()

    def advice_without_files(self) -> str:
        return (
            "Some JIT code has no names, because no jitdump or perf map describes it: "
            "switch on its runtime's support for perf."
        )

    def function(self, name: str) -> Frame:
        """What a name in the jitdump or the perf map stands for."""
        return Frame(Function(name, Kind.JIT, Owner.OWN))

    def dumped_code(self, dumped: Dumped) -> Code:
        return DumpedCode(self.host, dumped, self.function, self.keeps_frame_pointers)

    def named_code(self, start: int, size: int, name: str) -> Code:
        code = MappedCode(self.host, self.function(name), start, size)
        # Samples wait for the dump, and the process may be gone when they are walked.
        if self.jitdumps and size <= self._early_reading_budget:
            self._early_reading_budget -= code.read_now()
        return code

    def step_without_code(self, address: int, interrupted: bool) -> Step:
        """For JIT code of which there are neither tables nor instructions."""
        return steps.by_frame_pointer(self.host.arch, promised=self.keeps_frame_pointers)

    def bytecode_at(self, pointer: int, offset: int, loaded: dict[int, Code]) -> Sequence[Frame]:
        """The frames for what an interpreter's frame holds; none if that is not bytecode."""
        return ()
