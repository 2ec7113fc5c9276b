"""Leaves out the DWARF that takes longer to index than a glance at a process may take."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_C_LIBRARY = re.compile(r"/lib[cm][-.][^/]*$")
# In a binary this large, so little DWARF is of a few libraries that were linked in, as in Node.
_LARGE_BINARY, _SPARSE_SHARE = 32 << 20, 0.05

_is_hasty = ContextVar("is_hasty", default=False)


@contextmanager
def in_haste() -> Iterator[None]:
    token = _is_hasty.set(True)
    try:
        yield
    finally:
        _is_hasty.reset(token)


def skips_dwarf(path: str, file_size: int, dwarf_size: int) -> bool:
    """A program's own DWARF is always read."""
    is_sparse = file_size >= _LARGE_BINARY and dwarf_size <= _SPARSE_SHARE * file_size
    return _is_hasty.get() and (is_sparse or _C_LIBRARY.search(path) is not None)
