"""Typed and bounded reads of objects in a heap that is changing as it is read."""

import struct
from collections.abc import Callable, Container, Sequence

from truestack.errors import FormatError
from truestack.runtimes.v8.heap.build import Build
from truestack.runtimes.v8.script_text import as_units

# Far above any table or function that V8 makes, so that a garbage length costs little.
LARGEST_TABLE = 16 << 20
LONGEST_SCRIPT = 256 << 20

_WORD = struct.Struct("<Q")
# A map's own map, and its instance type.
_MAP = struct.Struct("<Q4xH")
_STRING = struct.Struct("<Q4xi")
_HEAP_OBJECT, _WEAK = 1, 2
_USER_SPACE = 1 << 56
_MOST_MAPS = 4096
ARRAY_HEADER = 16
# From src/objects/instance-type.h.
_FIRST_NOT_STRING, _REPRESENTATION, _ONE_BYTE, _UNCACHED = 0x80, 7, 8, 0x10
_SEQUENTIAL, _CONS, _EXTERNAL, _SLICED, _THIN = 0, 1, 2, 3, 5
_MOST_STRING_PIECES = 10_000


class UnreadableError(FormatError):
    """Memory is gone, or does not hold what the pointer to it promised."""


def smi(word: int) -> int:
    """The number in the upper half of a word."""
    return (word >> 32 ^ 1 << 31) - (1 << 31)


def half(words: Sequence[int], offset: int) -> int:
    """The 32 bits at an offset in bytes."""
    return words[offset // 8] >> 8 * (offset % 8) & 0xFFFFFFFF


class Memory:
    """A *pointer* has V8's tag, and an *address* has none. Every method raises UnreadableError."""

    def __init__(self, build: Build, read: Callable[[int, int], bytes | None]) -> None:
        self.build, self.layout, self._read = build, build.layout, read
        self._types: dict[int, int] = {}

    def read(self, address: int, size: int) -> bytes:
        if size == 0:
            return b""
        data = self._read(address, size) if 0 < address < _USER_SPACE and size > 0 else None
        if data is None:
            raise UnreadableError("no such memory")
        return data

    def constant(self, name: str) -> int:
        """One of `Facts.constants` that naming does not need, and so that a build may lack."""
        if name not in self.build.facts.constants:
            raise UnreadableError(f"the build does not publish {name}")
        return self.build.facts.constants[name]

    def word(self, address: int) -> int:
        value: int = _WORD.unpack(self.read(address, 8))[0]
        return value

    def words(self, address: int, count: int) -> Sequence[int]:
        return memoryview(self.read(address, 8 * count)).cast("Q")

    def type_by_map(self, map_pointer: int) -> int:
        if (known := self._types.get(map_pointer)) is not None:
            return known
        meta_map, found = _MAP.unpack(self.read(_address_of(map_pointer), _MAP.size))
        if _MAP.unpack(self.read(_address_of(meta_map), _MAP.size))[1] != self.build.map_type:
            raise UnreadableError("not a map")
        if len(self._types) == _MOST_MAPS:
            self._types.clear()
        self._types[map_pointer] = found
        return int(found)

    def type_of(self, pointer: int) -> int:
        return self.type_by_map(self.word(_address_of(pointer)))

    def fields(self, pointer: int, instance_type: int, size: int) -> Sequence[int]:
        """The words of the first `size` bytes of an object of this type."""
        words = self.words(_address_of(pointer), size // 8)
        if self.type_by_map(words[0]) != instance_type:
            raise UnreadableError("an object of another type")
        return words

    def byte_array(self, pointer: int) -> bytes | None:
        """None for another type of object, such as `undefined`."""
        return self._elements(pointer, self.build.byte_array_types, 1)

    def array(self, pointer: int) -> Sequence[int]:
        if (data := self._elements(pointer, self.build.array_types, 8)) is None:
            raise UnreadableError("not an array")
        return memoryview(data).cast("Q")

    def string(self, pointer: int, longest: int = LONGEST_SCRIPT) -> str | None:
        """With a character for each UTF-16 unit. None for a number or another type of object."""
        if not pointer & _HEAP_OBJECT:
            return None
        _, kind, length = self._string_header(pointer)
        if kind >= _FIRST_NOT_STRING:
            return None
        if not 0 <= length <= longest:
            raise UnreadableError("a string is too long")
        pieces: list[str] = []
        pending = [(pointer, 0, length)]
        for _ in range(_MOST_STRING_PIECES):
            if not pending:
                return "".join(pieces)
            piece = self._piece(*pending.pop())
            if isinstance(piece, str):
                pieces.append(piece)
            else:
                pending += piece
        raise UnreadableError("a string has too many pieces")

    def _piece(self, pointer: int, start: int, end: int) -> str | list[tuple[int, int, int]]:
        """A part of a string, or the parts of others that make it up, the last first."""
        if start >= end:
            return ""
        address, kind, length = self._string_header(pointer)
        shape = kind & _REPRESENTATION
        if kind >= _FIRST_NOT_STRING or start < 0 or end > length:
            raise UnreadableError("not the string that was meant")
        if shape == _SEQUENTIAL:
            return self._characters(kind, address + 16, start, end)
        if shape == _THIN:
            return [(self.word(address + 16), start, end)]
        first, second = self.words(address + 16, 2)
        if shape == _EXTERNAL and not kind & _UNCACHED:
            return self._characters(kind, second, start, end)
        if shape == _SLICED:
            return [(first, start + smi(second), end + smi(second))]
        if shape != _CONS:
            raise UnreadableError("a string's characters are hidden")
        split = self._string_header(first)[2]
        if split < 0:
            raise UnreadableError("not the string that was meant")
        return [(second, max(start - split, 0), end - split), (first, start, min(end, split))]

    def _string_header(self, pointer: int) -> tuple[int, int, int]:
        """Its address, type and length. During a scavenge, its map may be its copy's address."""
        address = _address_of(pointer)
        map_word, length = _STRING.unpack(self.read(address, _STRING.size))
        if map_word & 7 == 0:
            address = map_word
            map_word, length = _STRING.unpack(self.read(address, _STRING.size))
        return address, self.type_by_map(map_word), length

    def _characters(self, kind: int, address: int, start: int, end: int) -> str:
        if kind & _ONE_BYTE:
            return self.read(address + start, end - start).decode("latin-1")
        data = self.read(address + 2 * start, 2 * (end - start))
        return as_units(data.decode("utf-16-le", "surrogatepass"))

    def _elements(self, pointer: int, types: Container[int], width: int) -> bytes | None:
        if not pointer & _HEAP_OBJECT:
            return None
        map_pointer, length = self.words(_address_of(pointer), 2)
        if self.type_by_map(map_pointer) not in types:
            return None
        if not 0 <= (size := smi(length) * width) <= LARGEST_TABLE:
            raise UnreadableError("an array is too long")
        return self.read(pointer - 1 + ARRAY_HEADER, size)


def strong(pointer: int) -> int:
    """What a weak reference points to."""
    return pointer & ~_WEAK


def _address_of(pointer: int) -> int:
    if pointer & 7 != _HEAP_OBJECT:
        raise UnreadableError("not a pointer")
    return pointer - 1
