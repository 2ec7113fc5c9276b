"""Frames to the columns of `schema.FRAME`, and back."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.fleet.schema import FRAME
from truestack.fleet.writing.parquet import Coded, valid
from truestack.fleet.writing.stack_lists import mixed
from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.model.packages import in_package, package_of
from truestack.model.reasons import Reason
from truestack.model.reasons_catalog import from_json, to_json

_NAMES = list(FRAME)
_OF_FUNCTION, _OF_STATE = _NAMES[: _NAMES.index("line")], _NAMES[_NAMES.index("tier") :]


class FrameColumns(NamedTuple):
    # In order of file, function and line, which compresses best.
    columns: dict[str, Any]
    # For each frame as it was given: its row, and a hash of all that the row holds.
    rows: NDArray[np.int32]
    hashes: NDArray[np.uint64]


def frame_columns(frames: Sequence[Frame], source_ids: Mapping[str, str]) -> FrameColumns:
    functions = sorted(
        {frame.function for frame in frames}, key=lambda f: (f.file or "", f.line or 0, f.name)
    )
    numbers = {function: number for number, function in enumerate(functions)}
    states: dict[tuple[Any, ...], int] = {}
    table = np.array(
        [
            (numbers[f[0]], f.line or 0, f.column or 0, states.setdefault(f[3:], len(states)))
            for f in frames
        ],
        np.int64,
    ).reshape(-1, 4)
    function_rows = [_function_row(each, source_ids) for each in functions]
    state_rows = [
        (tier, bool(inlined), unsure and as_json(to_json(unsure)), bool(awaits), bool(repeats))
        for tier, inlined, unsure, awaits, repeats in states
    ]
    hashes = _hashes(function_rows)[table[:, 0]]
    for part in (table[:, 1], table[:, 2], _hashes(state_rows)[table[:, 3]]):
        hashes = mixed(mixed(hashes) + part.astype(np.uint64))
    order = np.lexsort(table.T[::-1])
    function, line, column, state = table[order].T
    columns: dict[str, Any] = {
        "line": [each or None for each in line.tolist()],
        "col": [each or None for each in column.tolist()],
    }
    for names, rows, codes in (
        (_OF_FUNCTION, function_rows, function),
        (_OF_STATE, state_rows, state),
    ):
        columns |= {name: Coded([row[n] for row in rows], codes) for n, name in enumerate(names)}
    return FrameColumns(columns, np.argsort(order).astype(np.int32), hashes)


def frame_of(row: Sequence[Any], file: str | None) -> Frame:
    """`file` is the name under which the profile keeps the frame's source."""
    name, title, kind, owner, _, start, start_column, module, package, internal, _, *rest = row
    line, column, tier, inlined, unsure, awaits, repeats = rest
    function = Function(
        name, Kind(kind), Owner(owner), file, start, start_column, module, internal, title=title
    )
    function = in_package(function, package)
    return Frame(function, line, column, tier, inlined, unsure and _doubt(unsure), awaits, repeats)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))


def labels_json(labels: Mapping[str, str]) -> str:
    return as_json({valid(key): valid(value) for key, value in labels.items()})


def number_for(*values: object) -> int:
    """A 64-bit hash of plain values."""
    digest = hashlib.blake2b(ascii(values).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def _hashes(rows: Sequence[tuple[object, ...]]) -> NDArray[np.uint64]:
    return np.array([number_for(*row) for row in rows], np.int64).view(np.uint64)


def _function_row(function: Function, source_ids: Mapping[str, str]) -> tuple[object, ...]:
    return (
        function.name,
        function.title,
        function.kind.value,
        function.owner.value,
        function.file,
        function.line,
        function.column,
        function.module,
        package_of(function),
        bool(function.internal),
        source_ids.get(function.file or ""),
    )


@lru_cache(maxsize=256)
def _doubt(text: str) -> Reason:
    return from_json(json.loads(text))
