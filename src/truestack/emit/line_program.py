"""The one encoder of .debug_line. All numbers are from sections 6.2 and 7.21 of DWARF 4."""

import struct
from collections.abc import Iterable

from truestack.emit.eh_frame_writer import sleb, uleb

DWARF_VERSION = 4
# One-byte instructions, all statements; the operand counts of the twelve standard opcodes.
_PARAMETERS = bytes((1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1))
_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE = b"\1", b"\2", b"\3", b"\4"
_SET_ADDRESS, _END_SEQUENCE = b"\0\x09\2", b"\0\1\1"


class LineProgram:
    """The lines of one compile unit."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._body = bytearray()

    def file_number(self, name: str) -> int:
        return self._numbers.setdefault(name, len(self._numbers) + 1)

    def add(self, address: int, rows: Iterable[tuple[int, str, int]], end: int) -> None:
        """Rows are (offset, file, line), ascending. Each holds until the next, or until `end`."""
        parts: list[bytes] = []
        at, line, number = 0, 1, 1
        for offset, file, new_line in rows:
            if (new_number := self.file_number(file)) != number:
                parts += _SET_FILE, uleb(new_number)
            parts += _ADVANCE_PC, uleb(offset - at), _ADVANCE_LINE, sleb(new_line - line), _COPY
            at, line, number = offset, new_line, new_number
        if parts:
            self._body += _SET_ADDRESS + address.to_bytes(8, "little")
            self._body += b"".join([*parts, _ADVANCE_PC, uleb(end - at), _END_SEQUENCE])

    def __bytes__(self) -> bytes:
        # No folder, time or size follows a name; an empty one would end the list.
        files = b"".join(file_name(name) + bytes(4) for name in self._numbers)
        header = _PARAMETERS + b"\0" + files + b"\0"
        length = 6 + len(header) + len(self._body)
        return struct.pack("<IHI", length, DWARF_VERSION, len(header)) + header + self._body


def file_name(name: str) -> bytes:
    # Perf reads addr2line's answers line by line.
    return b"?" if not name or "\0" in name else name.replace("\n", " ").encode(errors="replace")
