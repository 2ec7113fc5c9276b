"""The side files that came with some perf.data, indexed so that thousands cost no search."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from truestack.formats import jitdump

_HEAD_BYTES = 64
_LOGS, _RENAMED_MAPS = "logs", "renamed maps"


class _Given(NamedTuple):
    plain: Path
    folder: str
    is_named: bool


class GivenFiles:
    """Each look-up takes a recording's folder, and gives the files from there first.

    A file that was found in a folder, and not named, serves only the recordings in that folder:
    those of other runs may have the same process ids.
    """

    def __init__(self, named: Iterable[Path] = ()) -> None:
        # Resolved paths of the files that some recording needed.
        self.used: set[Path] = set()
        self._by_name: dict[str, list[_Given]] = defaultdict(list)
        self._by_role: dict[int | str, list[_Given]] = defaultdict(list)
        for path in named:
            self.add(path, path.parent)

    def add(self, plain: Path, folder: Path, *, is_named: bool = True) -> None:
        """`plain` is the file, or its unpacked copy; `folder` is where the user has it."""
        given = _Given(plain, os.path.realpath(folder), is_named)
        self._by_name[plain.name].append(given)
        with plain.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head.startswith(jitdump.MAGIC):
            self._by_role[int.from_bytes(head[20:24], "little")].append(given)
        elif plain.suffix != ".map":
            self._by_role[_LOGS].append(given)
        elif not re.fullmatch(r"perf-\d+", plain.stem):
            self._by_role[_RENAMED_MAPS].append(given)

    def named(self, name: str, folder: Path) -> list[Path]:
        return _serving(self._by_name.get(name, []), folder)

    def dumps(self, pid: int, folder: Path) -> list[Path]:
        return _serving(self._by_role.get(pid, []), folder)

    def logs(self, folder: Path) -> list[Path]:
        return _serving(self._by_role.get(_LOGS, []), folder)

    def renamed_maps(self, folder: Path) -> list[Path]:
        """The perf maps whose names tell no process."""
        return _serving(self._by_role.get(_RENAMED_MAPS, []), folder)


def _serving(files: list[_Given], folder: Path) -> list[Path]:
    here = os.path.realpath(folder) if files else ""
    beside = [each.plain for each in files if each.folder == here]
    return beside + [each.plain for each in files if each.is_named and each.folder != here]
