"""The files of a process in an imported recording: those given with it, or found near it."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from truestack.formats import jitdump
from truestack.model.events import Mapped
from truestack.runtimes.runtime import JITDUMP_PATH
from truestack.runtimes.target import Target


class SideFiles:
    """`given` are plain files that the user named; `folder` holds the recording."""

    def __init__(self, given: Sequence[Path], folder: Path) -> None:
        self.given, self.folder = given, folder
        self.used: set[Path] = set()

    def target(self, pid: int, origin: Target | None) -> "RecordedTarget":
        return RecordedTarget(self, pid)

    def open_first(self, candidates: Sequence[Path]) -> BinaryIO | None:
        for path in candidates:
            with suppress(OSError, ValueError):
                if path.is_file():
                    file = path.open("rb")
                    self.used.add(path.resolve())
                    return file
        return None

    def named(self, name: str) -> list[Path]:
        """Where a file of that name may be, the likeliest place first."""
        return [*(path for path in self.given if path.name == name), self.folder / name]


class RecordedTarget:
    live = False
    root = "/"

    def __init__(self, files: SideFiles, pid: int) -> None:
        self.pid = pid
        self._files = files
        self._candidates: dict[str | None, list[Path]] = {}

    def open(self, path: str) -> BinaryIO | None:
        is_side_file = re.fullmatch(r"jit-\d+\.\w+", name := os.path.basename(path))
        return self._files.open_first(
            [*(self._files.named(name) if is_side_file else ()), Path(path)]
        )

    def open_mapped(self, mapping: Mapped) -> BinaryIO | None:
        path = mapping.original_path
        if named := JITDUMP_PATH.search(path):
            renamed = [each for each in self._files.given if _dump_pid(each) == int(named[1])]
            return self._files.open_first(renamed) or self.open(path)
        return self._files.open_first([*_in_perf_cache(mapping.build_id), Path(path)])

    def open_perf_map(self) -> BinaryIO | None:
        name = f"perf-{self.pid}.map"
        renamed = [
            path
            for path in self._files.given
            if path.suffix == ".map" and not re.fullmatch(r"perf-\d+", path.stem)
        ]
        shared = Path("/tmp", name)
        with suppress(OSError):
            # Anyone can write to /tmp, so perf too trusts only these two owners.
            if shared.lstat().st_uid in (0, os.geteuid()):
                return self._files.open_first([*self._files.named(name), *renamed, shared])
        return self._files.open_first([*self._files.named(name), *renamed])

    def new_files(
        self, head: bytes, folder: str | None, wanted: Callable[[str, BinaryIO], bool]
    ) -> list[BinaryIO]:
        if folder not in self._candidates:
            self._candidates[folder] = list(self._starting_with(head, folder))
        found = []
        for path in self._candidates[folder]:
            if path.resolve() not in self._files.used:
                with path.open("rb") as file:
                    is_wanted = wanted(path.name, file)
                if is_wanted and (opened := self._files.open_first([path])):
                    found.append(opened)
        return found

    def held_open(self, files: list[BinaryIO]) -> list[BinaryIO]:
        return files

    def read_memory(self, address: int, size: int) -> bytes | None:
        return None

    def close(self) -> None:
        pass

    def _starting_with(self, head: bytes, folder: str | None) -> Iterator[Path]:
        folders = [self._files.folder, *([Path(folder)] if folder else [])]
        names = {path.name for path in self._files.given}
        near = [path for each in folders for path in sorted(each.glob("*.log"))]
        for path in (*self._files.given, *near):
            if path in self._files.given or path.name not in names:
                names.add(path.name)
                with suppress(OSError):
                    if path.is_file() and _head(path, len(head)) == head:
                        yield path


def _head(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _dump_pid(path: Path) -> int | None:
    head = _head(path, 24)
    return int.from_bytes(head[20:], "little") if head.startswith(jitdump.MAGIC) else None


def _in_perf_cache(build_id: bytes | None) -> list[Path]:
    """perf record keeps a copy of each binary that it hit, and `perf archive` carries these."""
    if not build_id:
        return []
    entry = Path(os.path.expanduser("~/.debug/.build-id"), build_id.hex()[:2], build_id.hex()[2:])
    return [entry / "elf", entry]
