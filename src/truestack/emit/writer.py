"""Tells profilers about code: when it appears, moves, fails a guard and goes away."""

import os
import threading
import time
from bisect import bisect_left, insort
from typing import NamedTuple, Self

from truestack.emit.code import Code, check_address, check_architecture
from truestack.emit.dump_files import DumpFiles
from truestack.emit.errors import EmitError
from truestack.emit.lock import LOCK
from truestack.emit.source import Position, check_position, encode_name
from truestack.emit.tables import HEADER_SIZE
from truestack.emit.targets import target
from truestack.formats import jitdump

_NO_ADDRESS = 2**64


class _Loaded(NamedTuple):
    code: Code
    code_index: int
    # The process whose dump has the load, which after a fork is not this one.
    pid: int | None


class JitDump:
    """Writes jit-<pid>.dump and jit-<pid>.positions to `folder`, $JITDUMPDIR or the current folder.

    With `enabled` false, no file is made and every method returns at once.
    With `unwinding` false, record 4 is left out, for versions of perf that do not know it.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        enabled: bool = True,
        unwinding: bool = True,
        architecture: str | None = None,
    ) -> None:
        self._enabled = enabled
        self._unwinding = unwinding
        self._loaded: dict[int, _Loaded] = {}
        self._addresses: list[int] = []
        self._files: DumpFiles | None = None
        if enabled:
            folder = os.path.realpath(folder or os.environ.get("JITDUMPDIR") or os.curdir)
            with LOCK:
                self._files = DumpFiles.acquire(folder, target(architecture).architecture)

    @property
    def path(self) -> str | None:
        """This process's dump, or None if the writer is off or closed."""
        return None if self._files is None else self._files.path

    def load(self, code: Code, address: int) -> None:
        """Announces code that is now at `address`. Call it before the code first runs."""
        if not self._enabled:
            return
        with LOCK:
            files = self._open_files()
            check_architecture(code, files.architecture.name)
            self._check_room(code, address)
            self._add(address, self._write_load(files, code, address, moved=False))

    def move(self, old_address: int, new_address: int) -> None:
        """Announces that code was copied, and that nothing runs at its old address any more."""
        if not self._enabled:
            return
        with LOCK:
            files, loaded = self._open_files(), self._find(old_address)
            self._remove(old_address)
            try:
                self._check_room(loaded.code, new_address)
            except EmitError:
                self._add(old_address, loaded)
                raise
            if loaded.pid == files.pid and not (self._unwinding and loaded.code.has_unwinding):
                self._write_move(files, loaded, old_address, new_address)
            else:
                # Perf loses the tables of code that a move record moves, and a child's dump has no
                # load for such a record to refer to.
                self._write_free(files, loaded, old_address)
                loaded = self._write_load(files, loaded.code, new_address, moved=True)
            self._add(new_address, loaded)

    def free(self, address: int) -> None:
        """Announces that the code is gone, so that its address may be used again."""
        if not self._enabled:
            return
        with LOCK:
            self._write_free(self._open_files(), self._find(address), address)
            self._remove(address)

    def deopt(
        self,
        address: int,
        position: Position,
        reason: str,
        *,
        kind: str = "eager",
        explanation: str | None = None,
    ) -> None:
        """The code at `address` is given up. `position` is that of the check that failed."""
        if not self._enabled:
            return
        with LOCK:
            files, (code, index, _) = self._open_files(), self._find(address)
            check_position(position, code.function)
            if files.is_writable():
                words = {"kind": kind, "reason": reason, "explanation": explanation}
                line = files.encoder.deopt(time.monotonic_ns(), index, code, position, words)
                files.write(positions=line)

    def close(self) -> None:
        """Optional: every record is in the file as soon as its call returns."""
        with LOCK:
            files, self._files = self._files, None
            if files is not None:
                files.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_files(self) -> DumpFiles:
        if self._files is None:
            raise EmitError("this JitDump is closed")
        return self._files

    def _find(self, address: int) -> _Loaded:
        if address not in self._loaded:
            raise EmitError(f"no loaded code starts at {address:#x}")
        return self._loaded[address]

    def _add(self, address: int, loaded: _Loaded) -> None:
        self._loaded[address] = loaded
        insort(self._addresses, address)

    def _remove(self, address: int) -> None:
        del self._addresses[bisect_left(self._addresses, address)]
        del self._loaded[address]

    def _check_room(self, code: Code, address: int) -> None:
        check_address(code, address)
        end = address + code.size
        # Loaded code never overlaps, so only the last that starts before our end can reach us.
        if before := bisect_left(self._addresses, end):
            start = self._addresses[before - 1]
            other = self._loaded[start].code
            if start + other.size > address:
                raise EmitError(
                    f"{code.name} at {address:#x} overlaps {other.name} at {start:#x};"
                    " free that first"
                )

    def _next_address(self, address: int) -> int:
        after = bisect_left(self._addresses, address)
        return self._addresses[after] if after < len(self._addresses) else _NO_ADDRESS

    def _write_load(self, files: DumpFiles, code: Code, address: int, moved: bool) -> _Loaded:
        if not files.is_writable():
            return _Loaded(code, 0, None)
        index, pid, now = next(files.indexes), files.pid, time.monotonic_ns()
        instructions, name = code.instructions(address), encode_name(code.name)
        size = len(instructions)
        length = jitdump.LOAD_HEAD.size + len(name) + 1 + size
        tid = threading.get_native_id()
        # Perf attaches line and unwinding records to the load that follows them.
        records = (
            _debug_info(code, address, now) if code.positions else b"",
            self._unwinding_info(code, address, now) if self._unwinding else b"",
            jitdump.LOAD_HEAD.pack(
                jitdump.LOAD, length, now, pid, tid, address, address, size, index
            ),
            name,
            b"\0",
            instructions,
        )
        positions = files.encoder.code(index, code, moved) if _has_more(code) or moved else b""
        files.write(b"".join(records), positions)
        return _Loaded(code, index, pid)

    def _unwinding_info(self, code: Code, address: int, now: int) -> bytes:
        data = code.unwinding_data()
        size = len(data)
        # Perf maps the tables after the code. Over a neighbour, they would hide even its name.
        fits = address + jitdump.padded(code.size) + size <= self._next_address(address)
        mapped_size = size if fits and code.has_unwinding else 0
        head = jitdump.UNWINDING_HEAD
        return (
            head.pack(jitdump.UNWINDING_INFO, head.size + size, now, size, HEADER_SIZE, mapped_size)
            + data
        )

    def _write_move(self, files: DumpFiles, loaded: _Loaded, old: int, new: int) -> None:
        if files.is_writable():
            prefix = (jitdump.MOVE, jitdump.MOVE_HEAD.size, time.monotonic_ns())
            fields = (new, old, new, loaded.code.size, loaded.code_index)
            files.write(
                jitdump.MOVE_HEAD.pack(*prefix, files.pid, threading.get_native_id(), *fields)
            )

    def _write_free(self, files: DumpFiles, loaded: _Loaded, address: int) -> None:
        if files.is_writable():
            now, size = time.monotonic_ns(), loaded.code.size
            files.write(positions=files.encoder.free(now, loaded.code_index, address, size))


def _has_more(code: Code) -> bool:
    """Whether there is more to say about the code than its load record can hold."""
    function = code.function
    return bool(code.positions or code.tier or function.script or function.kind != "jit")


def _debug_info(code: Code, address: int, now: int) -> bytes:
    """The innermost line of each position."""
    rows = []
    # The last row covers no bytes, so one more marks the code's end.
    for offset, (function, line, column, _) in (
        *code.positions,
        (code.size, code.positions[-1][1]),
    ):
        file = encode_name(function.script.name if function.script else function.name[:256])
        rows.append(jitdump.LINE_ROW.pack(address + offset, line or 0, column or 0) + file + b"\0")
    data = b"".join(rows)
    head = jitdump.DEBUG_INFO_HEAD
    return head.pack(jitdump.DEBUG_INFO, head.size + len(data), now, address, len(rows)) + data
