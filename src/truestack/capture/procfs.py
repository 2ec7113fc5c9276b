"""What /proc says of a process. A process that is gone reads as empty."""

import mmap
import os
import re
from contextlib import suppress
from typing import NamedTuple

DELETED = " (deleted)"

_STAT_FIELDS = (1, 19, 36, 38, 2, 3, 6)
_PF_EXITING = 4
_EXECUTABLE_LINE = re.compile(rb"^(\w+)-(\w+) ..x. (\w+) \S+ (\d+) *(.*)$", re.MULTILINE)


class Region(NamedTuple):
    """Executable memory. `path` is as the process sees it, and empty for anonymous memory."""

    start: int
    size: int
    file_offset: int
    path: str
    inode: int


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    start_ticks: int
    cpu: int
    policy: int
    group: int
    session: int
    flags: int

    @classmethod
    def parse(cls, text: bytes) -> "Stat | None":
        head, _, tail = text.rpartition(b") ")
        if not tail:
            return None
        fields = tail.split(b" ", 39)
        name = head.partition(b"(")[2].decode(errors="replace")
        return cls(name, fields[0].decode(), *(int(fields[index]) for index in _STAT_FIELDS))

    @property
    def is_dead(self) -> bool:
        return self.state in "ZX"

    @property
    def is_exiting(self) -> bool:
        return bool(self.flags & _PF_EXITING)


def strings(path: str) -> list[str]:
    """Of a file in which each ends with a zero."""
    text = os.fsdecode(read(path))
    return text.removesuffix("\0").split("\0") if text else []


def arguments(task: int) -> list[str]:
    """Of its process. One that has set its title has zeros, or nothing, in place of the rest."""
    words = strings(f"/proc/{task}/cmdline")
    return words if any(words[1:]) else list(filter(None, words))


def stack_start(pid: int) -> int:
    """Of its main thread, or 0."""
    fields = read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()
    return int(fields[25]) if fields else 0


def resident_bytes(task: int) -> int:
    """Of its process. 0 for a thread that has ended."""
    fields = read(f"/proc/{task}/statm").split()
    return int(fields[1]) * mmap.PAGESIZE if fields else 0


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def numbered(folder: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(folder) if name.isdigit()]
    except OSError:
        return []


def kernel_setting(name: str) -> int | None:
    text = read(f"/proc/sys/kernel/{name}")
    return int(text) if text else None


def status(task: int | str, *only: str) -> dict[str, str]:
    """All fields, or those whose names start with one of `only`."""
    lines = read(f"/proc/{task}/status").decode(errors="replace").split("\n")
    lines = [line for line in lines if line.startswith(only)] if only else lines
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines) if key}


def monotonic_offset(task: int | str) -> int | None:
    """By how many nanoseconds its time namespace shifts CLOCK_MONOTONIC."""
    match read(f"/proc/{task}/timens_offsets").split():
        case [b"monotonic", seconds, nanoseconds, *_]:
            return int(seconds) * 10**9 + int(nanoseconds)
    return None


def is_own() -> bool:
    """Whether /proc is mounted, and numbers processes as our system calls do."""
    pids = status("self").get("NStgid")
    return os.path.exists("/proc/self") and (pids is None or len(pids.split()) == 1)


def may_inspect(pid: int) -> bool:
    """Whether its user, group and capabilities let us look into it."""
    with suppress(OSError):
        return bool(os.readlink(f"/proc/{live_thread(pid)}/exe"))
    return False


def has_seccomp() -> bool:
    return status("thread-self").get("Seccomp", "0") != "0"


def has_capability(*numbers: int) -> bool:
    """Whether this process has any of them."""
    effective = int(status("self").get("CapEff", "0"), 16)
    return any(effective >> number & 1 for number in numbers)


def has_signal(task: int, field: str, number: int) -> bool:
    """Looks in one of the signal sets of its status."""
    return bool(int(status(task).get(field, "0"), 16) >> (number - 1) & 1)


def stat(tid: int) -> Stat | None:
    return Stat.parse(read(f"/proc/{tid}/task/{tid}/stat"))


def threads(pid: int) -> list[int]:
    return numbered(f"/proc/{pid}/task")


def live_thread(pid: int) -> int | None:
    """A thread through which the process can be read. The first may have left before the rest."""

    def lives(tid: int) -> bool:
        found = stat(tid)
        return found is not None and not found.is_dead

    return pid if lives(pid) else next(filter(lives, threads(pid)), None)


def children(pid: int) -> list[int]:
    """Those of its first thread, where the kernel lists them. It is far cheaper than `family`."""
    return [int(each) for each in read(f"/proc/{pid}/task/{pid}/children").split()]


def family(root: int, without: int) -> list[int]:
    """A process and its descendants, parents first, leaving out the branch that `without` heads."""
    children: dict[int, list[int]] = {}
    for pid in numbered("/proc"):
        if pid != without and (found := stat(pid)):
            children.setdefault(found.parent, []).append(pid)
    members = [root]
    for pid in members:
        members.extend(children.pop(pid, ()))
    return members


def regions(tid: int) -> list[Region]:
    # The kernel writes these paths from our root, which is above that of a process in a chroot.
    root = ""
    with suppress(OSError):
        root = os.readlink(f"/proc/{tid}/root").rstrip("/")
    found = []
    for start, end, offset, inode, name in _EXECUTABLE_LINE.findall(read(f"/proc/{tid}/maps")):
        path = os.fsdecode(name.replace(rb"\012", b"\n"))
        if path.startswith(f"{root}/"):
            path = path.removeprefix(root)
        elif path.startswith("[anon:"):
            path = ""
        address = int(start, 16)
        found.append(Region(address, int(end, 16) - address, int(offset, 16), path, int(inode)))
    return found
