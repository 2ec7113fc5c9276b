"""What a runtime is given of each process that runs it: its files, and a place for its reports."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, Protocol

from truestack.arch import Architecture
from truestack.model.events import Mapped
from truestack.model.reports import Reports

# Small enough to stay in the processor's cache, and for malloc to reuse its memory.
_CHUNK_BYTES = 1 << 20


class Target(Protocol):
    """The files of one process, which may be running, gone, or from another machine."""

    pid: int
    # The recording is being made now, rather than imported.
    live: bool

    @property
    def root(self) -> str:
        """Where we see the process's root folder."""

    def open(self, path: str) -> BinaryIO | None:
        """A regular file, by the name that the process knows it under."""

    def open_mapped(self, mapping: Mapped) -> BinaryIO | None:
        """The file behind a mapping, even if it has been deleted or moved."""

    def is_disposable(self, path: str) -> bool:
        """Whether a file is in this recording's own folder, and so may be changed once read.

        Any other is the user's, or is kept for whoever attaches later.
        """

    def open_perf_map(self) -> BinaryIO | None: ...

    def new_files(
        self, head: bytes, folder: str | None, wanted: Callable[[str, BinaryIO], bool]
    ) -> list[BinaryIO]:
        """The process's files that start with `head`, each given once.

        `folder` is one that it is known to write to. Where only a file's name and contents can tell
        whose it is, `wanted` is asked.
        """

    def held_open(self, files: list[BinaryIO]) -> list[BinaryIO]:
        """Those that the process may still write to."""

    def read_memory(self, address: int, size: int) -> bytes | None: ...

    def mapped_ranges(self) -> list[tuple[int, int]]:
        """The starts and ends of all its memory now, in order; none if that cannot be known."""

    def close(self) -> None: ...


@dataclass
class Host:
    """A process, as its code sources see it."""

    target: Target
    arch: Architecture
    reports: Reports
    # When it started, or was first seen.
    started: int
    # Whether samples are timed by CLOCK_MONOTONIC, as jitdumps are.
    monotonic: bool
    # The bytes of a binary, by their address in the process.
    read_mapped: Callable[[int, int], bytes | None]
    # Of its executable memory so far, oldest first. Some that is long gone is left out.
    mappings: list[Mapped] = field(default_factory=list)
    # Added to the process's own readings of CLOCK_MONOTONIC, which a time namespace shifts, it
    # gives the samples' clock.
    clock_offset: int = 0
    # Of its program.
    name: str | None = None


def new_chunks(file: BinaryIO) -> Iterator[bytes]:
    """What has been added to a file since it was last read."""
    while chunk := file.read(_CHUNK_BYTES):
        yield chunk
