"""The two files that a process keeps in a folder: its jitdump and the positions file beside it."""

import errno
import itertools
import mmap
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress

from truestack.arch import Architecture
from truestack.emit import positions_encoder
from truestack.emit.guarded_file import GuardedFile
from truestack.errors import FormatError, OutputError
from truestack.formats import jitdump, positions_file
from truestack.formats.jitdump_reader import JitdumpReader

# In place of a folder: the files are anonymous memory, and vanish with the process.
IN_MEMORY = ""

# Perf stops reading at a record without a payload, and the dump may be opened again.
_CLOSE_PAYLOAD = bytes(8)
# Field 22 of do_task_stat in Linux's fs/proc/array.c, counted from the first after the name.
_START_TIME_FIELD = 19
_CHUNK_BYTES = 1 << 20
_ONLY_IN_MEMORY = "code from here on is described in memory, for `truestack record` but not perf"

_open: dict[str, "DumpFiles"] = {}


class DumpFiles:
    """Shared by every writer of this process that names the folder. Callers hold the lock.

    Nothing is buffered, so a kill loses no finished record and a fork repeats none.
    """

    def __init__(self, folder: str, architecture: Architecture, quiet: bool) -> None:
        self.folder = folder
        self.architecture = architecture
        self.indexes: Iterator[int] = itertools.count(1)
        self.encoder = positions_encoder.PositionsEncoder()
        # The process that has the files open. A forked child opens its own when it first writes,
        # because one that wrote nothing should leave nothing.
        self.pid: int | None = None
        self._users = 0
        self._failed = False
        # No writer wants to hear of failures.
        self.is_quiet = quiet
        self._outcomes: set[str] = set()
        # The positions file and the dump, or neither.
        self._files: list[GuardedFile] = []

    @classmethod
    def acquire(cls, folder: str, architecture: Architecture, quiet: bool) -> "DumpFiles":
        files = _open.get(folder)
        if files is None:
            files = cls(folder, architecture, quiet)
            try:
                files._create(in_memory=folder == IN_MEMORY)
            except OSError as error:
                advice = "; set JITDUMPDIR to a writable folder"
                is_a_limit = error.errno in (errno.EMFILE, errno.ENFILE, errno.EFBIG)
                advice = "" if is_a_limit or folder == IN_MEMORY else advice
                raise OutputError(f"cannot write {files.path}: {error.strerror}{advice}") from None
            _open[folder] = files
        elif files.architecture != architecture:
            raise OutputError(f"{files.path} is already open for {files.architecture.name}")
        files._users += 1
        files.is_quiet &= quiet
        return files

    def release(self) -> None:
        self._users -= 1
        if self._users == 0:
            if not self._failed and self._is_still_open():
                length = jitdump.PREFIX.size + len(_CLOSE_PAYLOAD)
                prefix = jitdump.PREFIX.pack(jitdump.CLOSE, length, time.monotonic_ns())
                self.write(prefix + _CLOSE_PAYLOAD)
            self._close()
            del _open[self.folder]

    @property
    def path(self) -> str:
        return os.path.join(self.folder, f"jit-{os.getpid()}.dump")

    def is_writable(self) -> bool:
        """Call before each write, and before the encoder is used for it."""
        if self._failed:
            return False
        try:
            if not (self._files and all(file.is_reachable() for file in self._files)):
                self._start_anew()
        except OSError as error:
            if error.errno not in (errno.EMFILE, errno.ENFILE):
                self._give_up(error)
                return False
            # The index that is passed over tells a reader of the gap.
            next(self.indexes)
            self._warn(error, "code has no names until a descriptor is free")
            return False
        except OutputError as error:
            self._failed = True
            self._tell(f"{error}; code from here on will have no names")
            return False
        return True

    def write(self, records: bytes = b"", positions: bytes = b"") -> None:
        """The positions go first, so that a reader has them when it meets the load."""
        try:
            for file, data in zip(self._files, (positions, records), strict=False):
                if data:
                    file.append(data)
        except OSError as error:
            self._give_up(error)

    def _is_still_open(self) -> bool:
        try:
            return bool(self._files) and all(file.is_reachable() for file in self._files)
        except OSError:
            return False

    def _start_anew(self) -> None:
        """In a forked child, or after the program has closed files that cannot be opened again."""
        had_files = bool(self._files)
        self._close()
        if not had_files and self.folder != IN_MEMORY:
            try:
                self._create(in_memory=False)
            except OSError as error:
                self._create(in_memory=True)
                self._warn(error, _ONLY_IN_MEMORY)
            return
        self._create(in_memory=True)
        if self.folder != IN_MEMORY:
            self._warn(OSError(errno.EBADF, "it was closed, and is out of reach"), _ONLY_IN_MEMORY)

    def _give_up(self, error: OSError) -> None:
        """The program goes on. The files stay, to show a profiler that comes later why they end."""
        self._failed = True
        self._warn(error, "code from here on will have no names")

    def _warn(self, error: OSError, outcome: str) -> None:
        if outcome not in self._outcomes:
            self._outcomes.add(outcome)
            self._tell(f"cannot write {self.path}: {error.strerror}; {outcome}")

    def _tell(self, message: str) -> None:
        if not self.is_quiet:
            warnings.warn(message, RuntimeWarning, 1)

    def _create(self, in_memory: bool) -> None:
        path = self.path
        paths = path.removesuffix(".dump") + positions_file.SUFFIX, path
        last_index = None if in_memory else _last_index_if_ours(path)
        try:
            for each, header in zip(paths, (positions_encoder.HEADER, self._header()), strict=True):
                if in_memory:
                    self._files.append(GuardedFile.in_memory(os.path.basename(each), header))
                    # The program did not ask for a hook's files.
                    self._files[-1].is_capped = self.is_quiet
                elif last_index is None:
                    self._files.append(GuardedFile.create(each, header))
                else:
                    self._files.append(GuardedFile.resume(each))
            self._map_marker(self._files[-1])
        except OSError:
            for file in self._files:
                if file.path and last_index is None:
                    with suppress(OSError):
                        os.unlink(file.path)
            self._close()
            raise
        if last_index is not None:
            self.indexes = itertools.count(max(last_index + 1, next(self.indexes)))
        self.pid = os.getpid()

    def _map_marker(self, dump: GuardedFile) -> None:
        """Profilers learn of the dump from the kernel's report of an executable mapping."""
        try:
            dump.map(mmap.PROT_READ | mmap.PROT_EXEC)
        except PermissionError:
            message = f"{self.path} cannot be mapped as executable, so profilers may not find it"
            self._tell(f"{message}; set JITDUMPDIR to another file system")

    def _header(self) -> bytes:
        return jitdump.FILE_HEADER.pack(
            jitdump.MAGIC,
            jitdump.VERSION,
            jitdump.FILE_HEADER.size,
            self.architecture.elf_machine,
            0,
            os.getpid(),
            time.monotonic_ns(),
            0,
        )

    def _close(self) -> None:
        while self._files:
            self._files.pop().close()
        self.pid = None
        self.encoder = positions_encoder.PositionsEncoder()


def _leave_parents_files() -> None:
    for files in _open.values():
        files._close()


os.register_at_fork(after_in_child=_leave_parents_files)


def _last_index_if_ours(path: str) -> int | None:
    """The highest code index in a whole dump that this process wrote before a close or an exec."""
    if os.path.islink(path) or not os.path.isfile(path):
        return None
    with open("/proc/self/maps", "rb") as maps:
        if b" %s\n" % os.fsencode(path) in maps.read():
            raise OutputError(f"another JIT in this process writes {path}; choose another folder")
    if os.stat(path).st_mtime < _process_start_time():
        return None
    reader, last_index = JitdumpReader(), 0
    try:
        with open(path, "rb") as file:
            while True:
                chunk = file.read(_CHUNK_BYTES)
                records = reader.feed(chunk) if chunk else reader.finish()
                indexes = (each.code_index for each in records if isinstance(each, jitdump.Load))
                last_index = max([last_index, *indexes])
                if not chunk:
                    break
    except FormatError:
        return None
    if reader.damage or not os.path.isfile(path.removesuffix(".dump") + positions_file.SUFFIX):
        return None
    return last_index


def _process_start_time() -> float:
    with open("/proc/self/stat", "rb") as stat:
        ticks = int(stat.read().rpartition(b")")[2].split()[_START_TIME_FIELD])
    # In this order, a delay between the clocks cannot make our own file look too old.
    now = time.time()
    return now - (time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK"))
