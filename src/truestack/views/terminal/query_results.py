"""The rows that answer a query, as a table or as JSON. Neither holds them all in memory."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import chain, islice
from typing import Any, TextIO

from rich.cells import cell_len

from truestack.formats.text import printable

_ROWS_MEASURED = 1000


def print_rows(columns: Sequence[str], rows: Iterator[Sequence[Any]], out: TextIO) -> None:
    first = list(islice(rows, _ROWS_MEASURED))
    of_columns = list(zip(columns, *first, strict=True))
    widths = [max(cell_len(_text(each)) for each in values) for values in of_columns]
    are_numbers = [any(type(each) in (int, float, Decimal) for each in v) for v in of_columns]
    for row in chain([columns], first, rows) if columns else ():
        cells = []
        for text, width, is_number in zip(map(_text, row), widths, are_numbers, strict=True):
            room = " " * (width - cell_len(text))
            cells.append(room + text if is_number else text + room)
        out.write("  ".join(cells).rstrip() + "\n")


def print_rows_as_json(columns: Sequence[str], rows: Iterator[Sequence[Any]], out: TextIO) -> None:
    """An array with an object for each row. A repeated name gets a number."""
    uses: Counter[str] = Counter()
    keys = []
    for name in columns:
        keys.append(f"{name}_{uses[name]}" if uses[name] else name)
        uses[name] += 1
    out.write("[")
    for number, row in enumerate(rows):
        out.write(
            ",\n " * bool(number) + json.dumps(dict(zip(keys, map(_plain, row), strict=True)))
        )
    out.write("]\n")


def _text(value: Any) -> str:
    plain = _plain(value)
    if isinstance(value, float) or isinstance(plain, str):
        return printable(str(value if isinstance(value, float) else plain))
    return "" if plain is None else printable(json.dumps(plain, ensure_ascii=False))


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, datetime):
        in_utc = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return f"{in_utc.isoformat()}Z"
    if isinstance(value, date):
        return value.isoformat()
    return value.hex() if isinstance(value, bytes) else str(value)
