"""Takes positions and functions of generated JavaScript back to the sources that it was made from.

Lines and columns count from 1, and columns are in UTF-16 units.
"""

import json
import posixpath
from bisect import bisect_right
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from symbolic.exceptions import SymbolicError
from symbolic.sourcemap import SourceMapView

from truestack.errors import FormatError
from truestack.symbols import function_names, source_map_reasons
from truestack.symbols.function_names import IDENTIFIER
from truestack.symbols.source_comments import map_url
from truestack.symbols.source_map_file import (
    Part,
    ReadFile,
    parse_map,
    read_map,
    source_path,
)
from truestack.symbols.source_text import SourceText

_NO_SOURCE = 2**32 - 1
# The library wraps a negative line or column round to this or more.
_NEGATIVE = 2**31


class Original(NamedTuple):
    file: str
    line: int
    column: int


class _Mapping(NamedTuple):
    original: Original
    name: str | None
    # It starts at the very position that was asked for.
    exact: bool


def load_source_map(script_path: str | None, text: str, read_file: ReadFile) -> "SourceMap | None":
    """None if the script links no map. A FormatError's argument is the reason."""
    url = map_url(text)
    if url is None:
        return None
    data, folder = read_map(url, script_path, read_file)
    return SourceMap(parse_map(data), text, folder, read_file)


class SourceMap:
    def __init__(self, parts: list[Part], script: str, folder: str, read_file: ReadFile) -> None:
        self._parts = parts
        self._views = [_view(part) for part in parts]
        self._script = script
        self._folder = folder
        self._read_file = read_file
        self._paths: dict[tuple[int, int], str] = {}
        self._contents: dict[str, str | None] = {}
        self._texts: dict[str, SourceText] = {}

    def position(self, line: int, column: int) -> Original | None:
        """None for code that the compiler made up, such as a bundler's helpers."""
        mapping = self._mapping(line, column)
        return mapping.original if mapping else None

    def existing_position(self, line: int, column: int) -> Original | None:
        """As `position`, but None also for a place that the source does not have."""
        original = self.position(line, column)
        source = self._source(original.file) if original else None
        return None if original and source and not source.has(*original[1:]) else original

    def has_source(self, file: str) -> bool:
        name = posixpath.basename(file)
        return any(
            self._path(part, source) == file
            for part, (_, _, data) in enumerate(self._parts)
            for source, url in enumerate(data.sources)
            if url and name in unquote(url)
        )

    def function(self, line: int, column: int, generated_name: str) -> tuple[str, Original | None]:
        """The name and place of the function whose start V8 reports at a position.

        Where the map does not tell a name, `generated_name` stands. V8's is empty for an anonymous
        function, and may be inferred, as in `a.b`.
        """
        original = self.existing_position(line, column)
        # V8 makes up functions for a script's top level and for a class's <..._initializer>.
        if original is None or (line, column) == (1, 1) or generated_name.startswith("<"):
            return generated_name, original
        script = self._generated
        start = script.index(line, column)
        if identifiers := function_names.naming_identifiers(script.text, start, generated_name):
            alone = len(identifiers) == 1
            names = {each[0]: self._identifier(each.start(), alone) for each in identifiers}
            name = IDENTIFIER.sub(lambda each: names.get(each[0]) or each[0], generated_name)
            return name, original
        # A minifier drops the name of a function that it moves to its only use.
        head = self._mapping(*script.place(function_names.head_start(script.text, start)))
        if head and head.exact and (source := self._source(head.original.file)):
            declared = function_names.declared_name(source.text, source.index(*head.original[1:]))
            return declared or generated_name, original
        return generated_name, original

    def text(self, file: str) -> str | None:
        """The text of a file that a lookup has named: the map's own copy, or else that on disk."""
        if file not in self._contents:
            data = self._read_file(file)
            self._contents[file] = None if data is None else data.decode("utf-8-sig", "replace")
        return self._contents[file]

    @cached_property
    def _generated(self) -> SourceText:
        return SourceText(self._script)

    def _source(self, file: str) -> SourceText | None:
        if file not in self._texts and (text := self.text(file)) is not None:
            self._texts[file] = SourceText(text)
        return self._texts.get(file)

    def _identifier(self, index: int, alone: bool) -> str | None:
        """What the identifier at an index of the script was called."""
        mapping = self._mapping(*self._generated.place(index))
        if not mapping or not mapping.exact:
            return None
        # Both words of `exports.name` map to the same one, so there the text proves nothing.
        if not alone or (source := self._source(mapping.original.file)) is None:
            return mapping.name
        # The text comes first: a compiler may list a name of its own making, such as _Shape.
        index = source.index(*mapping.original[1:])
        return function_names.name_at(source.text, index) or mapping.name

    def _mapping(self, line: int, column: int) -> _Mapping | None:
        index = bisect_right(self._parts, (line - 1, column - 1), key=lambda part: part[:2]) - 1
        if index < 0 or not (0 < line < 2**32 and 0 < column < 2**32):
            return None
        part = self._parts[index]
        line -= part.line + 1
        column -= 1 if line else part.column + 1
        token = self._views[index].lookup(line, column)
        if token is None or token.dst_line != line or token.src_id in (None, _NO_SOURCE):
            return None
        if max(token.src_line, token.src_col) >= _NEGATIVE:
            return None
        if (path := self._path(index, token.src_id or 0)) is None:
            return None
        original = Original(path, token.src_line + 1, token.src_col + 1)
        return _Mapping(original, token.name, token.dst_col == column)

    def _path(self, part: int, source: int) -> str | None:
        data = self._parts[part].data
        if (part, source) not in self._paths and (url := data.sources[source]) is not None:
            path = source_path(_valid(url), data.source_root, self._folder, self._read_file)
            self._paths[part, source] = path
            contents = data.sources_content or []
            if source < len(contents) and (content := contents[source]) is not None:
                self._contents[path] = _valid(content).removeprefix("\ufeff")
        return self._paths.get((part, source))


def _view(part: Part) -> SourceMapView:
    """The library gets only what it needs to decode the mappings."""
    data = part.data
    names = [_valid(name) if isinstance(name, str) else "" for name in data.names]
    bare = {"sources": [""] * len(data.sources), "names": names, "mappings": data.mappings}
    try:
        return SourceMapView.from_json_bytes(json.dumps({"version": 3, **bare}).encode())
    except SymbolicError as error:
        raise FormatError(source_map_reasons.BROKEN(error=str(error).splitlines()[0])) from None


def _valid(text: str) -> str:
    """JSON may hold half of a surrogate pair, which cannot be saved or printed."""
    return text.encode(errors="replace").decode()
