"""A runtime in its three lifetimes: the support for it, one of its binaries, and one process."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from truestack.formats.elf import ElfFile
from truestack.model.code import BytecodePlace, Code, CodeAddress, CodeEvent, FoundCode, Step
from truestack.model.events import Mapped
from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.runtimes.code_source import CodeSource
from truestack.runtimes.heap_meter import HeapMeter
from truestack.runtimes.jit_code import DumpedCode, MappedCode
from truestack.runtimes.jitdump import Dumped
from truestack.runtimes.target import Host
from truestack.unwind import steps

# The group is the pid. Bun puts a thread's id before it, and may put six random letters after it.
JITDUMP_PATH = re.compile(r"[/:]jit-(?:\d+-)?(\d+)(?:-\w{6})?\.dump(?: \(deleted\))?$")


class Coverage(NamedTuple):
    """What a runtime needs to know of its process, to say what a window lacks."""

    ran_unknown_code: bool
    has_perf_map: bool
    # Not counting one that a runtime took for itself.
    has_jitdump: bool


class Runtime(CodeSource):
    """One runtime in one process, from the mapping that shows it to the process's end.

    It is the source of what that runtime tells in files of its own. It also makes sense of its
    entries in the jitdumps and the perf map, which all of a process's JITs share. This class
    itself stands for any JIT that we do not know, and is asked last in every process.
    """

    name = "runtime"
    keeps_frame_pointers: ClassVar[bool] = False
    # How long its code may run before it is in its jitdump. None if a buffer may hold it for ever.
    longest_dump_lag_ns: ClassVar[int | None] = None

    def __init__(self, host: Host) -> None:
        self.host = host
        self.heap_meter = HeapMeter()

    def sources(self) -> Sequence[CodeSource]:
        """Asked once. Earlier ones are read first."""
        return [self]

    def forked(self, child: Host) -> "Runtime":
        """The runtime of a child process, which has inherited the code but none of the files."""
        return type(self)(child)

    @property
    def supersedes_shared_files(self) -> bool:
        """Its own sources tell all that the perf map and the jitdumps would."""
        return False

    def function(self, name: str) -> Frame:
        """What a name in the jitdump or the perf map stands for."""
        return Frame(Function(name, Kind.JIT, Owner.OWN))

    def dumped_code(self, dumped: Dumped) -> Code | None:
        """For a load in a jitdump. None leaves it to the process's next runtime."""
        return DumpedCode(self.host, dumped, self.function, self.keeps_frame_pointers)

    def named_code(self, start: int, size: int, name: str) -> Code | None:
        """For a line of the perf map. None leaves it to the process's next runtime."""
        return MappedCode(self.host, self.function(name), start, size)

    def from_perf_map(self, event: CodeEvent) -> CodeEvent:
        """A perf map cannot say that a line is of bytecode, but its runtime may know."""
        return event

    def shown_by(self, binary: "RuntimeBinary") -> None:
        """Is given each file that shows a main runtime, before the sources see its mapping."""

    def code_at(self, address: CodeAddress) -> FoundCode | None:
        """For JIT code of which no source has told, or nothing that is up to date."""
        return None

    def step_without_code(self, address: int, interrupted: bool) -> Step:
        """For JIT code of which there are neither tables nor instructions."""
        return steps.by_frame_pointer(self.host.arch, promised=self.keeps_frame_pointers)

    def bytecode_at(
        self, pointer: int, offset: int, loaded: dict[int, Code]
    ) -> BytecodePlace | None:
        """An `InterpreterFrame`'s guess, if that is bytecode. `loaded` goes by start."""
        return None

    def look_at_shapes(self, access: Frame) -> None:
        """This place is slow in finding a property. What it has met goes to `reports.shapes`."""

    def report(self, coverage: Coverage) -> None:
        """A window ends, or the process does, and its samples so far have been named.

        Hands over the deopts and compilations that were held back, each once. Gives all advice
        that still holds, each time. It is not called for a process that was never sampled.
        """

    def explain_unknown_code(self, coverage: Coverage) -> bool:
        """As `report`, if code ran that nothing names. False leaves it to the next runtime."""
        return False


@dataclass(frozen=True)
class RuntimeBinary:
    """What a runtime has learned from one file, once, for all the processes that map it.

    `attach` holds that knowledge, such as a version or the layout of a heap, as its arguments.
    """

    attach: Callable[[Host], Runtime]
    # A library that other runtimes embed. A process has any number of these, and one other.
    is_guest: bool = False
    # For a runtime that is spread over several files: what `shown_by` needs of this one.
    contents: object = None


@dataclass(frozen=True)
class RuntimeSupport:
    """What is known of a runtime before any file is seen. It has no state."""

    # A native frame with its owner set, if by its name it is this runtime's.
    classify: Callable[[Frame], Frame | None]
    # Whether a mapped file shows that its process runs this runtime.
    inspect: Callable[[Mapped, ElfFile | None], RuntimeBinary | None] = lambda mapping, elf: None
    # Whether a name in a jitdump or a perf map shows that its process has this runtime as a guest.
    inspect_name: Callable[[str], RuntimeBinary | None] | None = None


def exports(elf: ElfFile | None, symbol: bytes) -> bool:
    """Whether a binary has this among its dynamic symbols, defined or needed."""
    if elf is None or (names := elf.section(".dynstr")) is None:
        return False
    table = elf.data[names.offset : names.offset + names.size]
    return re.search(re.escape(symbol) + b"\0", table) is not None
