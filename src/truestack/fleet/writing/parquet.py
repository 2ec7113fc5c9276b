"""Columns to the bytes of a Parquet file.

arro3 does it in under half of the resident memory that pyarrow or DuckDB would add to a watcher.
"""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.fleet.extra import needs_extra
from truestack.fleet.schema import FLAG, INT, LONG, TEXT, Type
from truestack.fleet.writing.footer import without_statistics

with needs_extra():
    from arro3.core import Array, DataType, Field, Table, list_array, struct_array
    from arro3.io import write_parquet

_TYPES = {
    INT: DataType.int32(),
    LONG: DataType.int64(),
    FLAG: DataType.bool(),
    TEXT: DataType.string(),
    "DOUBLE": DataType.float64(),
}
_COMPRESSION = "zstd(6)"


class Coded(NamedTuple):
    """A column that repeats a few values."""

    values: Sequence[Any]
    codes: NDArray[np.integer]


class Lists(NamedTuple):
    """List `n` has the items from `bounds[n]` to `bounds[n + 1]`."""

    bounds: Sequence[int] | NDArray[np.integer]
    items: Any


def valid(text: str) -> str:
    """Parquet's text is strict UTF-8, so a lone surrogate is spelt out."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def one_row(row: Mapping[str, Any], schema: Mapping[str, Type]) -> bytes:
    """A list of structs is given as its columns, by name."""
    arrays: dict[str, Any] = {
        name: _array(
            Lists([0, _length(row[name])], row[name]) if isinstance(kind, list) else [row[name]],
            kind,
        )
        for name, kind in schema.items()
    }
    leaves = [leaf for name, kind in schema.items() for leaf in _leaves((name,), kind)]
    steps: dict[Any, Any] = {
        path: "delta_binary_packed" for path, _ in leaves if path[-1] == "offset_ns"
    }
    # zstd finds what stacks and sorted frames have in common, unless their bits are packed.
    plain: dict[Any, bool] = {
        path: False for path, kind in leaves if kind != TEXT or path[0] != "samples"
    }
    out = io.BytesIO()
    write_parquet(
        Table.from_pydict(arrays),
        out,
        compression=_COMPRESSION,
        column_dictionary_enabled=plain,
        column_encoding=steps,
        skip_arrow_metadata=True,
    )
    return without_statistics(out.getvalue())


def _length(column: Any) -> int:
    if isinstance(column, Coded):
        return len(column.codes)
    if isinstance(column, Lists):
        return len(column.bounds) - 1
    return _length(next(iter(column.values()))) if isinstance(column, dict) else len(column)


def _array(column: Any, kind: Type) -> Array:
    if isinstance(kind, list):
        items = _array(column.items, kind[0])
        return list_array(
            _array(np.asarray(column.bounds), INT),
            items,
            type=DataType.list(Field("element", items.type)),
        )
    if isinstance(kind, dict):
        arrays = {name: _array(column[name], each) for name, each in kind.items()}
        fields = [Field(name, array.type) for name, array in arrays.items()]
        return struct_array(list(arrays.values()), fields=fields)
    if isinstance(column, Coded):
        return _array(column.values, kind).take(_array(column.codes, INT))
    if isinstance(column, np.ndarray) and len(column):
        numbers = np.ascontiguousarray(column, np.int32 if kind == INT else np.int64)
        return Array.from_numpy(numbers).cast(_TYPES[kind])
    if kind == TEXT:
        column = [each and valid(each) for each in column]
    return Array(list(column), _TYPES[kind])


def _leaves(path: tuple[str, ...], kind: Type) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(kind, list):
        yield from _leaves((*path, "list", "element"), kind[0])
    elif isinstance(kind, dict):
        for name, each in kind.items():
            yield from _leaves((*path, name), each)
    else:
        yield path, kind
