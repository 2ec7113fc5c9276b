"""Results about one binary that are worked out as they are needed, and outlast the run."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from typing import Any, Generic, TypeVar

from msgspec import Raw, msgpack

from truestack.cache import folder

_T = TypeVar("_T")

# A larger memo would take longer to load than it saves, so it starts afresh.
MOST_ENTRIES = 1 << 16
# Thousands of tiny binaries, as `perf inject` writes, must not push all else out of the cache.
_MOST_SAVED = folder.MAX_ENTRIES // 5

_unsaved: "dict[str, Memo[Any]]" = {}


class Memo(Generic[_T]):
    """`name` must change with anything that the results depend on. Without one, none is saved."""

    def __init__(
        self, name: str | None, result_type: Any, can_save: Callable[[_T], bool] = lambda _: True
    ) -> None:
        self._name, self._can_save = name, can_save
        self._decode: Callable[[Raw], _T] = _decoder(result_type).decode
        self._known: dict[int, _T] = {}
        self._new: list[int] = []

    def recall(self, key: int, work_out: Callable[[int], _T], argument: int) -> _T:
        if (result := self._known.get(key)) is not None:
            return result
        if (saved := self._saved.get(key)) is not None:
            result = self._known[key] = self._decode(saved)
            return result
        result = self._known[key] = work_out(argument)
        if self._name is not None and self._can_save(result):
            self._new.append(key)
            _unsaved[self._name] = self
        return result

    def stop_saving(self) -> None:
        """For results that a later run may better."""
        _unsaved.pop(self._name or "", None)
        self._name = None

    def forget(self) -> None:
        """For a recording so long that it would come to hold a result for every address."""
        self.stop_saving()
        self._known, self._new, self._saved = {}, [], {}

    @cached_property
    def _saved(self) -> dict[int, Raw]:
        if self._name is None or (data := folder.get(self._name)) is None:
            return {}
        maker, entries = _decoder(tuple[int, dict[int, Raw]]).decode(data)
        return entries if maker == _our_fingerprint() else {}

    def _encode(self) -> bytes:
        kept = self._saved if len(self._saved) + len(self._new) <= MOST_ENTRIES else {}
        new = {key: self._known[key] for key in self._new[:MOST_ENTRIES]}
        return msgpack.encode((_our_fingerprint(), kept | new))


def recall_bytes(name: str | None, work_out: Callable[[], bytes]) -> memoryview:
    """As a `Memo`, for one result that is needed whole."""
    maker = _our_fingerprint().to_bytes(8, "little", signed=True)
    if name and (saved := folder.get(name)) and saved.startswith(maker):
        return memoryview(saved)[len(maker) :]
    result = work_out()
    if name:
        folder.put(name, maker + result)
    return memoryview(result)


def save_all() -> None:
    largest_first = sorted(_unsaved.items(), key=lambda item: -len(item[1]._new))
    _unsaved.clear()
    for name, memo in largest_first[:_MOST_SAVED]:
        # A path need not be UTF-8, and a damaged binary may hold any number.
        with suppress(UnicodeError, OverflowError):
            folder.put(name, memo._encode())


@cache
def _decoder(result_type: Any) -> "msgpack.Decoder[Any]":
    return msgpack.Decoder(result_type)


@cache
def _our_fingerprint() -> int:
    """Any other truestack, even of the same version, may have come to other results."""
    changed = []
    for place, folders, names in os.walk(os.path.dirname(os.path.dirname(__file__))):
        folders[:] = [name for name in folders if name != "__pycache__"]
        changed += [os.stat(f"{place}/{name}").st_mtime_ns for name in names]
    return hash(tuple(sorted(changed)))
