"""V8's memory, and the packed tables in it."""

from collections.abc import Iterator

from tests.heap import damage
from tests.heap.image import NODES, load
from truestack.formats import v8_tables
from truestack.runtimes.v8.heap.layout import LAYOUTS

_OPCODES = [layout.translation_opcodes for layout in LAYOUTS.values()]


def heap_image(data: bytes) -> None:
    """The reader must not raise even the errors that other targets may."""
    try:
        damage.name_damaged(data)
    except Exception as error:
        raise AssertionError("the reader raised") from error


def heap_image_seeds() -> Iterator[bytes]:
    for image in range(len(NODES)):
        edits = (damage.EDIT.pack(kind, image, 997 * kind, 12345) for kind in range(8))
        yield bytes([image, 120]) + b"".join(edits)


def v8_positions(data: bytes) -> None:
    for flag_bits in (1, 2):
        columns = v8_tables.source_positions(data, flag_bits)
        assert len(columns[0]) == len(columns[1]) == len(columns[2]) <= len(data) // 2
        assert all(min(column, default=0) >= -1 for column in columns)


def v8_positions_seeds() -> list[bytes]:
    return [b"\x00\x84\x03\x08\x14\x91\x01\x80\x80\x80\x80\x10"]


def v8_baseline(data: bytes) -> None:
    """The length of the table, the table, and the bytecode."""
    end = 1 + sum(data[:1])
    sizes = load(NODES[-1]).facts.bytecode_sizes
    starts, offsets = v8_tables.baseline_offsets(data[1:end], data[end:], sizes)
    assert list(starts) == sorted(starts)
    assert all(0 <= offset < len(data) - end for offset in offsets)


def v8_baseline_seeds() -> list[bytes]:
    return [b"\x04\x20\x05\x81\x01" + b"\x04" + b"\x00\x05\x00\x00"]


def v8_translations(data: bytes) -> None:
    """The version, an index, and the translations."""
    opcodes, index = _OPCODES[sum(data[:1]) % len(_OPCODES)], sum(data[1:2])
    frames = v8_tables.translated_frames(data[2:], index, opcodes)
    assert len(frames) <= len(data)
    assert len(v8_tables.translated_functions(data[2:], opcodes)) <= len(data)


def v8_translations_seeds() -> Iterator[bytes]:
    for version, (operands, begin, frame) in enumerate(_OPCODES):
        base = bytes([begin, *[0] * operands[begin], frame, *[2] * operands[frame]])
        copy = bytes([begin, len(base), *[0] * (operands[begin] - 1), len(operands) + 1])
        yield bytes([version, len(base)]) + base + copy
