"""Has Numba compile again what it cached without lines.

The new entry takes the old one's place. It is an ordinary one, which Numba loads without us.
"""

import importlib
import os
from collections.abc import Callable
from typing import Any

from truestack.emit.llvm.patching import Patcher

KEEP_VARIABLE = "TRUESTACK_KEEP_NUMBA_CACHE"

_COMPILED_AGAIN = (
    "Numba compiled some cached functions again, to give them lines. "
    "Record once more to leave that time out."
)
_KEPT = "Numba loaded cached functions that have no lines, and do not show what is inlined in them."


def require_lines(warn: Callable[[str], None]) -> None:
    patcher = Patcher("Functions from Numba's cache may lack lines", warn)
    keep = os.environ.get(KEEP_VARIABLE, "0") not in ("", "0")

    def rebuild(original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        with patcher.guard():
            cache, _context, payload = arguments
            if not _has_lines(payload, cache.locator._py_file):
                warn(_KEPT if keep else _COMPILED_AGAIN)
                if not keep:
                    return None
        return original(*arguments, **options)

    with patcher.guard():
        caching = importlib.import_module("numba.core.caching")
        for kind in (caching.CompileResultCacheImpl, caching.CodeLibraryCacheImpl):
            patcher.around(kind, "rebuild", rebuild)


def _has_lines(payload: Any, source_path: str) -> bool:
    """In a cache that was moved with its sources, the lines are of files that are gone."""
    is_library = isinstance(payload[0], str)
    _name, _kind, (object_file, _bitcode) = payload if is_library else payload[0]
    place = source_path if source_path.startswith("<") else os.path.abspath(source_path)
    folder = os.fsencode(os.path.dirname(place)) + b"\0"
    return b".debug_line" in object_file and folder in object_file
