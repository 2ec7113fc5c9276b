"""A script on disk, for a recording that holds positions in it and not its text."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from truestack.errors import FormatError
from truestack.model.frames import ANONYMOUS, Frame, Function, Owner
from truestack.runtimes.v8.owners import script_owner
from truestack.symbols.source_comments import map_url
from truestack.symbols.source_map_file import MAX_MAP_BYTES
from truestack.symbols.source_text import SourceText

if TYPE_CHECKING:
    from truestack.symbols.source_maps import Original, SourceMap

# V8 starts a function at its parameters, and an arrow function or a class at its first token.
_FUNCTION_START = re.compile(r"\(|(?<![\w$])(?:[\w$]+\s*=>|(?:async|class|function|static)\b)")
_FIELD = re.compile(r"""[{\['"]|(?<![\w$.])#?[\w$]+[ \t]*[=;}\r\n]""")
_NAME_BEFORE = re.compile(r"(?<![\w$\\])((?!\d)[\w$]+)[ \t]*\Z")
_KEYWORDS = {"async", "await", "constructor", "default", "function", "return", "yield", "else"}
_NAME = re.compile(r"""(?<![\w$])[#'"]?([\w$]+)""")
_WORD = re.compile(r"[\w$]+")
_REACH = 200
# A longer line is minified, and holds too many of the original's to be worth a look.
_LONGEST_LINE = 1000
_WRAPPER_REACH = 32
_PROBES = 256


def read_file(path: str) -> bytes | None:
    with suppress(OSError, ValueError):
        if Path(path).is_file() and Path(path).stat().st_size <= MAX_MAP_BYTES:
            return Path(path).read_bytes()
    return None


def has_place(source: SourceText, line: int, column: int | None) -> bool:
    """No code is at the very end of a text."""
    return source.has(line, column or 1) and source.index(line, column or 1) < len(source.text)


class ScriptFile:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.source = SourceText(text)
        # Why the map that the script links cannot be used.
        self.map_fault: str | None = None
        self.mapped_function = cache(self._mapped_function)
        self._line_origin = cache(self._find_line_origin)
        self._original = cache(self._read_original)

    @cached_property
    def source_map(self) -> "SourceMap | None":
        if not map_url(self.source.text):
            return None
        from truestack.symbols.source_maps import load_source_map

        try:
            return load_source_map(self.path, self.source.text, read_file)
        except FormatError as error:
            self.map_fault = str(error)
            return None

    def could_have_run(self, frames: Iterable[Frame]) -> bool:
        """Whether each function starts where the recording says, and each line exists."""
        return all(
            self._starts_here(frame.function)
            and (not frame.line or has_place(self.source, frame.line, None))
            for frame in frames
        )

    def mapped_frame(self, frame: Frame) -> Frame:
        function = self.mapped_function(frame.function)
        at = self._origin(frame.line, frame.column) if frame.line else None
        if at and self._is_top_level(frame.function):
            # A bundle's top level runs that of every file in it.
            function = self._placed(frame.function, ANONYMOUS, at.file, 1, 1)
        elif function == frame.function:
            return frame
        if at is None or at.file != function.file or not self._exists(*at):
            return frame._replace(function=function, line=None, column=None)
        return frame._replace(function=function, line=at.line, column=frame.column and at.column)

    def _starts_here(self, function: Function) -> bool:
        line, column, text = function.line, function.column, self.source.text
        if not line or (line, column or 1) == (1, 1):
            return True
        if not has_place(self.source, line, column):
            return False
        # V8 makes up functions such as <static_initializer>, which start anywhere in a class.
        if not column or function.name.startswith("<"):
            return True
        start = self.source.index(line, column)
        words = _WORD.findall(function.name)
        if text[start] == "(":
            named = _NAME_BEFORE.search(text[max(start - _REACH, 0) : start])
            return not named or named[1] in _KEYWORDS or named[1] in words
        # A position that has been through a source map is that of the function's name.
        if _FUNCTION_START.match(text, start) or (
            (name := _NAME.match(text, start)) and name[1] in words
        ):
            return True
        # The function that sets a class's fields starts at one, under a name that varies with V8.
        return bool(_FIELD.match(text, start)) and 0 <= self._first_class < start

    @cached_property
    def _first_class(self) -> int:
        return self.source.text.find("class")

    def _is_top_level(self, function: Function) -> bool:
        """A bundler may wrap it in a function of its own making, which is called at once."""
        if function.name != ANONYMOUS or not (function.line and self.source_map):
            return False
        place = function.line, function.column or 1
        is_early = self.source.index(*place) < _WRAPPER_REACH
        return place == (1, 1) or (is_early and not self.source_map.position(*place))

    def _mapped_function(self, function: Function) -> Function:
        """As it was, if the compiler made it up."""
        if not (self.source_map and function.line):
            return function
        if self._is_top_level(function):
            only = self._only_original
            return self._placed(function, ANONYMOUS, only, 1, 1) if only else function
        if not function.column:
            at = self._line_origin(function.line)
            return self._placed(function, function.name, at.file, at.line, None) if at else function
        generated = "" if function.name == ANONYMOUS else function.name
        name, at = self.source_map.function(function.line, function.column, generated)
        return self._placed(function, name or ANONYMOUS, *at) if at else function

    def _placed(
        self, function: Function, name: str, file: str, line: int, column: int | None
    ) -> Function:
        # A bundle of one's own may hold dependencies, but not the other way round.
        owner = script_owner(file) if function.owner is Owner.OWN else function.owner
        function = function._replace(name=name, owner=owner, file=file, line=None, column=None)
        exists = self._exists(file, line, column)
        return function._replace(line=line, column=column) if exists else function

    def _origin(self, line: int, column: int | None) -> "Original | None":
        if self.source_map and column:
            return self.source_map.position(line, column)
        return self._line_origin(line)

    def _find_line_origin(self, line: int) -> "Original | None":
        """Where a line came from, if all of it came from one."""
        start, end = self.source.index(line, 1), self.source.index(line + 1, 1)
        if end - start > _LONGEST_LINE:
            return None
        words = _WORD.finditer(self.source.text, start, end)
        origins = self._origins([each.start() for each in words] or [max(end - 2, start)])
        return origins[0] if len({each[:2] for each in origins}) == 1 else None

    @cached_property
    def _only_original(self) -> str | None:
        size = self.source.text.rfind("sourceMappingURL=")
        files = {each.file for each in self._origins(range(0, size, size // _PROBES + 1))}
        return files.pop() if len(files) == 1 else None

    def _origins(self, indexes: Iterable[int]) -> "list[Original]":
        if not (source_map := self.source_map):
            return []
        return [at for index in indexes if (at := source_map.position(*self.source.place(index)))]

    def _exists(self, file: str, line: int, column: int | None) -> bool:
        original = self._original(file)
        return original is None or has_place(original, line, column)

    def _read_original(self, file: str) -> SourceText | None:
        text = self.source_map.text(file) if self.source_map else None
        return None if text is None else SourceText(text)
