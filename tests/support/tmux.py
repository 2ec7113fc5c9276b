"""A shell in a real terminal: a tmux server that belongs to one test."""

import os
import re
import shlex
import subprocess
import time

from tests.support import machine

_PATIENCE_SECONDS = 120


def until(condition, describe=lambda: ""):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.05)
    return found


class Tmux:
    def __init__(self, folder, socket):
        self._command = [machine.program("tmux"), "-u", "-f", os.devnull, "-S", str(socket)]
        shell = "PS1='$ ' HISTFILE= LC_ALL=C.UTF-8 exec bash --norc --noprofile"
        self.run("new-session", "-d", "-x", 120, "-y", 30, "-c", folder, "sh", "-c", shell)

    def run(self, *arguments):
        command = [*self._command, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout

    def close(self):
        subprocess.run([*self._command, "kill-server"], capture_output=True, check=False)

    def press(self, *keys):
        self.run("send-keys", *keys)

    def start(self, *words, then=""):
        """Types a command, followed by shell syntax."""
        self.run("send-keys", "-l", f"{shlex.join(map(str, words))} {then}\n")

    def screen(self):
        return self.run("capture-pane", "-p")

    def scrollback(self):
        return self.run("capture-pane", "-p", "-J", "-S", "-")

    def shows(self, pattern):
        return until(lambda: re.search(pattern, self.screen(), re.MULTILINE), self.screen)

    def has(self, flag):
        return self.run("display-message", "-p", f"#{{{flag}}}").strip()
