"""Tells profilers about code: when it appears, moves, fails a guard and goes away."""

import os
import threading
import time
from typing import NamedTuple, Self

from truestack.emit.addresses import Addresses
from truestack.emit.code_object import Code, check_address, check_architecture
from truestack.emit.dump_files import IN_MEMORY, DumpFiles
from truestack.emit.eh_frame_writer import HEADER_SIZE
from truestack.emit.emit_error import EmitError
from truestack.emit.lock import LOCK
from truestack.emit.source_positions import (
    Function,
    Position,
    check_position,
    check_text,
    encode_name,
)
from truestack.emit.targets import target
from truestack.formats import jitdump
from truestack.formats.jitdump import (
    DEBUG_INFO_HEAD,
    LINE_ROW,
    LOAD_HEAD,
    MOVE_HEAD,
    UNWINDING_HEAD,
)

_NO_ADDRESS = 2**64
# A function without a script gives this much of its own name as the file.
_STAND_IN_NAME = 256
_ONLY_A_NAME = Function("")[1:]


class _Loaded(NamedTuple):
    code: Code
    code_index: int
    # The process whose dump has the load, which after a fork is not this one.
    pid: int | None


class JitDump:
    """Writes jit-<pid>.dump and jit-<pid>.positions to `folder`, $JITDUMPDIR or the current folder.

    With `enabled` false, no file is made and every method returns at once.
    With `unwinding` false, record 4 is left out, for versions of perf that do not know it.
    With `in_memory`, the files have no place on disk, and serve a profiler that attaches later.
    With `quiet`, a failure to write gives no warning, as suits a hook in someone else's program.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        enabled: bool = True,
        unwinding: bool = True,
        architecture: str | None = None,
        in_memory: bool = False,
        quiet: bool = False,
    ) -> None:
        self._enabled = enabled
        self._unwinding = unwinding
        self._loaded: dict[int, _Loaded] = {}
        self._addresses = Addresses()
        self._files: DumpFiles | None = None
        if enabled:
            folder = folder or os.environ.get("JITDUMPDIR") or os.curdir
            place = IN_MEMORY if in_memory else os.path.realpath(folder)
            with LOCK:
                self._files = DumpFiles.acquire(place, target(architecture).architecture, quiet)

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
            room = self._room_at(code, address)
            self._add(address, self._write_load(files, code, address, room, moved=False))

    def move(self, old_address: int, new_address: int) -> None:
        """Announces that code was copied, and that nothing runs at its old address any more."""
        if not self._enabled:
            return
        with LOCK:
            files, loaded = self._open_files(), self._find(old_address)
            self._remove(old_address)
            try:
                room = self._room_at(loaded.code, new_address)
            except EmitError:
                self._add(old_address, loaded)
                raise
            is_in_dump = loaded.pid is not None and loaded.pid == files.pid
            if is_in_dump and not (self._unwinding and loaded.code.has_unwinding):
                self._write_move(files, loaded, old_address, new_address)
            else:
                # Perf loses the tables of code that a move record moves, and a child's dump has no
                # load for such a record to refer to.
                self._write_free(files, loaded, old_address)
                loaded = self._write_load(files, loaded.code, new_address, room, moved=True)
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
            check_text("a deopt's reason", reason)
            check_text("a deopt's kind", kind)
            check_text("a deopt's explanation", explanation, optional=True)
            if files.is_writable():
                words = {"kind": kind, "reason": reason, "explanation": explanation}
                line = files.encoder.deopt(time.monotonic_ns(), index, code, position, words)
                files.write(positions=line)

    def warn(self, text: str) -> None:
        """Adds a sentence to the warnings of any profile that truestack makes of this process."""
        if not self._enabled:
            return
        with LOCK:
            files = self._open_files()
            check_text("a warning", text)
            if files.is_writable():
                files.write(positions=files.encoder.warning(text))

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
        self._addresses.add(address)

    def _remove(self, address: int) -> None:
        self._addresses.remove(address)
        del self._loaded[address]

    def _room_at(self, code: Code, address: int) -> int:
        """The distance to the next loaded code. Raises if this code would overlap any."""
        check_address(code, address)
        below, above = self._addresses.around(address)
        if below is not None and below + self._loaded[below].code.size > address:
            raise self._overlap(code, address, below)
        if above is not None and above < address + code.size:
            raise self._overlap(code, address, above)
        return (above or _NO_ADDRESS) - address

    def _overlap(self, code: Code, address: int, start: int) -> EmitError:
        other = self._loaded[start].code
        return EmitError(
            f"{code.name} at {address:#x} overlaps {other.name} at {start:#x}; free that first"
        )

    def _write_load(
        self, files: DumpFiles, code: Code, address: int, room: int, moved: bool
    ) -> _Loaded:
        if not files.is_writable():
            return _Loaded(code, 0, None)
        function = code.function
        body = b"%s\0%s" % (encode_name(function.name), code.instructions(address))
        # Only now, when nothing can fail: an index that is passed over stands for a lost record.
        index, pid, now = next(files.indexes), files.pid, time.monotonic_ns()
        tid, length = threading.get_native_id(), LOAD_HEAD.size + len(body)
        head = LOAD_HEAD.pack(
            jitdump.LOAD, length, now, pid, tid, address, address, code.size, index
        )
        # Perf attaches line and unwinding records to the load that follows them.
        lines = _debug_info(code, address, now) if code.positions else b""
        tables = _unwinding_info(code, room, now) if self._unwinding else b""
        has_more = lines or moved or code.tier or function[1:] != _ONLY_A_NAME
        positions = files.encoder.code(index, code, moved) if has_more else b""
        files.write(b"".join((lines, tables, head, body)), positions)
        return _Loaded(code, index, pid)

    def _write_move(self, files: DumpFiles, loaded: _Loaded, old: int, new: int) -> None:
        if files.is_writable():
            prefix = (jitdump.MOVE, MOVE_HEAD.size, time.monotonic_ns())
            fields = (new, old, new, loaded.code.size, loaded.code_index)
            files.write(MOVE_HEAD.pack(*prefix, files.pid, threading.get_native_id(), *fields))

    def _write_free(self, files: DumpFiles, loaded: _Loaded, address: int) -> None:
        if files.is_writable():
            now, size = time.monotonic_ns(), loaded.code.size
            files.write(positions=files.encoder.free(now, loaded.code_index, address, size))


def _unwinding_info(code: Code, room: int, now: int) -> bytes:
    data = code.unwinding_data()
    size = len(data)
    # Perf maps the tables after the code. Over a neighbour, they would hide even its name.
    is_mapped = code.program is not None and jitdump.padded(code.size) + size <= room
    prefix = (jitdump.UNWINDING_INFO, UNWINDING_HEAD.size + size, now)
    return UNWINDING_HEAD.pack(*prefix, size, HEADER_SIZE, size if is_mapped else 0) + data


def _debug_info(code: Code, address: int, now: int) -> bytes:
    """The innermost line of each position, passing over internal functions."""
    # The last row covers no bytes, so one more marks the code's end.
    rows = (*code.positions, (code.size, code.positions[-1][1]))
    data, named, file = bytearray(), None, b""
    for offset, (function, line, column, call) in rows:
        while function.internal and call is not None:
            function, line, column, call = call
        if function is not named:
            named, script = function, function.script
            file = encode_name(script.name if script else function.name[:_STAND_IN_NAME]) + b"\0"
        data += LINE_ROW.pack(address + offset, line or 0, column or 0) + file
    length = DEBUG_INFO_HEAD.size + len(data)
    return DEBUG_INFO_HEAD.pack(jitdump.DEBUG_INFO, length, now, address, len(rows)) + data
