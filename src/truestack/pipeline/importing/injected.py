"""Undoes `perf inject --jit` where the jitdump is still at hand, since that tells more."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from truestack.model.events import Mapped, TaskEvent
from truestack.pipeline.recorded_target import SideFiles

_INJECTED = re.compile(r"(.*)/jitted-(\d+)-\d+\.so")


class Injections:
    """perf inject drops the mapping that announces a dump, and maps an ELF file for each load."""

    def __init__(self, files: SideFiles) -> None:
        self._files = files
        self._has_dump: dict[tuple[int, str], bool] = {}

    def undone(self, events: Iterable[TaskEvent]) -> Iterator[TaskEvent]:
        for event in events:
            if not isinstance(event, Mapped) or not (injected := _INJECTED.fullmatch(event.path)):
                yield event
                continue
            name = f"jit-{injected[2]}.dump"
            path = f"{injected[1]}/{name}"
            key = event.pid, path
            if key not in self._has_dump:
                self._has_dump[key] = any(
                    map(os.path.isfile, [*self._files.named(name), Path(path)])
                )
                if self._has_dump[key]:
                    yield Mapped(event.time, event.pid, 0, 1, 0, path)
            if not self._has_dump[key]:
                yield event
