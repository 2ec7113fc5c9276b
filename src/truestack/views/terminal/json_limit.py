"""Cuts the long lists of a JSON document, for `--limit`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from truestack.views.terminal.as_json import Document

# Findings are few, and are what a reader came for. Other lists are short, or hold no rows.
_KEPT_WHOLE = {"findings", "events", "gate", "stack"}


def _total(row: Document) -> float:
    return float(row.get("total_bytes") or row.get("total_ms") or row["total"])


# For the lists that do not start with what matters most.
_WEIGHTS: dict[str, Callable[[Document], float]] = {
    "tree": _total,
    "loads": _total,
    "lines": _total,
    "stalls": lambda row: float(row["duration_ms"]),
}


def limited(document: Document, limit: int | None) -> Document:
    """Each list keeps its heaviest rows, in order. `omitted` counts the others, by its path."""
    if limit is None:
        return document
    omitted: Counter[str] = Counter()

    def cut(value: Any, path: tuple[str, ...]) -> Any:
        if path and path[-1] in _KEPT_WHOLE:
            return value
        if isinstance(value, dict):
            return {key: cut(each, (*path, key)) for key, each in value.items()}
        if not (isinstance(value, list) and value and isinstance(value[0], dict)):
            return value
        if len(value) > limit:
            omitted[".".join(path)] += len(value) - limit
            value = list(_heaviest(value, _WEIGHTS.get(path[-1]), limit))
        return [cut(row, path) for row in value]

    return dict(cut(document, ())) | {"omitted": omitted}


def _heaviest(
    rows: Sequence[Document], weight: Callable[[Document], float] | None, limit: int
) -> Iterator[Document]:
    """A parent precedes its children and weighs no less, so what is left of a tree is a tree."""
    if weight is None:
        yield from rows[:limit]
        return
    kept = sorted(sorted(range(len(rows)), key=lambda index: -weight(rows[index]))[:limit])
    numbers = {old: new for new, old in enumerate(kept)}
    for row in map(rows.__getitem__, kept):
        yield row | {"parent": numbers.get(row["parent"])} if "parent" in row else row
