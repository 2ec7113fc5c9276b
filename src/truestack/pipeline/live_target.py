"""The files of a process that is being recorded."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from truestack.capture.process_files import ProcessFiles
from truestack.model.events import Mapped
from truestack.runtimes.target import Target

# A search of a server's descriptors is costly, so it is made this seldom after the first ones.
_SEARCH_INTERVAL_SECONDS = 1.0
_EAGER_SEARCHES = 10
# File times come from a coarser clock.
_FILE_TIME_SLACK_SECONDS = 0.05


class LiveTarget:
    def __init__(
        self, folder: Path | None, began: float | None, pid: int, origin: Target | None
    ) -> None:
        """`folder` is the recording's own, and `began` its start; both are None when attached."""
        self.pid, self.live = pid, True
        self.files: ProcessFiles = ProcessFiles(
            pid, origin.files if isinstance(origin, LiveTarget) else None
        )
        self._seen_alive = self.files.is_alive
        self._private, self._began = folder, began
        self._own_folder: Path | None = None
        self._uses_own_folder = False
        self._seen: set[tuple[int, int]] = set()
        self._searches = 0
        self._next_search = 0.0

    @property
    def root(self) -> str:
        return self.files.root

    def open(self, path: str) -> BinaryIO | None:
        """A file in memory has only a descriptor, where `open_trusted` also looks."""
        in_memory = path.startswith("/memfd:")
        return self.files.open_trusted(path) if in_memory else self.files.open(path)

    def open_mapped(self, mapping: Mapped) -> BinaryIO | None:
        return self.files.open_mapped(mapping)

    def open_perf_map(self) -> BinaryIO | None:
        file = self.files.open_trusted(f"/tmp/perf-{self.files.inner_pid}.map")
        if file is None or self._began is None:
            return file
        # An earlier process may have had this pid.
        if os.fstat(file.fileno()).st_mtime < self._began - _FILE_TIME_SLACK_SECONDS:
            file.close()
            return None
        return file

    def started_with(self) -> tuple[list[str], dict[str, str]] | None:
        is_known = self._seen_alive and self._began is not None
        return (self.files.cmdline, self.files.environ) if is_known else None

    def remove_perf_map(self) -> None:
        if file := self.open_perf_map():
            with file, suppress(OSError):
                os.unlink(os.path.join(self.root, f"tmp/perf-{self.files.inner_pid}.map"))

    def new_files(
        self, head: bytes, folder: str | None, wanted: Callable[[str, BinaryIO], bool]
    ) -> list[BinaryIO]:
        """Looks in the process's own folder, or failing that among the files that it has open."""
        found = []
        if folder and Path(folder).parent == self._private:
            self._own_folder = Path(folder)
            with suppress(OSError):
                paths = (each.path for each in os.scandir(folder) if each.name.endswith(".log"))
                found = self._starting_with(head, filter(self._is_new, paths))
                self._uses_own_folder |= bool(found)
                for file in found:
                    os.unlink(file.name)
        if not self._uses_own_folder and self._may_search():
            new = filter(self._is_new, self.files.descriptors().values())
            found = self._starting_with(head, new)
            self._seen.update(_identity(os.fstat(file.fileno())) for file in found)
        return found

    def held_open(self, files: list[BinaryIO]) -> list[BinaryIO]:
        if not (descriptors := self.files.descriptors()):
            return files
        held = set()
        for path in descriptors.values():
            with suppress(OSError):
                held.add(_identity(os.stat(path)))
        return [file for file in files if _identity(os.fstat(file.fileno())) in held]

    def read_memory(self, address: int, size: int) -> bytes | None:
        data = self.files.read_memory(address, size)
        return data if len(data) == size else None

    def close(self) -> None:
        """Frees the disk early, since a build may start thousands of processes."""
        if self._own_folder is not None and not self.files.is_alive:
            shutil.rmtree(self._own_folder, ignore_errors=True)

    def _may_search(self) -> bool:
        self._searches += 1
        if self._searches > _EAGER_SEARCHES and time.monotonic() < self._next_search:
            return False
        self._next_search = time.monotonic() + _SEARCH_INTERVAL_SECONDS
        return True

    def _is_new(self, path: str) -> bool:
        try:
            found = os.stat(path)
        except OSError:
            return False
        # Files of /proc and /sys, where a read may block or have effects, take no blocks.
        has_data = stat.S_ISREG(found.st_mode) and found.st_blocks and found.st_size
        return bool(has_data) and _identity(found) not in self._seen

    def _starting_with(self, head: bytes, paths: Iterable[str]) -> list[BinaryIO]:
        found: list[BinaryIO] = []
        for path in paths:
            with suppress(OSError), ExitStack() as unless_wanted:
                file = unless_wanted.enter_context(open(path, "rb"))
                if os.pread(file.fileno(), len(head), 0) == head:
                    found.append(file)
                    unless_wanted.pop_all()
        return found


def _identity(file: os.stat_result) -> tuple[int, int]:
    return file.st_dev, file.st_ino
