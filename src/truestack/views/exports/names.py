"""Names for formats that know a function by its name alone."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from truestack.model.frames import ANONYMOUS, Function


def distinct_names(functions: Sequence[Function]) -> list[str]:
    """Each function's name, followed by as much of its place as tells it from its namesakes."""
    names = [
        _with_line(function) if function.label == ANONYMOUS else function.label
        for function in functions
    ]
    spellings: tuple[Callable[[Function], str], ...] = (_with_line, _with_column, _with_path)
    for spell in spellings:
        uses = Counter(names)
        names = [
            spell(function) if uses[name] > 1 else name
            for function, name in zip(functions, names, strict=True)
        ]
    return names


def _with_line(function: Function) -> str:
    return _placed(function.label, PurePosixPath(function.file or "").name, function.line)


def _with_column(function: Function) -> str:
    file = PurePosixPath(function.file or "").name
    return _placed(function.label, file, function.line, function.column)


def _with_path(function: Function) -> str:
    return _placed(function.label, function.file, function.line, function.column)


def _placed(name: str, *place: str | int | None) -> str:
    known = ":".join(str(part) for part in place if part)
    return f"{name} {known}" if known else name
