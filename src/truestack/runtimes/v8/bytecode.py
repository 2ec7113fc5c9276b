"""From the tagged pointer in an interpreter's frame to the bytecode that V8's log tells of."""

from collections import Counter
from collections.abc import Mapping

from truestack.model.code import BytecodePlace, Code
from truestack.runtimes.v8.code import JsCode

_HEADER_SIZES = range(29, 100, 2)
_VOTES_THAT_SETTLE = 16
# The offset of a function that has not reached its first bytecode.
_ON_ENTRY = -1


class BytecodeFinder:
    """The log gives the address after the object's header, whose size differs between versions."""

    def __init__(self) -> None:
        self._votes: Counter[int] = Counter()
        self._header: int | None = None

    def find(self, pointer: int, offset: int, loaded: Mapping[int, Code]) -> BytecodePlace | None:
        header = self._header or self._learn_header(pointer, loaded)
        code = loaded.get(pointer + header) if header else None
        if header is None or not isinstance(code, JsCode):
            return None
        # V8 counts the offset from the pointer too.
        is_inside = _ON_ENTRY <= offset - header < code.size
        return BytecodePlace(pointer + header, code, offset - header) if is_inside else None

    def _learn_header(self, pointer: int, loaded: Mapping[int, Code]) -> int | None:
        if size := next((size for size in _HEADER_SIZES if pointer + size in loaded), None):
            self._votes[size] += 1
        for commonest, votes in self._votes.most_common(1):
            if votes >= _VOTES_THAT_SETTLE:
                self._header = commonest
            return commonest
        return None
