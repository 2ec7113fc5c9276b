"""The memory that naming one stack took, with that stack and V8's own account of it."""

import lzma
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec

from truestack.runtimes.v8.heap.build import Facts

FOLDER = Path(__file__).with_name("images")
MAJORS = (20, 22, 24, 25, 26)
# The name of each image. A bare number is for x86-64.
NODES = (*MAJORS, *(f"{major}-aarch64" for major in MAJORS))
_PAGE = 4096


class StackFrame(msgspec.Struct):
    address: int
    is_return: bool
    # It is in the binary, as the interpreter is.
    is_builtin: bool
    # By distance from the frame pointer.
    slots: dict[int, int]


class Image(msgspec.Struct):
    facts: Facts
    # The mappings that were read from. All of them but the `pieces` is zero.
    ranges: list[tuple[int, int]]
    pieces: list[tuple[int, bytes]]
    frames: list[StackFrame]
    # The name, line and column of each frame in `Error.stack`.
    truth: list[tuple[str | None, int, int]]

    def save(self, node: int | str) -> None:
        _path(node).write_bytes(lzma.compress(msgspec.msgpack.encode(self)))


@cache
def load(node: int | str) -> Image:
    return msgspec.msgpack.decode(lzma.decompress(_path(node).read_bytes()), type=Image)


def _path(node: int | str) -> Path:
    return FOLDER / f"node{node}.msgpack.xz"


class Space:
    """An image as an address space, which a test may change."""

    def __init__(self, image: Image) -> None:
        self.ranges, self.holes = list(image.ranges), set[int]()
        self._pages: dict[int, bytearray] = {}
        for address, data in image.pieces:
            self.write(address, data)

    def read(self, address: int, size: int) -> bytes | None:
        if not any(start <= address <= end - size for start, end in self.ranges):
            return None
        data = bytearray(size)
        for page, inside, outside in _parts(address, size):
            if page in self.holes:
                return None
            if page in self._pages:
                data[outside] = self._pages[page][inside]
        return bytes(data)

    def write(self, address: int, data: bytes) -> None:
        for page, inside, outside in _parts(address, len(data)):
            self._pages.setdefault(page, bytearray(_PAGE))[inside] = data[outside]

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8) or b"", "little")

    def put(self, address: int, value: int, size: int = 8) -> None:
        self.write(address, (value % 256**size).to_bytes(size, "little"))

    def unmap(self, address: int) -> None:
        self.holes.add(address & -_PAGE)


def _parts(address: int, size: int) -> Iterator[tuple[int, slice, slice]]:
    """Each page, the part of it that is meant, and where that is in the whole."""
    for page in range(address & -_PAGE, address + size, _PAGE):
        start, end = max(page, address), min(page + _PAGE, address + size)
        yield page, slice(start - page, end - page), slice(start - address, end - address)
