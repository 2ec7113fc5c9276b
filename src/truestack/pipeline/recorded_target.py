"""The files of a process in an imported recording: those given with it, or found near it."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from truestack.model.events import Mapped
from truestack.pipeline.importing.file_pool import FilePool
from truestack.pipeline.importing.given_files import GivenFiles
from truestack.runtimes.runtime import JITDUMP_PATH
from truestack.runtimes.target import Target


class SideFiles:
    """`given` are the files that came with the recording, and `folder` holds it."""

    def __init__(self, given: GivenFiles | Sequence[Path], folder: Path) -> None:
        self.given = given if isinstance(given, GivenFiles) else GivenFiles(given)
        self.folder = folder
        self.pool = FilePool()
        self.used: set[Path] = set()
        # Files that were there, and could not be opened, with the cause.
        self.unreadable: dict[Path, str] = {}
        self._logs: dict[tuple[bytes, str | None], list[tuple[str, Path]]] = {}

    def target(self, pid: int, origin: Target | None) -> "RecordedTarget":
        return RecordedTarget(self, pid)

    def open_first(self, candidates: Sequence[Path]) -> BinaryIO | None:
        for path in candidates:
            if os.path.isfile(path):
                try:
                    path.open("rb").close()
                except OSError as error:
                    self.unreadable[path] = error.strerror or str(error)
                else:
                    self.used.add(path.resolve())
                    return self.pool.open(path)
        return None

    def named(self, name: str) -> list[Path]:
        """Where a file of that name may be, the likeliest place first."""
        return [*self.given.named(name, self.folder), self.folder / name]

    def logs(self, head: bytes, folder: str | None) -> list[tuple[str, Path]]:
        """Names and real paths of those that start so: given, beside it, or in `folder`."""
        if (key := (head, folder)) not in self._logs:
            self._logs[key] = [
                (each.name, each.resolve()) for each in self._starting_with(head, folder)
            ]
        return self._logs[key]

    def _starting_with(self, head: bytes, folder: str | None) -> Iterator[Path]:
        given = self.given.logs(self.folder)
        folders = [self.folder, *([Path(folder)] if folder else [])]
        by_name: dict[str, Path] = {}
        for path in (*given, *(log for each in folders for log in sorted(each.glob("*.log")))):
            by_name.setdefault(path.name, path)
        for path in by_name.values():
            with suppress(OSError):
                if path.is_file() and _head(path, len(head)) == head:
                    yield path


class RecordedTarget:
    live = False
    root = "/"

    def __init__(self, files: SideFiles, pid: int) -> None:
        self.pid = pid
        self._files = files

    def open(self, path: str) -> BinaryIO | None:
        is_side_file = re.fullmatch(r"jit-\d[-\w]*\.\w+", name := os.path.basename(path))
        return self._files.open_first(
            [*(self._files.named(name) if is_side_file else ()), Path(path)]
        )

    def open_mapped(self, mapping: Mapped) -> BinaryIO | None:
        path = mapping.original_path
        if named := JITDUMP_PATH.search(path):
            renamed = self._files.given.dumps(int(named[1]), self._files.folder)
            return self._files.open_first(renamed) or self.open(path)
        return self._files.open_first([*_in_perf_cache(mapping.build_id), Path(path)])

    def is_disposable(self, path: str) -> bool:
        return False

    def open_perf_map(self) -> BinaryIO | None:
        name = f"perf-{self.pid}.map"
        renamed = self._files.given.renamed_maps(self._files.folder)
        shared = Path("/tmp", name)
        with suppress(OSError):
            # Anyone can write to /tmp, so perf too trusts only these two owners.
            if shared.lstat().st_uid in (0, os.geteuid()):
                return self._files.open_first([*self._files.named(name), *renamed, shared])
        return self._files.open_first([*self._files.named(name), *renamed])

    def new_files(
        self, head: bytes, folder: str | None, wanted: Callable[[str, BinaryIO], bool]
    ) -> list[BinaryIO]:
        found = []
        for name, path in self._files.logs(head, folder):
            if path not in self._files.used:
                with self._files.pool.open(path) as file:
                    is_wanted = wanted(name, file)
                if is_wanted and (opened := self._files.open_first([path])):
                    found.append(opened)
        return found

    def held_open(self, files: list[BinaryIO]) -> list[BinaryIO]:
        return files

    def read_memory(self, address: int, size: int) -> bytes | None:
        return None

    def mapped_ranges(self) -> list[tuple[int, int]]:
        return []

    def close(self) -> None:
        pass


def _head(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _in_perf_cache(build_id: bytes | None) -> list[Path]:
    """perf record keeps a copy of each binary that it hit, and `perf archive` carries these."""
    if not build_id:
        return []
    entry = Path(os.path.expanduser("~/.debug/.build-id"), build_id.hex()[:2], build_id.hex()[2:])
    return [entry / "elf", entry]
