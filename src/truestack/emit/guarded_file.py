"""A file that we append to from inside a program, which knows nothing of it."""

import ctypes
import errno
import fcntl
import functools
import mmap
import os
import resource
from typing import Any, Self

_FLAGS = os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW
_MFD_CLOEXEC = 1  # Linux's include/uapi/linux/memfd.h
# Ours go just under the program's limit, or under this if it is higher: the kernel's table of
# descriptors is as long as the highest number.
_USUAL_LIMIT = 1024
_HEADROOM = (16, 64)
# For each of a writer's two files. They count against the program's memory limit.
MOST_BYTES_IN_MEMORY = 16 << 20


class GuardedFile:
    """The program may close our descriptor and reuse its number, so each use checks whose it is.

    A mapping holds the file until `close`, so that no other file can be given its inode.
    """

    def __init__(self, descriptor: int, path: str | None) -> None:
        """Takes over the descriptor. `path` is None for a file in memory."""
        self.path = path
        self.is_capped = False
        self._descriptor = moved_up(descriptor)
        self._identity = _identity(self._descriptor)
        self._mapping: int | None = None
        try:
            self.map(mmap.PROT_READ)
        except OSError:
            self.close()
            raise

    @classmethod
    def create(cls, path: str, header: bytes) -> Self:
        """Replaces what an earlier process with our id left, without following a link."""
        if os.path.lexists(path):
            os.unlink(path)
        descriptor = os.open(path, _FLAGS | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            _fill(descriptor, header)
            return cls(descriptor, path)
        except OSError:
            # One empty dump makes perf refuse the whole recording.
            os.unlink(path)
            raise

    @classmethod
    def resume(cls, path: str) -> Self:
        return cls(os.open(path, _FLAGS), path)

    @classmethod
    def in_memory(cls, name: str, header: bytes) -> Self:
        return cls(memory_file(name, header), None)

    def is_reachable(self) -> bool:
        """Opens the file again if the program has closed it. Raises if that may work later."""
        if _identity(self._descriptor) == self._identity:
            return True
        self._descriptor = -1
        try:
            # Merely opening and closing a file of the program's would drop its locks on it.
            if self.path is None or _identity(self.path) != self._identity:
                return False
            self._descriptor = moved_up(os.open(self.path, _FLAGS))
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                raise
            return False
        return _identity(self._descriptor) == self._identity

    def append(self, data: bytes) -> None:
        if _identity(self._descriptor) != self._identity:
            raise _error(errno.EBADF)
        room = len(data)
        if self.path is None and self.is_capped:
            room = MOST_BYTES_IN_MEMORY - os.fstat(self._descriptor).st_size
        # Filled to the byte, it shows a recorder why it stopped.
        _append(self._descriptor, data[:room])
        if room < len(data):
            raise _error(errno.EFBIG)

    def map(self, access: int) -> None:
        """Replaces the mapping. Python's `mmap` would keep a second, low descriptor."""
        address = _libc().mmap(None, mmap.PAGESIZE, access, mmap.MAP_PRIVATE, self._descriptor, 0)
        if address == -1:
            raise _last_error()
        self._unmap()
        self._mapping = address

    def close(self) -> None:
        if self._descriptor >= 0 and _identity(self._descriptor) == self._identity:
            os.close(self._descriptor)
        self._descriptor = -1
        self._unmap()

    def _unmap(self) -> None:
        if self._mapping is not None:
            _libc().munmap(self._mapping, mmap.PAGESIZE)
        self._mapping = None


def memory_file(name: str, contents: bytes) -> int:
    # Conda's Python lacks os.memfd_create.
    descriptor: int = _libc().memfd_create(os.fsencode(name), _MFD_CLOEXEC)
    if descriptor < 0:
        raise _last_error()
    _fill(descriptor, contents)
    return descriptor


def moved_up(descriptor: int) -> int:
    """Leaves the low numbers to the program, which may count on getting them."""
    try:
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        top = limit if 0 <= limit < _USUAL_LIMIT else _USUAL_LIMIT
        for headroom in _HEADROOM:
            try:
                return fcntl.fcntl(
                    descriptor, fcntl.F_DUPFD_CLOEXEC, max(top - headroom, top // 2, 3)
                )
            except OSError:
                continue
        raise _error(errno.EMFILE)
    finally:
        os.close(descriptor)


def _fill(descriptor: int, contents: bytes) -> None:
    try:
        _append(descriptor, contents)
    except OSError:
        os.close(descriptor)
        raise


def _append(descriptor: int, data: bytes) -> None:
    """A write that reaches the limit on file size is cut short. One that starts there kills."""
    while data:
        limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        if limit >= 0 and os.fstat(descriptor).st_size >= limit:
            raise _error(errno.EFBIG)
        data = data[os.write(descriptor, data) :]


def _identity(file: int | str) -> tuple[int, int] | None:
    try:
        status = os.lstat(file) if isinstance(file, str) else os.fstat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def _last_error() -> OSError:
    return _error(ctypes.get_errno())


@functools.cache
def _libc() -> Any:
    libc = ctypes.CDLL(None, use_errno=True)
    pointer, size, number = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    libc.mmap.argtypes = pointer, size, number, number, number, ctypes.c_long
    libc.mmap.restype = ctypes.c_ssize_t
    libc.munmap.argtypes = pointer, size
    return libc
