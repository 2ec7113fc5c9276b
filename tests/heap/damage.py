"""Damages an image as a list of edits says, and names its stack. The fuzzer shares this."""

import struct
from collections.abc import Iterator
from functools import cache

from tests.heap.image import NODES, Space, StackFrame, load
from tests.heap.replay import Replay
from truestack.model.frames import UNRESOLVED
from truestack.runtimes.v8.code import SPARKPLUG, JsCode
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.heap.heap_code import BaselineCode

# A kind, the read at which it happens, a word among those that the reader uses, and a value.
EDIT = struct.Struct("<BHIQ")
_MOST_EDITS = 64
_EXTREMES = 0, 1, -1, 2**31 - 1, -(2**31), 1 << 16, 1 << 21, (1 << 24) - 1
# Of a stack with a dozen frames. Even a garbage length must not cost more.
_MOST_READS, _MOST_BYTES = 500_000, 2 << 30


@cache
def _used_words(node: int | str) -> tuple[list[int], list[int]]:
    """The start of each read, as a long one is mostly text or padding; and the pointers there."""
    image, starts = load(node), set()
    space = Space(image)

    def read(address: int, size: int) -> bytes | None:
        data = space.read(address, size)
        starts.update(range(address & -8, address + min(len(data or b""), 256), 8))
        return data

    replay = Replay(image.facts, read)
    replay.frames(image.frames)
    return sorted(starts), sorted({x for x in map(space.word, starts) if x & 1 and x - 1 in starts})


def _apply(space: Space, node: int | str, kind: int, choice: int, value: int) -> None:
    words, pointers = _used_words(node)
    address = words[choice % len(words)]
    match kind % 8:
        case 0:
            space.put(address, space.word(address) ^ 1 << value % 64)
        case 1:
            space.put(address + value % 8, value >> 8, 1)
        case 2:
            space.put(address, value)
        case 3:  # as a length or an index
            space.put(address + 4, _EXTREMES[value % len(_EXTREMES)], 4)
        case 4:
            space.put(address + 4, (space.word(address) >> 32) + value % 9 - 4, 4)
        case 5:
            space.put(address, pointers[value % len(pointers)])
        case 6:  # a cycle, if this is one of an object's first fields
            space.put(address, address + 1 - 8 * (value % 6))
        case 7:
            space.unmap(address)


def _nearby(frame: StackFrame, distance: int) -> Iterator[StackFrame]:
    yield frame
    if not frame.is_builtin:
        for is_return in (False, True):
            yield StackFrame(frame.address + distance, is_return, False, frame.slots)


@cache
def _logged(node: int | str) -> list[JsCode]:
    """Its compiled code, as a log would tell of it."""
    image, logged = load(node), []
    replay = Replay(image.facts, Space(image).read)
    for code in (x.code for x in map(replay.found, image.frames) if x):
        if isinstance(code, JsCode | BaselineCode):
            function, tier = JsFunction(b"logged"), getattr(code, "tier", SPARKPLUG)
            function.end = 1 << 20
            logged.append(JsCode(code.context, code.start, code.size, function, tier))
            logged[-1].sibling = lambda *key, function=function: function
    return logged


def _ask_the_rest(replay: Replay, node: int | str) -> None:
    for logged in _logged(node):
        if code := replay.reader.described(logged):
            for offset in range(0, logged.size, 37):
                code.frames(offset)
    replay.reader.regexps.interpreted_under(UNRESOLVED, load(node).frames[0].slots.values())


def name_damaged(data: bytes) -> None:
    """The first byte chooses the image, and the second other places to ask about."""
    node, distance = NODES[sum(data[:1]) % len(NODES)], 2 * sum(data[1:2]) - 256
    whole = min(max(len(data) - 2, 0) // EDIT.size, _MOST_EDITS) * EDIT.size
    # Half are made before the first read, and the rest while the reader is at work.
    edits = [
        (when % 2048 if when & 1 else 0, kind, choice, value)
        for kind, when, choice, value in EDIT.iter_unpack(data[2 : 2 + whole])
    ]
    edits.sort(reverse=True)
    image = load(node)
    space, reads, total = Space(image), 0, 0

    def read(address: int, size: int) -> bytes | None:
        nonlocal reads, total
        while edits and edits[-1][0] <= reads:
            _apply(space, node, *edits.pop()[1:])
        reads, total = reads + 1, total + size
        assert reads < _MOST_READS
        assert total < _MOST_BYTES
        return space.read(address, size)

    replay = Replay(image.facts, read)
    for _ in range(2):
        replay.frames(each for frame in image.frames for each in _nearby(frame, distance))
        _ask_the_rest(replay, node)
        replay.survey()
