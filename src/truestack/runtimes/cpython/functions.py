"""Gives a Python function one identity, whether a trampoline or a read of memory named it."""

from functools import lru_cache

from truestack.capture.cpython import descriptions
from truestack.model.frames import UNRESOLVED, Frame
from truestack.runtimes.cpython import definitions, owners
from truestack.runtimes.target import Target

_LARGEST_SOURCE = 8 << 20
_MOST_LINES_OF_DECORATORS = 100

_start_lines = lru_cache(maxsize=512)(definitions.start_lines)


class Functions:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._definitions = lru_cache(maxsize=4096)(self._read_definitions)

    def named(self, name: str, file: str) -> Frame:
        return owners.python_frame(name, file, self._definitions(file).get(name))

    def described(self, description: bytes) -> Frame:
        if (parsed := descriptions.parse(description)) is None:
            return UNRESOLVED
        name, file, first_line, line = parsed
        start = self._definitions(file).get(name) or 0
        if not 0 <= start - first_line <= _MOST_LINES_OF_DECORATORS:
            start = first_line
        return owners.python_frame(name, file, start if start > 0 else None)._replace(line=line)

    def _read_definitions(self, path: str) -> dict[str, int | None]:
        if path.startswith("<") or "\0" in path or (file := self._target.open(path)) is None:
            return {}
        with file:
            return _start_lines(file.read(_LARGEST_SOURCE).decode("utf-8-sig", "replace"))
