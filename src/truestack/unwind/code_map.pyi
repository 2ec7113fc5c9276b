from typing import NamedTuple

from truestack.model.code import Code

LARGEST_CODE: int

class Placement(NamedTuple):
    start: int
    end: int
    # The address of the code's offset 0.
    base: int
    # None for anonymous memory, which says nothing of what it holds.
    code: Code | None
    # When JIT code was announced, and the name of the source that did so. None for a mapping.
    time: int | None = None
    source: str | None = None

class CodeMap:
    """Mappings never overlap each other, nor does JIT code. JIT code hides the mapping below."""

    def copy(self) -> CodeMap: ...
    def binaries(self) -> set[Code]: ...
    def map(self, start: int, size: int, file_offset: int, binary: Code | None) -> None: ...
    def unmap(self, start: int, end: int) -> None:
        """Removes the mappings in a range, and the JIT code with them."""

    def load(
        self, start: int, size: int, code: Code | None, time: int = 0, source: str | None = None
    ) -> list[Placement]:
        """Places JIT code, and returns what it displaces."""

    def clear(self, start: int, end: int) -> list[Placement]:
        """Removes, and returns, all JIT code that reaches into a range."""

    def is_occupied(self, start: int, end: int) -> bool:
        """Whether any JIT code reaches into a range."""

    def find(self, address: int) -> Placement | None: ...
    def mapping_at(self, address: int) -> Placement | None: ...
