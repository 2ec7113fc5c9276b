"""The environment that brings the agents into a command and all its descendants."""

import ctypes
import os
import re
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from truestack import agents
from truestack.cache import folder as cache

DEFAULT_MAX_SIZE = 256 << 20

# AddressSanitizer otherwise refuses to start behind any preloaded library.
_ALLOW_PRELOADS = "verify_asan_link_order=0"
# What the dynamic loader takes for a separator or a variable, and the JVM for the end of a path.
_SPECIAL = re.compile(r"[\s:$=]")


@dataclass(frozen=True)
class Launch:
    # Private, and removed after the recording. It does not exist under `truestack run`.
    folder: Path
    precise: bool = False
    # For the side files of each process, once they have no name.
    max_size: int = DEFAULT_MAX_SIZE
    # Those of --async.
    hooks: bool = False
    allocations: bool = False

    def environment(
        self, program: str, original: Mapping[str, str], notify: Callable[[str], None]
    ) -> dict[str, str]:
        """The user's variables, with ours added. `program` is the path that will be executed."""
        switches = (agents.PRECISE_VARIABLE, agents.HOOKS_VARIABLE, agents.ALLOCATIONS_VARIABLE)
        env = {name: value for name, value in original.items() if name not in switches}
        env[agents.FOLDER_VARIABLE] = str(self.folder)
        env[agents.MAX_SIZE_VARIABLE] = str(self.max_size)
        if self.precise:
            env[agents.PRECISE_VARIABLE] = "1"
        if self.hooks:
            env[agents.HOOKS_VARIABLE] = "1"
        if self.allocations:
            env[agents.ALLOCATIONS_VARIABLE] = "1"
        if (dumps := self.folder / agents.JITDUMP_FOLDER).is_dir():
            env.setdefault("JITDUMPDIR", str(dumps))
        if (library := self._library()) is None:
            notify(
                f"JIT code will have no names: LD_PRELOAD cannot name a file in {agents.FOLDER}, "
                "because of a space, colon, = or $. Install truestack elsewhere, or set "
                "XDG_CACHE_HOME to a folder of yours without those."
            )
        elif ctypes.CDLL(library).truestack_can_serve(os.fsencode(program)):
            _put_first(env, "LD_PRELOAD", library)
            _put_first(env, "ASAN_OPTIONS", _ALLOW_PRELOADS)
        return env

    def _library(self) -> str | None:
        if not _SPECIAL.search(agents.FOLDER):
            return os.path.join(agents.FOLDER, agents.PRELOAD_NAME)
        name = f"agents-{zlib.crc32(os.fsencode(agents.FOLDER)):08x}"
        for place in (cache.own_folder(), self.folder):
            if place is not None and not _SPECIAL.search(str(link := place / name)):
                with suppress(OSError):
                    link.symlink_to(agents.FOLDER)
                with suppress(OSError):
                    if link.samefile(agents.FOLDER):
                        return str(link / agents.PRELOAD_NAME)
        return None


def _put_first(env: dict[str, str], variable: str, entry: str) -> None:
    """The user's own entries keep the last word."""
    if entry not in env.get(variable, "").split(":"):
        env[variable] = ":".join(filter(None, [entry, env.get(variable)]))
