"""Finds what Deno compiled a module to. It gives V8 the code alone, and keeps the map on disk."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping

from truestack.symbols.source_map_file import ReadFile, file_url_path

_FOLDERS = {"DENO_DIR": "", "XDG_CACHE_HOME": "/deno", "HOME": "/.cache/deno"}
_REMOTE = re.compile(r"(https?)://([^/:]+)(?::(\d+))?([^#]*)")


def compiled_with_map(
    url: str, code: str, environment: Mapping[str, str], read_file: ReadFile
) -> str | None:
    """The code with the link to its map, from an entry that holds this very code."""
    if (entry := _entry(url)) is None:
        return None
    for folder in _folders(environment):
        text = (read_file(f"{folder}/gen/{entry}.js") or b"").decode(errors="replace")
        if text.startswith(code) and text[len(code) :].lstrip().startswith("//# sourceMappingURL="):
            return text
    return None


def _entry(url: str) -> str | None:
    if url.startswith("file://"):
        return f"file{file_url_path(url)}"
    if remote := _REMOTE.match(url):
        scheme, host, port, rest = remote.groups()
        digest = hashlib.sha256(rest.encode(errors="replace")).hexdigest()
        return f"{scheme}/{host}{f'_PORT{port}' if port else ''}/{digest}"
    return None


def _folders(environment: Mapping[str, str]) -> Iterator[str]:
    for variable, below in _FOLDERS.items():
        if folder := environment.get(variable):
            yield os.path.abspath(folder) + below
