"""The windows that wait for one destination, and the count of those that never reached it."""

import os
import re
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from truestack.fleet.watching.spool_folder import SpoolFolder

# For parcels that the disk will not take.
MOST_IN_MEMORY = 16 << 20
# A file takes at least a block, which also bounds how many can wait.
BLOCK = 4096

_PARCEL = re.compile(r"([0-9a-f]{16}-[0-9a-f]{8})-(\d{1,15})-\d{6}\.parcel")
_DROPPED = re.compile(r"[0-9a-f]{8}-(\d{1,15})\.dropped")


@dataclass(eq=False)
class _Parcel:
    name: str
    size: int
    # Only if it is not on disk.
    data: bytes | None = None


@dataclass(eq=False)
class _Waiting:
    # How many earlier windows it says were dropped.
    tells: int
    parcels: deque[_Parcel] = field(default_factory=deque)
    is_counted: bool = False


class Spool:
    """First in, first out; when it is full, the oldest windows go. Not for two threads at once.

    Each window that is lost, wholly or in part, is counted once: in `dropped`, or else in the one
    window that tells of it. So when that one is lost too, its count comes back.
    """

    def __init__(self, folder: SpoolFolder | None, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        self._windows: deque[_Waiting] = deque()
        self._bytes = self._bytes_in_memory = self._last_stamp = 0
        self._id = os.urandom(4).hex()
        # Those that no window tells of yet; and all that this watcher has lost.
        self.dropped = self.lost = 0
        self._saved_count: str | None = None
        self._is_sending = False
        if folder is not None:
            self._inherit(folder)

    def __len__(self) -> int:
        return len(self._windows)

    def add(self, parcels: Sequence[bytes], *, tells: int) -> None:
        """The newest window is kept even if it alone is over the limit."""
        if not parcels:
            return
        self._last_stamp = max(time.time_ns(), self._last_stamp + 1)
        window = _Waiting(tells)
        for number, data in enumerate(parcels):
            name = f"{self._last_stamp:016x}-{self._id}-{tells}-{number:06}.parcel"
            is_on_disk = bool(data and self._folder and self._folder.write(name, data))
            self._append(window, _Parcel(name, len(data), None if is_on_disk else data))
        self._windows.append(window)
        self._set_dropped(self.dropped - tells)
        self._make_room()

    def count_unpacked(self) -> None:
        self.lost += 1
        self._set_dropped(self.dropped + 1)

    def take(self) -> bytes | None:
        """The oldest parcel, which is on its way until `put_back` or `settle`."""
        while self._windows:
            parcel = self._windows[0].parcels[0]
            data = parcel.data
            if data is None and self._folder:
                data = self._folder.read(parcel.name)
            if data is not None:
                self._is_sending = True
                return data
            self.settle(arrived=False)
        return None

    def put_back(self) -> None:
        self._is_sending = False
        self._make_room()

    def settle(self, *, arrived: bool) -> None:
        self._is_sending, window = False, self._windows[0]
        if not arrived:
            self._count(window)
        self._forget(window.parcels.popleft())
        if not window.parcels:
            self._windows.popleft()

    def close(self) -> None:
        """What is on disk stays for the next watcher."""
        for window in [x for x in self._windows if any(p.data is not None for p in x.parcels)]:
            self._drop(window)
        if self._folder:
            self._folder.close()

    def _make_room(self) -> None:
        while self._bytes > self._most_bytes or self._bytes_in_memory > MOST_IN_MEMORY:
            # One that is on its way may yet arrive, and must not be counted as lost.
            oldest = int(self._is_sending)
            if oldest >= len(self._windows) - 1:
                return
            self._drop(self._windows[oldest])

    def _drop(self, window: _Waiting) -> None:
        self._windows.remove(window)
        for parcel in window.parcels:
            self._forget(parcel)
        self._count(window)

    def _inherit(self, folder: SpoolFolder) -> None:
        last = None
        for name, size in sorted(folder.sizes().items()):
            if parcel := _PARCEL.fullmatch(name):
                if parcel[1] != last:
                    last = parcel[1]
                    self._windows.append(_Waiting(tells=int(parcel[2])))
                self._append(self._windows[-1], _Parcel(name, size))
                continue
            if count := _DROPPED.fullmatch(name):
                self._set_dropped(self.dropped + int(count[1]))
            folder.remove(name)
        self._make_room()

    def _append(self, window: _Waiting, parcel: _Parcel) -> None:
        window.parcels.append(parcel)
        self._account(parcel, 1)

    def _forget(self, parcel: _Parcel) -> None:
        self._account(parcel, -1)
        if parcel.data is None and self._folder:
            self._folder.remove(parcel.name)

    def _account(self, parcel: _Parcel, sign: int) -> None:
        size = sign * (parcel.size // BLOCK + 1) * BLOCK
        self._bytes += size
        self._bytes_in_memory += 0 if parcel.data is None else size

    def _count(self, window: _Waiting) -> None:
        if not window.is_counted:
            window.is_counted = True
            self.lost += 1
            self._set_dropped(self.dropped + 1 + window.tells)

    def _set_dropped(self, count: int) -> None:
        """The count is kept in an empty file's name, for which even a full disk may have room."""
        self.dropped, folder, saved = count, self._folder, self._saved_count
        name = f"{self._id}-{count}.dropped" if count else None
        if folder is None or name == saved:
            return
        if name is None:
            folder.remove(saved or "")
            self._saved_count = None
        elif (saved and folder.rename(saved, name)) or folder.write(name, b""):
            self._saved_count = name
