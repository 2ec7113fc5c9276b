"""What a runtime is given: a command to prepare, and then each process that runs it."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO, Protocol, runtime_checkable

from truestack.arch import Architecture
from truestack.model.builder import ProfileBuilder
from truestack.model.events import Mapped

# Small enough to stay in the processor's cache, and for malloc to reuse its memory.
_CHUNK_BYTES = 1 << 20
# AddressSanitizer otherwise refuses to start behind any preloaded library.
_ALLOW_PRELOADS = "verify_asan_link_order=0"
_SEPARATOR = re.compile(r"[\s:=]")


@dataclass
class Launch:
    """How a command will start. Runtimes add to `env`, which reaches every descendant."""

    env: dict[str, str]
    # Private, and removed after the recording. It does not exist under `truestack run`.
    folder: Path
    precise: bool = False

    def __post_init__(self) -> None:
        self.env["TRUESTACK_FOLDER"] = str(self.folder)

    def add(self, variable: str, value: str, separator: str) -> None:
        """Puts our value first, so that the user's own has the last word."""
        self.env[variable] = separator.join(filter(None, [value, self.env.get(variable)]))

    def agent(self, name: str) -> str | None:
        """The path of one of our compiled agents, free of what LD_PRELOAD takes for separators."""
        spec = find_spec(f"truestack.agents.{name}")
        if spec is None or spec.origin is None:
            return None
        library = Path(spec.origin)
        if _SEPARATOR.search(spec.origin) and self.folder.is_dir():
            library = self.folder / library.name
            if not library.is_symlink():
                library.symlink_to(spec.origin)
        return None if _SEPARATOR.search(str(library)) else str(library)

    def preload(self, name: str) -> None:
        library = self.agent(name)
        if library and library not in self.env.get("LD_PRELOAD", ""):
            self.add("LD_PRELOAD", library, ":")
        if library and _ALLOW_PRELOADS not in self.env.get("ASAN_OPTIONS", ""):
            self.add("ASAN_OPTIONS", _ALLOW_PRELOADS, ":")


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

    def close(self) -> None: ...


@runtime_checkable
class StartedTarget(Protocol):
    """What a live target offers beyond that."""

    def started_with(self) -> tuple[list[str], dict[str, str]] | None:
        """Its arguments and environment, if this recording started it and saw it alive."""

    def remove_perf_map(self) -> None: ...


@dataclass
class Host:
    """A process in which a runtime runs, and the profile that it goes into."""

    target: Target
    arch: Architecture
    builder: ProfileBuilder
    # The process's index in the profile.
    process: int
    # When it started, or was first seen.
    started: int
    # Whether samples are timed by CLOCK_MONOTONIC, as jitdumps are.
    monotonic: bool
    # The bytes of a binary, by their address in the process.
    read_mapped: Callable[[int, int], bytes | None]
    # Of all executable memory so far.
    mappings: list[Mapped] = field(default_factory=list)


def new_chunks(file: BinaryIO) -> Iterator[bytes]:
    """What has been added to a file since it was last read."""
    while chunk := file.read(_CHUNK_BYTES):
        yield chunk


def allows_execution(folder: Path) -> bool:
    """A jitdump announces itself by an executable mapping, which a noexec mount refuses."""
    return not os.statvfs(folder).f_flag & os.ST_NOEXEC
