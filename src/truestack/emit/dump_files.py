"""The two files that a process keeps in a folder: its jitdump and the positions file beside it."""

import itertools
import mmap
import os
import time
import warnings
from collections.abc import Iterator

from truestack.arch import Architecture
from truestack.emit import positions_encoder
from truestack.errors import FormatError, OutputError
from truestack.formats import jitdump, positions_file
from truestack.formats.jitdump_reader import JitdumpReader

# In place of a folder: the files are anonymous memory, and vanish with the process.
IN_MEMORY = ""

_FLAGS = os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW
# Perf stops reading at a record without a payload, and the dump may be opened again.
_CLOSE_PAYLOAD = bytes(8)
_START_TIME_FIELD = 19
_MFD_CLOEXEC = 1

_open: dict[str, "DumpFiles"] = {}


class DumpFiles:
    """Shared by every writer of this process that names the folder. Callers hold the lock.

    Nothing is buffered, so a kill loses no finished record and a fork repeats none.
    """

    def __init__(self, folder: str, architecture: Architecture) -> None:
        self.folder = folder
        self.architecture = architecture
        self.indexes: Iterator[int] = itertools.count(1)
        self.encoder = positions_encoder.PositionsEncoder()
        # The process that has the files open. A forked child opens its own when it first writes,
        # because one that wrote nothing should leave nothing.
        self.pid: int | None = None
        self._users = 0
        self._failed = False
        self._dump = self._positions = -1
        self._marker: mmap.mmap | None = None

    @classmethod
    def acquire(cls, folder: str, architecture: Architecture) -> "DumpFiles":
        files = _open.get(folder)
        if files is None:
            files = cls(folder, architecture)
            files._create()
            _open[folder] = files
        elif files.architecture != architecture:
            raise OutputError(f"{files.path} is already open for {files.architecture.name}")
        files._users += 1
        return files

    def release(self) -> None:
        self._users -= 1
        if self._users == 0:
            if self.pid is not None:
                length = jitdump.PREFIX.size + len(_CLOSE_PAYLOAD)
                prefix = jitdump.PREFIX.pack(jitdump.CLOSE, length, time.monotonic_ns())
                self.write(prefix + _CLOSE_PAYLOAD)
            self._close()
            del _open[self.folder]

    @property
    def path(self) -> str:
        return os.path.join(self.folder, f"jit-{os.getpid()}.dump")

    def is_writable(self) -> bool:
        if self.pid is None and not self._failed:
            try:
                self._create()
            except OutputError as error:
                self._give_up(str(error))
        return self.pid is not None

    def write(self, records: bytes = b"", positions: bytes = b"") -> None:
        """The positions go first, so that a reader has them when it meets the load."""
        try:
            if positions:
                _write_all(self._positions, positions)
            if records:
                _write_all(self._dump, records)
        except OSError as error:
            self._give_up(f"cannot write {self.path}: {error.strerror}")

    def _give_up(self, cause: str) -> None:
        """A full disk must not stop the program that is being profiled."""
        self._close()
        self._failed = True
        warnings.warn(f"{cause}; code from here on will have no names", RuntimeWarning, 1)

    def _create(self) -> None:
        path = self.path
        positions_path = path.removesuffix(".dump") + positions_file.SUFFIX
        try:
            if self.folder == IN_MEMORY:
                self._positions = memory_file(positions_path, positions_encoder.HEADER)
                self._dump = memory_file(path, self._header())
            elif (last_index := _last_index_if_ours(path)) is None:
                self._positions = _start(positions_path, positions_encoder.HEADER)
                self._dump = _start(path, self._header())
            else:
                self.indexes = itertools.count(max(last_index + 1, next(self.indexes)))
                self._positions = os.open(positions_path, _FLAGS)
                self._dump = os.open(path, _FLAGS)
            self._marker = _map_marker(self._dump, path)
        except OSError as error:
            self._close()
            raise OutputError(
                f"cannot write {path}: {error.strerror}; set JITDUMPDIR to a writable folder"
            ) from None
        self.pid = os.getpid()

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
        if self._marker is not None:
            self._marker.close()
        for descriptor in (self._dump, self._positions):
            if descriptor >= 0:
                os.close(descriptor)
        self._dump = self._positions = -1
        self.pid = self._marker = None
        self.encoder = positions_encoder.PositionsEncoder()


def _leave_parents_files() -> None:
    for files in _open.values():
        files._close()


os.register_at_fork(after_in_child=_leave_parents_files)


def _write_all(descriptor: int, data: bytes) -> None:
    while (written := os.write(descriptor, data)) < len(data):
        data = data[written:]


def _start(path: str, header: bytes) -> int:
    """Replaces what an earlier process with our id left, without following a link."""
    if os.path.lexists(path):
        os.unlink(path)
    descriptor = os.open(path, _FLAGS | os.O_CREAT | os.O_EXCL, 0o666)
    try:
        _write_all(descriptor, header)
    except OSError:
        # One empty dump makes perf refuse the whole recording.
        os.close(descriptor)
        os.unlink(path)
        raise
    return descriptor


def memory_file(name: str, contents: bytes) -> int:
    # Conda's Python lacks os.memfd_create. Few callers come here, so only they pay for ctypes.
    import ctypes

    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    _write_all(descriptor, contents)
    return descriptor


def _map_marker(descriptor: int, path: str) -> mmap.mmap:
    """Profilers learn of the dump from the kernel's report of an executable mapping."""
    size = jitdump.FILE_HEADER.size
    try:
        return mmap.mmap(descriptor, size, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)
    except PermissionError:
        message = f"{path} cannot be mapped as executable, so profilers may not find it"
        warnings.warn(f"{message}; set JITDUMPDIR to another file system", RuntimeWarning, 1)
        return mmap.mmap(descriptor, size, mmap.MAP_PRIVATE, mmap.PROT_READ)


def _last_index_if_ours(path: str) -> int | None:
    """The highest code index in a whole dump that this process wrote before a close or an exec."""
    if os.path.islink(path) or not os.path.isfile(path):
        return None
    with open("/proc/self/maps", "rb") as maps:
        if b" %s\n" % os.fsencode(path) in maps.read():
            raise OutputError(f"another JIT in this process writes {path}; choose another folder")
    if os.stat(path).st_mtime < _process_start_time():
        return None
    reader = JitdumpReader()
    try:
        with open(path, "rb") as file:
            records = reader.feed(file.read()) + reader.finish()
    except FormatError:
        return None
    if reader.damage or not os.path.isfile(path.removesuffix(".dump") + positions_file.SUFFIX):
        return None
    return max((item.code_index for item in records if isinstance(item, jitdump.Load)), default=0)


def _process_start_time() -> float:
    with open("/proc/self/stat", "rb") as stat:
        ticks = int(stat.read().rpartition(b")")[2].split()[_START_TIME_FIELD])
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.time() - age
