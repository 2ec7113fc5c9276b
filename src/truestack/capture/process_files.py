"""Files as another process sees them: through its root, and after they or it are gone."""

import mmap
import os
import re
import stat
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count
from typing import BinaryIO
from weakref import finalize

from truestack.capture import procfs
from truestack.capture.snapshot import current_mappings
from truestack.errors import FormatError
from truestack.formats.elf import ElfFile
from truestack.model.events import Mapped

_MOST_HELD_ROOTS = 64
_MOST_OPEN_MEMORIES = 16
_MOST_LINKS = 40
_RANGE = re.compile(rb"^(\w+)-(\w+) ", re.MULTILINE)

_RootId = tuple[int, int, int]
_serials = count()


class _HeldRoots:
    """Keeps the latest foreign roots open, with their mounts. Processes with one root share it."""

    def __init__(self) -> None:
        self._held: OrderedDict[_RootId, tuple[int, int]] = OrderedDict()
        finalize(self, self._release, self._held, 0)

    def hold(self, identity: _RootId, task: int) -> None:
        if identity not in self._held:
            with ExitStack() as on_failure:
                root = os.open(f"/proc/{task}/root", os.O_PATH)
                on_failure.callback(os.close, root)
                self._held[identity] = root, os.open(f"/proc/{task}/ns/mnt", os.O_RDONLY)
                on_failure.pop_all()
            self._release(self._held, _MOST_HELD_ROOTS)
        self._held.move_to_end(identity)

    def path(self, identity: _RootId) -> str | None:
        return f"/proc/self/fd/{self._held[identity][0]}" if identity in self._held else None

    @staticmethod
    def _release(held: OrderedDict[_RootId, tuple[int, int]], keep: int) -> None:
        while len(held) > keep:
            for fd in held.popitem(last=False)[1]:
                os.close(fd)


class _OpenMemories:
    """Keeps /proc/PID/mem open for the latest of a family's processes that any thread read."""

    def __init__(self) -> None:
        self._open: dict[int, int] = {}
        self._lock = threading.RLock()
        finalize(self, self._release, self._open, 0)

    def open(self, key: int, task: int) -> None:
        with self._lock:
            self.close(key)
            with suppress(OSError):
                self._open[key] = os.open(f"/proc/{task}/mem", os.O_RDONLY)
            self._release(self._open, _MOST_OPEN_MEMORIES)

    def read(self, key: int, address: int, size: int) -> bytes:
        try:
            with self._lock:
                return os.pread(self._open[key], size, address)
        except (KeyError, OSError, OverflowError):
            return b""

    def close(self, key: int) -> None:
        with self._lock:
            if key in self._open:
                os.close(self._open.pop(key))

    @staticmethod
    def _release(held: dict[int, int], keep: int) -> None:
        while len(held) > keep:
            os.close(held.pop(next(iter(held))))


class ProcessFiles:
    """Best made while the process lives. What can no longer be read is taken from `parent`.

    Give the parent, or any other process of the recording, whenever there is one: such a family
    holds a bounded number of descriptors, which close when the last of it is dropped.
    """

    def __init__(self, pid: int, parent: "ProcessFiles | None" = None) -> None:
        self.pid = pid
        # Its pid in its own pid namespace, which is the one in the names of its files.
        self.inner_pid = pid
        self.uid: int = parent.uid if parent else os.geteuid()
        self.cwd: str = parent.cwd if parent else "/"
        self.cmdline: list[str] = parent.cmdline if parent else []
        self.environ: dict[str, str] = parent.environ if parent else {}
        self._roots: _HeldRoots = parent._roots if parent else _HeldRoots()
        self._memories: _OpenMemories = parent._memories if parent else _OpenMemories()
        self._serial = next(_serials)
        self._foreign_root: _RootId | None = parent._foreign_root if parent else None
        self._owners: set[int] = set()
        first = procfs.stat(pid)
        self._start_ticks = first.start_ticks if first else None
        self.refresh()

    def refresh(self) -> None:
        """Reads the process again, as after its exec."""
        self.close()
        task = self._follow()
        if task is not None and (arguments := procfs.arguments(task)):
            self.cmdline = arguments
            variables = (entry.partition("=") for entry in procfs.strings(f"/proc/{task}/environ"))
            self.environ = {key: value for key, _, value in variables}

    @property
    def is_alive(self) -> bool:
        return self._task() is not None

    @property
    def root(self) -> str:
        """A path to its root folder, good until other processes of the family are read."""
        self._follow()
        if self._foreign_root is None:
            return "/"
        return self._roots.path(self._foreign_root) or f"/proc/{self.pid}/root"

    def mappings(self, time: int = 0) -> list[Mapped]:
        return current_mappings(time, self.pid) if self.is_alive else []

    def mapped_ranges(self) -> list[tuple[int, int]]:
        """Of any protection. None at all if it ended meanwhile, since the list may be cut short."""
        listed = procfs.read(f"/proc/{task}/maps") if (task := self._task()) else b""
        if task != self._task() or not listed.endswith(b"\n") or b"[stack]" not in listed:
            return []
        return sorted((int(start, 16), int(end, 16)) for start, end in _RANGE.findall(listed))

    def descriptors(self) -> dict[str, str]:
        """For each file that it has open, the path that it knows and one by which we reach it."""
        task = self._task()
        found = {}
        for fd in procfs.numbered(f"/proc/{task}/fd") if task else ():
            with suppress(OSError):
                found[os.readlink(f"/proc/{task}/fd/{fd}")] = f"/proc/{task}/fd/{fd}"
        return found

    def read_memory(self, address: int, size: int) -> bytes:
        """As many of these bytes as can be read, which may be none."""
        # A descriptor stays with the memory that it was opened on, and reads none after an exec.
        if data := self._memories.read(self._serial, address, size):
            return data
        if (task := self._task()) is None:
            self.close()
            return b""
        self._memories.open(self._serial, task)
        return self._memories.read(self._serial, address, size)

    def close(self) -> None:
        """Gives up a descriptor early. It may still be used."""
        self._memories.close(self._serial)

    def open(self, path: str) -> BinaryIO | None:
        """A regular file, or None. Links are followed within the process's root."""
        return _open_regular(self._locate(path))

    def names_in(self, folder: str) -> list[str]:
        try:
            return os.listdir(place) if (place := self._locate(folder)) else []
        except OSError:
            return []

    def open_trusted(self, path: str, *, deleted_too: bool = True) -> BinaryIO | None:
        """For folders that others can write to: a file that the process's user owns, not a link."""
        folder, name = os.path.split(path)
        place = self._locate(folder)
        file = _open_regular(place and os.path.join(place, name), os.O_NOFOLLOW)
        if file is None and deleted_too:
            file = _open_regular(self.descriptors().get(path + procfs.DELETED))
        if file is not None:
            found = os.fstat(file.fileno())
            if found.st_uid in (self._owners or {self.uid}) and found.st_nlink <= 1:
                return file
            file.close()
        return None

    def open_mapped(self, mapping: Mapped) -> BinaryIO | None:
        """The very file that was mapped, even if deleted or replaced since; never its successor."""
        for place in self._places(mapping):
            if file := _open_regular(place):
                if _is_same(file, mapping):
                    return file
                file.close()
        # Overlay file systems may give a mapping another inode than its file, but they still
        # mark one that was replaced.
        wanted = (mapping.path, mapping.inode)
        if mapping.inode and any((now.path, now.inode) == wanted for now in self.mappings()):
            return self.open(mapping.path)
        return None

    def _places(self, mapping: Mapped) -> Iterator[str | None]:
        if not mapping.path.startswith("/") or mapping.path.startswith("//"):
            return
        yield self._locate(mapping.path)
        if not mapping.build_id and not mapping.inode:
            return
        if task := self._task():
            yield f"/proc/{task}/exe"
            for now in self.mappings():
                if (
                    now.start < mapping.start + mapping.size
                    and mapping.start < now.start + now.size
                ):
                    yield f"/proc/{task}/map_files/{now.start:x}-{now.start + now.size:x}"
            yield self.descriptors().get(mapping.original_path + procfs.DELETED)
        if mapping.build_id:
            yield mapping.path

    def _task(self) -> int | None:
        first = procfs.stat(self.pid)
        if first is None or first.start_ticks != self._start_ticks:
            return None
        return procfs.live_thread(self.pid) if first.is_dead else self.pid

    def _follow(self) -> int | None:
        """Catches up with changes of user, root and folder. Returns a live thread, if any."""
        task = self._task()
        status = procfs.status(task, "Uid", "NStgid") if task else {}
        if task is None or "Uid" not in status:
            return None
        self.inner_pid = int(status.get("NStgid", str(self.pid)).split()[-1])
        self.uid = int(status["Uid"].split()[-1])
        self._owners.add(self.uid)
        with suppress(OSError):
            identity = _root_identity(task)
            is_foreign = identity != _root_identity("self")
            if is_foreign:
                self._roots.hold(identity, task)
            self._foreign_root = identity if is_foreign else None
            above = os.readlink(f"/proc/{task}/root").rstrip("/")
            self.cwd = os.readlink(f"/proc/{task}/cwd").removeprefix(above) or "/"
        return task

    def _locate(self, path: str) -> str | None:
        """Our path to it. The kernel would follow an absolute link from our root, not from its."""
        root = self.root
        path = os.path.join(self.cwd, path)
        if root == "/":
            return path
        ahead = path.split("/")[::-1]
        walked: list[str] = []
        links = 0
        while ahead and links <= _MOST_LINKS:
            name = ahead.pop()
            if name == "..":
                del walked[-1:]
            elif name not in ("", "."):
                try:
                    target = os.readlink("/".join([root, *walked, name]))
                except (OSError, ValueError):
                    walked.append(name)
                else:
                    links += 1
                    ahead += target.split("/")[::-1]
                    if target.startswith("/"):
                        walked.clear()
        return None if ahead else "/".join([root, *walked])


def _root_identity(task: int | str) -> _RootId:
    root = os.stat(f"/proc/{task}/root")
    return root.st_dev, root.st_ino, os.stat(f"/proc/{task}/ns/mnt").st_ino


def _open_regular(path: str | None, flags: int = 0) -> BinaryIO | None:
    """Looks before it opens, since opening a pipe or a device can block or have effects."""
    if path is None:
        return None
    with suppress(OSError, ValueError), ExitStack() as opened:
        handle = os.open(path, os.O_PATH | flags)
        opened.callback(os.close, handle)
        if stat.S_ISREG(os.fstat(handle).st_mode):
            return os.fdopen(os.open(f"/proc/self/fd/{handle}", os.O_RDONLY), "rb")
    return None


def _is_same(file: BinaryIO, mapping: Mapped) -> bool:
    if not mapping.build_id:
        return mapping.inode in (None, os.fstat(file.fileno()).st_ino)
    try:
        build_id = ElfFile(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)).build_id
    except (FormatError, OSError, ValueError):
        return False
    return build_id == mapping.build_id
