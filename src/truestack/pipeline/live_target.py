"""The files of a process that is being recorded."""

import math
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar

from truestack.capture import procfs
from truestack.capture.process_files import ProcessFiles
from truestack.model.events import Mapped
from truestack.runtimes.target import Target

# A search of a server's descriptors is costly, so it is made this seldom after the first ones.
_SEARCH_INTERVAL_SECONDS = 1.0
_EAGER_SEARCHES = 10
# A recording that is left on looks for an older process's files this seldom, or yet more so if it
# has so many sockets that searches would take more than this share of a core.
_YOUNG_SECONDS, _THRIFTY_INTERVAL_SECONDS, _THRIFTY_SHARE = 10.0, 5.0, 1 / 4000
# File times come from a coarser clock.
_FILE_TIME_SLACK_SECONDS = 0.05

_T = TypeVar("_T")


class _Thrift:
    """When a kind of search is due."""

    def __init__(self, is_on: bool) -> None:
        self._from = time.monotonic() + _YOUNG_SECONDS if is_on else math.inf
        self._next = 0.0

    def search(self, find: Callable[[], _T]) -> _T | None:
        if (now := time.monotonic()) < self._from:
            return find()
        if now < self._next:
            return None
        began, found = time.thread_time(), find()
        cost = time.thread_time() - began
        self._next = now + max(cost / _THRIFTY_SHARE, _THRIFTY_INTERVAL_SECONDS)
        return found


class LiveTarget:
    def __init__(
        self,
        folder: Path | None,
        began: float | None,
        pid: int,
        origin: Target | None,
        *,
        may_outlast: bool = False,
        is_thrifty: bool = False,
    ) -> None:
        """`folder` is the recording's own, and `began` its start; both are None when attached.
        A passive recording has no folder, and its processes count as attached to.

        A process that `may_outlast` the recording keeps its files whole, for whoever attaches next.
        """
        self.pid, self.live = pid, True
        self.files: ProcessFiles = ProcessFiles(
            pid, origin.files if isinstance(origin, LiveTarget) else None
        )
        self.was_launched = folder is not None
        # A process that has ended is taken to have shared its parent's clock.
        inherited = origin.clock_offset if isinstance(origin, LiveTarget) else 0
        theirs, ours = procfs.monotonic_offset(pid), procfs.monotonic_offset("self")
        self.clock_offset: int = inherited if theirs is None else (ours or 0) - theirs
        self._private, self._began, self._may_outlast = folder, began, may_outlast
        self._side_files: set[str] = set()
        self._seen: set[tuple[int, int]] = set()
        self._searches = 0
        self._next_search = self._next_map_search = 0.0
        self._for_map, self._for_files = _Thrift(is_thrifty), _Thrift(is_thrifty)

    @property
    def root(self) -> str:
        return self.files.root

    @property
    def environment(self) -> dict[str, str]:
        return self.files.environ

    def open(self, path: str) -> BinaryIO | None:
        """A file in memory has only a descriptor, where `open_trusted` also looks."""
        in_memory = path.startswith("/memfd:")
        return self.files.open_trusted(path) if in_memory else self.files.open(path)

    def open_mapped(self, mapping: Mapped) -> BinaryIO | None:
        if Path(mapping.path).parent == self._private:
            self._side_files.add(mapping.path)
        return self.files.open_mapped(mapping)

    def is_disposable(self, path: str) -> bool:
        return not self._may_outlast and self._private in Path(path).parents

    def open_perf_map(self) -> BinaryIO | None:
        return self._for_map.search(self._find_perf_map)

    def _find_perf_map(self) -> BinaryIO | None:
        # Without a folder, batches are too short to search the descriptors in each.
        searches = self._private is not None or time.monotonic() >= self._next_map_search
        if searches:
            self._next_map_search = time.monotonic() + _SEARCH_INTERVAL_SECONDS
        path = f"/tmp/perf-{self.files.inner_pid}.map"
        file = self.files.open_trusted(path, deleted_too=searches)
        if file is None or self._began is None:
            return file
        # An earlier process may have had this pid.
        if os.fstat(file.fileno()).st_mtime < self._began - _FILE_TIME_SLACK_SECONDS:
            file.close()
            return None
        return file

    def new_files(
        self, head: bytes, folder: str | None, wanted: Callable[[str, BinaryIO], bool]
    ) -> list[BinaryIO]:
        """Looks among the files that the process has open, and else among those in `folder`."""
        found: list[BinaryIO] = []
        if self._may_search():
            found = self._for_files.search(partial(self._new_starting_with, head)) or []
        if folder is not None and not found:
            found = list(self._left_in(folder, head, wanted))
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

    def mapped_ranges(self) -> list[tuple[int, int]]:
        return self.files.mapped_ranges()

    def close(self) -> None:
        """Frees the disk early, since a build may start thousands of processes."""
        for path in () if self.files.is_alive else self._side_files:
            with suppress(OSError):
                os.unlink(path)
        self.files.close()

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

    def _left_in(
        self, folder: str, head: bytes, wanted: Callable[[str, BinaryIO], bool]
    ) -> Iterator[BinaryIO]:
        """Only files with its pid in their names are opened."""
        for name in self.files.names_in(folder):
            if f"-{self.files.inner_pid}-" not in name:
                continue
            if file := self.files.open_trusted(f"{folder}/{name}", deleted_too=False):
                is_new = _identity(os.fstat(file.fileno())) not in self._seen
                if is_new and os.pread(file.fileno(), len(head), 0) == head and wanted(name, file):
                    yield file
                else:
                    file.close()

    def _new_starting_with(self, head: bytes) -> list[BinaryIO]:
        found: list[BinaryIO] = []
        for path in filter(self._is_new, self.files.descriptors().values()):
            with suppress(OSError), ExitStack() as unless_wanted:
                file = unless_wanted.enter_context(open(path, "rb"))
                if os.pread(file.fileno(), len(head), 0) == head:
                    found.append(file)
                    unless_wanted.pop_all()
        return found


def _identity(file: os.stat_result) -> tuple[int, int]:
    return file.st_dev, file.st_ino
