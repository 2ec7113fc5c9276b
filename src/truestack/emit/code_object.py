"""A code object: one function's instructions, with all that describes them."""

from collections.abc import Callable, Iterable

from truestack.emit.adopt import AdoptedCfi
from truestack.emit.cfi_builder import Cfi
from truestack.emit.eh_frame_writer import DUMMY_HEADER
from truestack.emit.emit_error import EmitError
from truestack.emit.source_positions import (
    Function,
    Position,
    check_function,
    check_name,
    check_position,
    check_text,
)
from truestack.formats.jitdump import MAX_RECORD, padded

MAX_CODE_SIZE = MAX_RECORD // 2
_LENGTH_SIZE = 8


class Code:
    """It has no address, so it can be placed anywhere and moved.

    In memory it is the instructions, the metadata and then, only if it has CFI: padding to 8,
    an 8-byte length, .eh_frame and .eh_frame_hdr.
    """

    __slots__ = (
        "_instructions",
        "_metadata",
        "_relocate",
        "function",
        "positions",
        "program",
        "tier",
    )

    def __init__(
        self,
        function: str | Function,
        instructions: bytes | bytearray | memoryview,
        cfi: Cfi | AdoptedCfi | None = None,
        *,
        metadata: bytes | bytearray | memoryview = b"",
        positions: Iterable[tuple[int, Position]] = (),
        tier: str | None = None,
        relocate: Callable[[bytearray, int], None] | None = None,
    ) -> None:
        if isinstance(function, str):
            check_name(function)
            self.function = Function(function)
        else:
            check_function(function)
            self.function = function
        check_text("a tier", tier, optional=True)
        self.tier = tier
        self._instructions = bytes(instructions)
        self._metadata = bytes(metadata)
        self._relocate = relocate
        size = len(self._instructions)
        if not 0 < size <= MAX_CODE_SIZE - len(self._metadata):
            raise EmitError(f"{self.name} needs instructions, and at most {MAX_CODE_SIZE} bytes")
        self.program = None if cfi is None else cfi.finish(size)
        self.positions = self._checked(positions) if positions else ()

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def size(self) -> int:
        """The one code size: of the load record, the FDE and the symbol. Metadata is not in it."""
        return len(self._instructions)

    @property
    def has_unwinding(self) -> bool:
        return self.program is not None

    @property
    def unwinding_offset(self) -> int:
        """Where .eh_frame starts in the object, if it has one."""
        return padded(len(self._instructions) + len(self._metadata)) + _LENGTH_SIZE

    @property
    def object_size(self) -> int:
        """The room to give it. That includes the gap which perf needs after the instructions."""
        if self.program is None:
            return len(self._instructions) + len(self._metadata)
        return self.unwinding_offset + self.program.unwinding_size

    def instructions(self, address: int) -> bytes:
        """The instructions as they are at `address`."""
        if self._relocate is None:
            return self._instructions
        relocated = bytearray(self._instructions)
        self._relocate(relocated, address)
        if len(relocated) != self.size:
            raise EmitError(f"relocation changed the size of {self.name}")
        return bytes(relocated)

    def to_bytes(self, address: int = 0) -> bytes:
        """The whole object. The address matters only to `relocate`."""
        body = self.instructions(address) + self._metadata
        if self.program is None:
            return body
        offset = self.unwinding_offset
        data = self.program.unwinding_data(len(self._instructions), offset)
        return body.ljust(offset - _LENGTH_SIZE, b"\0") + len(data).to_bytes(8, "little") + data

    def unwinding_data(self) -> bytes:
        """The payload of jitdump's record 4, encoded to follow the instructions as perf has it."""
        if self.program is None:
            return DUMMY_HEADER
        size = len(self._instructions)
        return self.program.unwinding_data(size, padded(size))

    def _checked(
        self, positions: Iterable[tuple[int, Position]]
    ) -> tuple[tuple[int, Position], ...]:
        """Of several positions at one offset the last holds, and one at the end covers nothing."""
        rows: dict[int, Position] = {}
        previous, size = 0, self.size
        for offset, position in positions:
            if offset > size:
                raise EmitError(
                    f"{self.name} has a position at offset {offset}, past the code's end at {size}"
                )
            if offset < previous:
                raise EmitError(f"the positions of {self.name} go back from {previous} to {offset}")
            check_position(position, self.function)
            rows[offset], previous = position, offset
        rows.pop(size, None)
        return tuple(rows.items())


def check_address(code: Code, address: int) -> None:
    if not 0 < address <= 2**63 - code.size:
        raise EmitError(f"{code.name} cannot be at the address {address:#x}")


def check_architecture(code: Code, architecture: str) -> None:
    if code.program is not None and code.program.architecture != architecture:
        raise EmitError(
            f"the CFI of {code.name} is for {code.program.architecture}, not {architecture}"
        )
