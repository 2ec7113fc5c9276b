"""The environment of a command that is about to start, through which runtimes are switched on."""

import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

# AddressSanitizer otherwise refuses to start behind any preloaded library.
_ALLOW_PRELOADS = "verify_asan_link_order=0"
_SEPARATOR = re.compile(r"[\s:=]")


@dataclass
class Launch:
    """How a command will start. Runtimes add to `env`, which reaches every descendant."""

    env: dict[str, str]
    # Private, and removed after the recording. It does not exist under `truestack run`.
    folder: Path
    precise: bool = False

    def __post_init__(self) -> None:
        self.env["TRUESTACK_FOLDER"] = str(self.folder)

    def add(self, variable: str, value: str, separator: str) -> None:
        """Puts our value first, so that the user's own has the last word."""
        self.env[variable] = separator.join(filter(None, [value, self.env.get(variable)]))

    def agent(self, name: str) -> str | None:
        """The path of one of our compiled agents, free of what LD_PRELOAD takes for separators."""
        spec = find_spec(f"truestack.agents.{name}")
        if spec is None or spec.origin is None:
            return None
        library = Path(spec.origin)
        if _SEPARATOR.search(spec.origin) and self.folder.is_dir():
            library = self.folder / library.name
            if not library.is_symlink():
                library.symlink_to(spec.origin)
        return None if _SEPARATOR.search(str(library)) else str(library)

    def preload(self, name: str) -> None:
        library = self.agent(name)
        if library and library not in self.env.get("LD_PRELOAD", ""):
            self.add("LD_PRELOAD", library, ":")
        if library and _ALLOW_PRELOADS not in self.env.get("ASAN_OPTIONS", ""):
            self.add("ASAN_OPTIONS", _ALLOW_PRELOADS, ":")


def allows_execution(folder: Path) -> bool:
    """A jitdump announces itself by an executable mapping, which a noexec mount refuses."""
    return not os.statvfs(folder).f_flag & os.ST_NOEXEC
