"""Takes the statistics and page indexes out of a Parquet file, which arro3 always writes.

They say nothing useful of a file with one row, and would take a fifth of a day's bytes. The footer
is a struct in Thrift's compact protocol, whose fields parquet.thrift numbers.
"""

from typing import TypeAlias

_TRUE, _FALSE, _BYTE, _DOUBLE, _BINARY, _LIST, _STRUCT = 1, 2, 3, 7, 8, 9, 12
_LONG_LIST = 15

# A struct's fields by number, each with its type. A list has the type of its items. Any other
# value stays as its bytes.
_Struct: TypeAlias = "dict[int, tuple[int, _Value]]"
_Value: TypeAlias = "bytes | _Struct | tuple[int, list[_Value]]"

_ROW_GROUPS, _COLUMN_ORDERS = 4, 7
_COLUMNS, _META_DATA = 1, 3
_INDEX_OFFSETS, _INDEX_LENGTHS = (4, 6), (5, 7)
_STATISTICS = (12, 13, 16)


def without_statistics(file: bytes) -> bytes:
    start = len(file) - 8 - int.from_bytes(file[-8:-4], "little")
    footer, pages_end = _Reader(file, start).struct(), start
    footer.pop(_COLUMN_ORDERS, None)
    for group in _structs(footer[_ROW_GROUPS][1]):
        for chunk in _structs(group[_COLUMNS][1]):
            for number in (*_INDEX_OFFSETS, *_INDEX_LENGTHS):
                _, value = chunk.pop(number, (0, None))
                if number in _INDEX_OFFSETS and isinstance(value, bytes):
                    pages_end = min(pages_end, _Reader(value, 0).number() >> 1)
            [meta_data] = _structs(chunk[_META_DATA][1])
            for number in _STATISTICS:
                meta_data.pop(number, None)
    written = _encoded(footer)
    return file[:pages_end] + written + len(written).to_bytes(4, "little") + file[-4:]


class _Reader:
    def __init__(self, data: bytes, at: int) -> None:
        self._data, self._at = data, at

    def struct(self) -> _Struct:
        fields: _Struct = {}
        number = 0
        while head := self._byte():
            number = number + (head >> 4) if head >> 4 else self.number() >> 1
            kind = head & 0xF
            fields[number] = kind, b"" if kind in (_TRUE, _FALSE) else self._value(kind)
        return fields

    def number(self) -> int:
        value = shift = 0
        while (byte := self._byte()) & 0x80:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
        return value | byte << shift

    def _value(self, kind: int) -> _Value:
        if kind == _STRUCT:
            return self.struct()
        if kind == _LIST:
            size, item = divmod(self._byte(), 16)
            size = self.number() if size == _LONG_LIST else size
            return item, [self._value(item) for _ in range(size)]
        start = self._at
        if kind in (_TRUE, _FALSE, _BYTE, _DOUBLE):
            self._at += 8 if kind == _DOUBLE else 1
        else:
            number = self.number()
            self._at += number if kind == _BINARY else 0
        return self._data[start : self._at]

    def _byte(self) -> int:
        self._at += 1
        return self._data[self._at - 1]


def _structs(value: _Value) -> list[_Struct]:
    items = value[1] if isinstance(value, tuple) else [value]
    return [each for each in items if isinstance(each, dict)]


def _encoded(value: _Value) -> bytes:
    if isinstance(value, bytes):
        return value
    out = bytearray()
    if isinstance(value, tuple):
        kind, items = value
        out.append(min(len(items), _LONG_LIST) << 4 | kind)
        out += _varint(len(items)) * (len(items) >= _LONG_LIST)
        return bytes(out) + b"".join(map(_encoded, items))
    last = 0
    for number, (kind, field) in value.items():
        is_near = 0 < number - last < 16
        out += (
            bytes([(number - last) << 4 | kind]) if is_near else bytes([kind]) + _varint(2 * number)
        )
        out += _encoded(field)
        last = number
    return bytes(out) + b"\0"


def _varint(number: int) -> bytes:
    return (
        bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
    )
