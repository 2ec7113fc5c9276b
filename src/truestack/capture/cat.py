"""Commands that copy their input. The system's are small, but an image may hold only Node."""

import os
import shutil
import sys

_SHELL = "/bin/sh"
_PYTHON = (sys.executable, "-I", "-S", "-c")
_COPY = "while data := os.read({}, 65536):\n  while data: data = data[os.write(1, data):]"


def cat() -> list[str]:
    """Copies standard input to standard output."""
    return [path] if (path := _systems()) else [*_PYTHON, f"import os\n{_COPY.format(0)}"]


def waiting_cat() -> list[str]:
    """Once its standard input is closed, copies what it was given as standard error."""
    if (path := _systems()) and os.path.exists(_SHELL):
        return [_SHELL, "-c", 'read _; exec "$0" <&2 2>/dev/null', path]
    return [*_PYTHON, f"import os; os.read(0, 1)\n{_COPY.format(2)}"]


def _systems() -> str | None:
    return shutil.which("cat", path=os.defpath) or shutil.which("cat")
