"""Finds and parses a script's source map (ECMA-426), and resolves the URLs of its sources."""

import base64
import json
import posixpath
import re
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_to_bytes, urlsplit

import msgspec

from truestack.errors import FormatError
from truestack.symbols import source_map_reasons

# Gives a file of the profiled program, or None where there is none to read.
ReadFile = Callable[[str], bytes | None]

MAX_MAP_BYTES = 1 << 30

_XSSI_PREFIX = re.compile(rb"\A\)\]\}'[^\n]*")
_SCHEME = re.compile(r"[a-zA-Z][\w+.-]+:")


class _Offset(msgspec.Struct):
    line: int
    column: int


class _Section(msgspec.Struct):
    offset: _Offset
    map: dict[str, Any]


class MapData(msgspec.Struct, rename="camel"):
    mappings: str | None = None
    sources: list[str | None] = []
    names: list[str | int | None] = []
    source_root: str | None = None
    sources_content: list[str | None] | None = None
    sections: list[_Section] | None = None


class Part(NamedTuple):
    """A plain map, and where in the script it starts, counted from 0."""

    line: int
    column: int
    data: MapData


def read_map(url: str, script_path: str | None, read_file: ReadFile) -> tuple[bytes, str]:
    """The map, and the folder against which its sources resolve."""
    folder = posixpath.dirname(script_path or "")
    if folder.startswith("file:"):
        folder = resolve(folder, "")
    if url.startswith("data:"):
        media_type, _, payload = url.partition(",")
        data = unquote_to_bytes(payload)
        try:
            return base64.b64decode(data + b"==") if ";base64" in media_type else data, folder
        except ValueError:
            raise FormatError(source_map_reasons.NOT_BASE64) from None
    path = resolve(re.split("[?#]", url)[0], folder)
    if _SCHEME.match(path):
        raise FormatError(source_map_reasons.NOT_LOCAL(url=url))
    if (found := read_file(path)) is None:
        raise FormatError(source_map_reasons.MISSING(path=path))
    return found, posixpath.dirname(path)


def parse_map(data: bytes) -> list[Part]:
    """The plain maps in order of position: one, or those of an index map."""
    if len(data) > MAX_MAP_BYTES:
        raise FormatError(source_map_reasons.TOO_LARGE(gibibytes=MAX_MAP_BYTES >> 30))
    parts = []
    try:
        pending = [(0, 0, json.loads(_XSSI_PREFIX.sub(b"", data)))]
        while pending:
            line, column, fields = pending.pop()
            found = msgspec.convert(fields, MapData)
            if found.sections is None and found.mappings is None:
                raise ValueError("it has no mappings")
            if found.sections is None:
                parts.append(Part(line, column, found))
            for section in found.sections or ():
                down, right = section.offset.line, section.offset.column
                pending.append((line + down, right if down else column + right, section.map))
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise FormatError(source_map_reasons.BROKEN(error=error)) from None
    return sorted(parts, key=lambda part: part[:2])


def source_path(source: str, source_root: str | None, folder: str, read_file: ReadFile) -> str:
    if source_root and not _SCHEME.match(source):
        source = posixpath.join(source_root, source.lstrip("/"))
    if not source.startswith("webpack://"):
        return resolve(source, folder)
    # After a namespace comes a path from the project's folder, which the map does not name.
    relative = posixpath.normpath(source.removeprefix("webpack://").partition("/")[2])
    candidates = (posixpath.join(each, relative) for each in PurePosixPath(folder, "_").parents)
    found = next((path for path in candidates if read_file(path) is not None), relative)
    return posixpath.normpath(found)


def resolve(url: str, folder: str) -> str:
    """A path, or the URL itself where it names no local file."""
    if url.startswith("file:"):
        path = file_url_path(url)
    elif _SCHEME.match(url):
        return url
    else:
        path = unquote(url)
    return posixpath.normpath(posixpath.join(folder, path))


def file_url_path(url: str) -> str:
    """The host is dropped unread, since a script may give one that `urlsplit` refuses."""
    return unquote(urlsplit(re.sub(r"^file://[^/]*", "file://", url)).path)
