"""Whatever memory holds, the reader raises nothing and does a bounded amount of work."""

import random
import struct

import pytest

from tests.heap.damage import EDIT, name_damaged
from tests.heap.image import NODES, load
from tests.heap.process import Process
from truestack.errors import FormatError
from truestack.runtimes.v8.code import TURBOFAN
from truestack.runtimes.v8.heap.build import Build
from truestack.runtimes.v8.heap.deopt_points import DeoptPoints
from truestack.runtimes.v8.heap.layout import LAYOUTS

_LAYOUT = LAYOUTS[14, 6]
_BEGIN, _FRAME = b"\x0e\x00\x02\x02", b"\x00\x02\x04\x00\x00\x00\x00"


@pytest.mark.parametrize("image", range(len(NODES)))
@pytest.mark.parametrize("edits", [4, 24])
def test_random_damage(image, edits):
    for seed in range(12):
        name_damaged(
            bytes([image]) + random.Random(f"{image} {seed}").randbytes(1 + edits * EDIT.size)
        )


def _points(translations, index, eager_count=0):
    """With one call, which returns to 5."""
    data = [0] * _LAYOUT.deopt_entries + [0, index << 32, 5 << 32]
    data[_LAYOUT.deopt_first_exit : _LAYOUT.deopt_first_exit + 2] = (
        99 << 32,
        eager_count % 2**32 << 32,
    )
    return DeoptPoints(Build(load(26).facts), TURBOFAN, data, translations, b"", b"")


def test_a_negative_count_of_exits_is_refused():
    assert _points(_BEGIN + _FRAME, 0).at_return(5) == [(2, 1)]
    with pytest.raises(FormatError):
        _points(_BEGIN + _FRAME, 0, eager_count=-3).at_return(5)


def test_an_index_into_the_middle_of_an_operation_gives_no_frames():
    hidden = b"\x00" + _BEGIN + b"\x00\x02\x08\x00\x00\x00\x0c"
    assert _points(hidden, 1).at_return(5) is None


def test_a_translation_of_endless_frames_gives_none():
    assert _points(_BEGIN + _FRAME * 5000, 0).at_return(5) is None


class _Strings:
    """Makes strings in the place of a function's instructions."""

    def __init__(self):
        process = Process(26)
        self._space, self._next = process.space, process.header("turbofan").start
        self.memory = process.replay.reader.memory
        meta_map = self._space.word(self._space.word(process.header("turbofan").pointer - 1) - 1)
        self._maps = [self._add(struct.pack("<Q4xH2x", meta_map, 8 | shape)) for shape in range(8)]

    def _add(self, data):
        self._space.write(self._next, data)
        self._next += len(data)
        return self._next - len(data) + 1

    @property
    def following(self):
        return self._next + 1

    def make(self, shape, length, first, second=0):
        return self._add(struct.pack("<Q4xiQq", self._maps[shape], length, first, second))


_FLAT, _CONS, _SLICED, _THIN = 0, 1, 3, 5


def test_a_string_is_joined_from_pieces_of_each_shape():
    strings = _Strings()
    flat = strings.make(_FLAT, 8, int.from_bytes(b"abcdefgh", "little"))
    joined = strings.make(_CONS, 11, strings.make(_SLICED, 3, flat, 2 << 32), flat)
    assert strings.memory.string(strings.make(_THIN, 11, joined)) == "cdeabcdefgh"


@pytest.mark.parametrize("shape", [_CONS, _SLICED, _THIN])
def test_a_string_that_holds_itself_is_refused(shape):
    strings = _Strings()
    with pytest.raises(FormatError, match="too many pieces"):
        strings.memory.string(strings.make(shape, 4, strings.following))


@pytest.mark.parametrize("length", [-1, 2**31 - 1])
def test_a_string_of_a_garbage_length_is_refused(length):
    strings = _Strings()
    with pytest.raises(FormatError, match="too long"):
        strings.memory.string(strings.make(_FLAT, length, 0))
