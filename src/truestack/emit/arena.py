"""Executable memory for code objects, spaced so that stock perf can unwind every one."""

import ctypes
import mmap
from typing import NamedTuple, Self

from truestack.arch import AARCH64
from truestack.emit import libgcc
from truestack.emit.blocks import Blocks
from truestack.emit.code_object import Code, check_architecture
from truestack.emit.emit_error import EmitError
from truestack.emit.gdb import register_with_gdb
from truestack.emit.lock import LOCK
from truestack.emit.registration import Registration
from truestack.emit.targets import target
from truestack.emit.writer import JitDump

_ALIGNMENT = 16
# As far as a direct call reaches on AArch64. Pages take memory only once they are used.
_DEFAULT_CAPACITY = 128 * 2**20

# Code may still be running when the last reference to its arena goes.
_open: set["Arena"] = set()


class _Placed(NamedTuple):
    code: Code
    room: int
    registrations: list[Registration]


class Arena:
    """Announces what it places to `dump` and, if asked, to libgcc's unwinder and to gdb."""

    def __init__(
        self,
        dump: JitDump | None = None,
        *,
        libgcc: bool = False,
        gdb: bool = False,
        capacity: int = _DEFAULT_CAPACITY,
    ) -> None:
        self._dump = JitDump(enabled=False) if dump is None else dump
        self._libgcc = libgcc
        self._gdb = gdb
        self._target = target()
        # Perf caches unwinding rules by address, and applies them to whatever comes there later.
        self._blocks = Blocks(capacity, fresh_first=self._dump.path is not None)
        self._placed: dict[int, _Placed] = {}
        # Private, so that a forked child gets its own copy. Never made read-only, because another
        # thread may be running code on the page that is being written.
        access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        try:
            self._memory = mmap.mmap(-1, capacity, mmap.MAP_PRIVATE, access)
        except (OSError, OverflowError) as error:
            raise EmitError(f"cannot map {capacity} bytes of executable memory: {error}") from None
        self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        _open.add(self)

    def place(self, code: Code) -> int:
        """Copies the object in, announces it and returns the address of its first instruction."""
        with LOCK:
            address = self._install(code)
            try:
                self._dump.load(code, address)
            except BaseException:
                self._uninstall(address)
                raise
            return address

    def move(self, address: int) -> int:
        """Copies the object to a free place and frees the old one, which must not be running."""
        with LOCK:
            new_address = self._install(self._find(address).code)
            try:
                self._dump.move(address, new_address)
            except BaseException:
                self._uninstall(new_address)
                raise
            self._uninstall(address)
            return new_address

    def free(self, address: int) -> None:
        """The object must not be running. Its bytes become traps until they are used again."""
        with LOCK:
            self._find(address)
            if self._dump.path is not None:
                self._dump.free(address)
            self._uninstall(address)

    def close(self) -> None:
        """Frees every object and unmaps the memory."""
        with LOCK:
            while self._placed:
                self.free(next(reversed(self._placed)))
            self._memory.close()
            _open.discard(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _find(self, address: int) -> _Placed:
        if address not in self._placed:
            raise EmitError(f"no object of this arena starts at {address:#x}")
        return self._placed[address]

    def _install(self, code: Code) -> int:
        if self._memory.closed:
            raise EmitError("this Arena is closed")
        check_architecture(code, self._target.architecture.name)
        size = code.object_size
        room = size + -size % _ALIGNMENT
        start = self._blocks.take(room)
        if start is None:
            raise EmitError(f"the arena has no room for {code.name}; give it a larger capacity")
        address = self._base + start
        registrations: list[Registration] = []
        self._placed[address] = _Placed(code, room, registrations)
        try:
            self._write(address, code.to_bytes(address))
            if self._libgcc and code.has_unwinding:
                registrations.append(libgcc.register_with_libgcc(code, address))
            if self._gdb:
                registrations.append(register_with_gdb(code, address))
        except BaseException:
            self._uninstall(address)
            raise
        return address

    def _uninstall(self, address: int) -> None:
        _, room, registrations = self._placed.pop(address)
        for registration in registrations:
            registration.close()
        self._write(address, self._target.trap_byte * room)
        self._blocks.give_back(address - self._base, room)

    def _write(self, address: int, data: bytes) -> None:
        start = address - self._base
        self._memory[start : start + len(data)] = data
        if self._target.architecture is AARCH64:
            libgcc.flush_instruction_cache(address, len(data))
