"""The limits that cgroups set on a process's CPU time, and how long they have held it back."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from truestack.capture import procfs
from truestack.model.wall_time import Quota

_MOUNT = re.compile(r"^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$", re.MULTILINE)
_ESCAPE = re.compile(r"\\([0-7]{3})")


class QuotaWatch:
    """A cgroup's count is of all its processes, and adds up the CPUs on which it was held."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._membership = b""
        self._folders: list[Path] = []
        # The latest of each cgroup that has a limit, and its total when it was last taken.
        self._latest: dict[Path, Quota] = {}
        self._taken_ns: dict[Path, int] = {}

    def follow(self) -> None:
        """Call it often, from any thread: a process may move, and its cgroup may end with it."""
        if (membership := procfs.read(f"/proc/{self._pid}/cgroup")) not in (b"", self._membership):
            self._folders = list({*self._latest, *filter(_limit, folders_of(membership))})
            self._membership = membership
        for folder in self._folders:
            total, cpus = _throttled_ns(folder), _limit(folder)
            if cpus:
                self._taken_ns.setdefault(folder, total)
                self._latest[folder] = Quota(cpus, total)

    def take(self) -> Quota | None:
        """Since the last call, of the limit that held it back the longest, or else the tightest."""
        self._membership = b""  # a limit may have been set meanwhile
        self.follow()
        quotas = []
        for folder, total in list(self._latest.items()):
            quotas.append(Quota(total.cpus, max(total.throttled_ns - self._taken_ns[folder], 0)))
            self._taken_ns[folder] = total.throttled_ns
        return max(quotas, key=lambda each: (each.throttled_ns, -each.cpus), default=None)


def folders_of(membership: bytes) -> Iterator[Path]:
    """For the text of /proc/PID/cgroup: its cgroup of the CPU controller, and those above."""
    paths = {}
    for line in os.fsdecode(membership).split("\n")[:-1]:
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    mounts = os.fsdecode(procfs.read("/proc/self/mountinfo"))
    for root, place, kind, options in _MOUNT.findall(mounts):
        if kind in paths and (kind == "cgroup2" or "cpu" in options.split(",")):
            root, place = (_ESCAPE.sub(lambda x: chr(int(x[1], 8)), x) for x in (root, place))
            if paths[kind].is_relative_to(root) and ".." not in paths[kind].parts:
                inner = paths[kind].relative_to(root)
                yield from (Path(place, each) for each in (inner, *inner.parents))


def _limit(folder: Path) -> float | None:
    words = procfs.read(f"{folder}/cpu.max").split() or [
        procfs.read(f"{folder}/cpu.cfs_{name}_us").strip() for name in ("quota", "period")
    ]
    return int(words[0]) / int(words[1]) if all(word.isdigit() for word in words) else None


def _throttled_ns(folder: Path) -> int:
    counts = dict(line.split() for line in procfs.read(f"{folder}/cpu.stat").splitlines())
    return int(counts.get(b"throttled_time", 0)) or int(counts.get(b"throttled_usec", 0)) * 1000
