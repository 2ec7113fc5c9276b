"""Opens a written report, where there is a screen to open it on."""

import os
import subprocess
import sys
from pathlib import Path


def show(path: Path) -> None:
    """Starts a browser and returns at once; without a display, does nothing.

    Editors that work over SSH set BROWSER to a program that opens pages on the user's side.
    """
    if not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        return
    # Started apart, a browser can neither block us, write to the terminal, nor end with it.
    subprocess.Popen(
        [sys.executable, "-I", "-m", "webbrowser", path.resolve().as_uri()],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
