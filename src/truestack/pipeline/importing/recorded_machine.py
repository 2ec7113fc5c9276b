"""Decides which of this machine's binaries, and its kernel, are those that a perf.data ran."""

import os
from pathlib import Path

from truestack import arch
from truestack.formats.perf_data import PerfData
from truestack.model.events import KERNEL_PID, Mapped, TaskEvent
from truestack.model.frames import Frame
from truestack.symbols.kernel import KernelSymbols, kernel_frame, running_build_id

_KERNEL = "[kernel.kallsyms]"
# Stands in for the build id of a file that cannot be shown to be the one that ran.
_NO_SUCH_BUILD = b"unverified"


class RecordedMachine:
    def __init__(self, data: PerfData, path: Path) -> None:
        # Binaries that exist here, have no recorded build id, and may not be the ones that ran.
        self.doubted: set[str] = set()
        self.has_unnamed_kernel = False
        name = (data.architecture or arch.host().name).replace("arm64", "aarch64")
        self.can_unwind = name in arch.BY_NAME
        self.arch = arch.BY_NAME[name] if self.can_unwind else arch.host()
        self._data = data
        self._is_this_host = self.can_unwind and data.hostname == os.uname().nodename
        self._written = path.stat().st_mtime if path.is_file() else float("inf")
        self._symbols = KernelSymbols()
        self._kernel: Mapped | None = None
        self._kernel_shift: int | None = None

    def checked(self, event: TaskEvent) -> TaskEvent:
        """Takes note of the kernel's place, and keeps a doubtful binary from being used."""
        if not isinstance(event, Mapped):
            return event
        if event.pid == KERNEL_PID:
            if event.path.startswith(_KERNEL):
                self._kernel, self._kernel_shift = event, None
        elif not (event.build_id or event.path in self._data.build_ids) and self._doubts(event):
            self.doubted.add(event.path)
            return event._replace(build_id=_NO_SUCH_BUILD)
        return event

    def kernel_frame(self, address: int) -> Frame:
        kernel = self._kernel
        if kernel and self._kernel_shift is None:
            self._kernel_shift = self._find_kernel_shift(kernel)
            self._kernel = kernel = None if self._kernel_shift is None else kernel
        # After a reboot the kernel has moved as a whole, but each module on its own.
        if kernel and (not self._kernel_shift or 0 <= address - kernel.start < kernel.size):
            return self._symbols.frame(address + (self._kernel_shift or 0))
        self.has_unnamed_kernel = True
        return kernel_frame()

    def _doubts(self, mapping: Mapped) -> bool:
        try:
            status = os.stat(mapping.path)
        except (OSError, ValueError):
            return False
        # An overlay file system may put its layer's number in an inode's high bits.
        is_same_file = self._is_this_host or mapping.inode in (status.st_ino, status.st_ino % 2**32)
        return not is_same_file or status.st_mtime > self._written

    def _find_kernel_shift(self, kernel: Mapped) -> int | None:
        """The mapping is named after a symbol, and has that symbol's address for its offset."""
        build_id = kernel.build_id or self._data.build_ids.get(_KERNEL)
        if build_id and build_id.rstrip(b"\0") != (running_build_id() or b"").rstrip(b"\0"):
            return None
        if not build_id and not (self._is_this_host and self._data.release == os.uname().release):
            return None
        address = self._symbols.address_of(kernel.path.removeprefix(_KERNEL))
        if address is None or not kernel.file_offset:
            return None
        return address - kernel.file_offset if build_id or address == kernel.file_offset else None
