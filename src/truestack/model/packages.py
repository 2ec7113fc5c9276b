"""Which npm package or Python distribution a function belongs to."""

import re
from functools import lru_cache

from truestack.model.frames import Function, Kind, Owner

# For a dependency whose files have no telling path, as when a source map renames them.
UNNAMED_PACKAGE = "(unnamed package)"

_NAME = r"(?:@[^/]+/)?[^/.@][^/@]*"
# The innermost folder counts: pnpm and Yarn keep node_modules inside their own stores.
_LAYOUTS = [
    re.compile(pattern)
    for pattern in (
        rf"(?:.*/)?node_modules/({_NAME})/",
        r".*/(?:site|dist)-packages/([^/.]+)",
        rf".*/npm/[^/]+\.[^/]+/({_NAME})/\d+\.\d+\.\d+[^/]*/",
        rf".*/\.cache/deno/npm/[^/]+/({_NAME})/",
        rf"(?:(?:npm|jsr):/?|https://jsr\.io/|https://deno\.land/(?:x/)?)({_NAME})",
    )
]
# npm can install a runtime too.
_RUNTIME_BINARY = re.compile(r"/(?:node|deno|bun|libnode\.so[.\d]*)$")


def package_of(function: Function) -> str | None:
    """None for the program's own code and its runtime. An addon is its package's."""
    if function.package is not None:
        return function.package
    if function.owner is Owner.DEPENDENCY:
        return package_in_path(function.file) or UNNAMED_PACKAGE
    if function.kind is Kind.NATIVE and function.owner is Owner.NATIVE:
        return package_in_path(function.module)
    return None


def in_package(function: Function, name: str | None) -> Function:
    """A function whose `package_of` is `name`, in the one form that such a function has."""
    bare = function._replace(package=None)
    return bare if package_of(bare) == name else function._replace(package=name)


@lru_cache(maxsize=16384)
def package_in_path(path: str | None) -> str | None:
    """For Python this is the name that is imported, which a distribution need not share."""
    if path is None or _RUNTIME_BINARY.search(path):
        return None
    path = path.replace("\\", "/")
    found = [match for layout in _LAYOUTS if (match := layout.match(path))]
    return max(found, key=lambda match: match.start(1))[1] if found else None
