"""Keeps the routes and labels of a recording few, whatever its clients and programs send."""

import json
from functools import lru_cache
from itertools import count

from truestack.model.metrics import ROUTE, UNSURE, WAITING, Labels, label_set
from truestack.pipeline.hooks.paths import OTHER, Paths

MOST_PATTERNS, MOST_PATHS = 2000, 300
MOST_KEYS, MOST_VALUES = 32, 500
_OURS = (UNSURE, WAITING, "")
_TEXTS_REMEMBERED = 4096


class Vocabulary:
    """What all the isolates of a recording share. It takes text as the hooks wrote it."""

    def __init__(self) -> None:
        self._paths = Paths()
        self._of_paths: set[str] = set()
        self._values: dict[str, set[str]] = {ROUTE: set()}
        self._requests = count()
        self.pattern = lru_cache(_TEXTS_REMEMBERED)(self._pattern)
        self.path = lru_cache(_TEXTS_REMEMBERED)(self._path)
        self.labels = lru_cache(_TEXTS_REMEMBERED)(self._labels)

    def new_request_id(self) -> int:
        return next(self._requests) % 0xFFFFFFFF + 1

    def _pattern(self, text: bytes) -> str:
        return self._value(ROUTE, text.decode(errors="replace"))

    def _path(self, text: bytes) -> str:
        """Paths have a bound of their own, so that a scanner cannot crowd the patterns out."""
        return _admitted(
            self._of_paths, self._paths.route(text.decode(errors="replace")), MOST_PATHS
        )

    def _labels(self, text: bytes) -> Labels:
        try:
            given = json.loads(text)
        except (ValueError, RecursionError):
            return ()
        labels = {}
        for key, value in given.items() if isinstance(given, dict) else ():
            key = _storable(key)
            if key not in _OURS and (key in self._values or len(self._values) <= MOST_KEYS):
                labels[key] = self._value(key, _storable(str(value)))
        return label_set(labels)

    def _value(self, key: str, value: str) -> str:
        most = MOST_PATTERNS if key == ROUTE else MOST_VALUES
        return _admitted(self._values.setdefault(key, set()), value, most)


def _admitted(known: set[str], text: str, most: int) -> str:
    if len(known) < most:
        known.add(text)
    return text if text in known else OTHER


def _storable(text: str) -> str:
    """JavaScript's strings may hold half of a surrogate pair."""
    return text.encode(errors="replace").decode()
