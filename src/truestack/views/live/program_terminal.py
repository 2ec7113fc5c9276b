"""A terminal for a program whose own is taken by the table.

    program ─▶ pseudo-terminal ─▶ cat ─▶ pipe ─▶ us, while the table is shown
                                              └▶ the heir, from then on ─▶ the user's terminal

Both are processes, so the program neither waits for our turn to run, nor loses its output when we
are killed or when its children outlive us. They end when the last writer does.
"""

import fcntl
import os
import re
import select
import signal
import subprocess
import sys
import termios
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from truestack.capture.cat import cat, waiting_cat
from truestack.views.live.terminal import Terminal, is_in_background

_MOST_KEPT = 1 << 20
_READ_SECONDS = 0.05
_LONGEST_LINE = 1000
_STDIN = 0
_LOCAL_FLAGS, _CHARACTERS = 3, 6
_GRACE_SECONDS, _LONGEST_FLUSH_SECONDS = 0.2, 10
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|[ -/]*[0-~])")


class ProgramTerminal:
    """From its creation until `launched`, it stands in for the terminal in our standard streams."""

    def __init__(self, terminal: Terminal) -> None:
        """Raises OSError, with nothing changed, where the system lacks a part."""
        self._terminal = terminal
        self._fds = [fd for fd in range(3) if _is_device(fd, terminal.device)]
        self._master, slave = os.openpty()
        self._pipe, into_pipe = os.pipe()
        try:
            termios.tcsetattr(slave, termios.TCSANOW, termios.tcgetattr(terminal))
            termios.tcsetwinsize(slave, termios.tcgetwinsize(terminal))
            with suppress(OSError):
                fcntl.fcntl(into_pipe, fcntl.F_SETPIPE_SZ, _MOST_KEPT)
            self._reader = _spawn(cat(), self._master, into_pipe, subprocess.DEVNULL)
            self._heir = _spawn(waiting_cat(), subprocess.PIPE, terminal.fileno(), self._pipe)
            self._ours = {fd: os.dup(fd) for fd in self._fds}
            for fd in self._fds:
                os.dup2(slave, fd)
        finally:
            os.close(slave)
            os.close(into_pipe)
        self.on_output: Callable[[], None] = lambda: None
        self._kept, self._dropped = b"", 0
        self._handed_over, self._finished = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._collect, name="truestack-output", daemon=True)
        self._thread.start()

    def launched(self) -> None:
        while self._ours:
            fd, ours = self._ours.popitem()
            os.dup2(ours, fd)
            os.close(ours)

    def last_lines(self, count: int) -> list[str]:
        """Without escape sequences, and a line that was written over as it was left."""
        end = self._kept[-count * _LONGEST_LINE :].decode(errors="replace")
        lines = _ESCAPE.sub("", end).rstrip("\r\n").split("\n")[-count:] if end and count else []
        return [line.rstrip("\r").rpartition("\r")[2].expandtabs() for line in lines]

    def type(self, keys: bytes) -> None:
        """A program that does not read loses keys, as on any terminal."""
        with suppress(OSError):
            for start in range(len(keys)):
                if select.select([], [self._master], [], 0)[1]:
                    os.write(self._master, keys[start : start + 1])

    def follow_size(self) -> None:
        with suppress(OSError, termios.error):
            size = termios.tcgetwinsize(self._terminal)
            if size != termios.tcgetwinsize(self._master):
                termios.tcsetwinsize(self._master, size)
                # The terminal's own signal came before the size was there.
                os.killpg(0, signal.SIGWINCH)

    def hand_over(self) -> None:
        """Once the table is gone: prints what it hid, and joins the program to the terminal."""
        if self._handed_over.is_set():
            return
        self._handed_over.set()
        self._thread.join()
        kept = self._kept
        if self._dropped:
            kept = kept[kept.find(b"\n") + 1 :]
            dropped = self._dropped + len(self._kept) - len(kept)
            notice = f"truestack: the first {dropped:,} bytes of the output were not kept\n"
            self._terminal.write(notice.encode())
        self._terminal.write(kept)
        if self._heir.stdin:
            self._heir.stdin.close()
        self._thread = threading.Thread(target=self._forward, name="truestack-input", daemon=True)
        self._thread.start()

    def flush(self) -> None:
        """Once the program has ended: waits for its last words, but not for a daemon's."""
        deadline = time.monotonic() + _LONGEST_FLUSH_SECONDS
        while time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                self._heir.wait(_GRACE_SECONDS)
                self._reader.poll()
                return
            if self._has_writers() and not self._is_waiting():
                return

    def close(self) -> None:
        self.launched()
        self.hand_over()
        self._finished.set()
        self._thread.join()
        self.flush()

    def _has_writers(self) -> bool:
        hang_up = select.poll()
        hang_up.register(self._master, 0)
        return not hang_up.poll(0)

    def _is_waiting(self) -> bool:
        with suppress(OSError):
            size = fcntl.ioctl(self._pipe, termios.FIONREAD, bytes(4))
            return int.from_bytes(size, sys.byteorder) > 0
        return False

    def _collect(self) -> None:
        while not self._handed_over.wait(_READ_SECONDS):
            if self._is_waiting():
                joined = self._kept + os.read(self._pipe, _MOST_KEPT)
                self._kept = joined[-_MOST_KEPT:]
                self._dropped += len(joined) - len(self._kept)
                self.on_output()

    def _forward(self) -> None:
        fd = self._terminal.fileno()
        with suppress(OSError, termios.error):
            modes = termios.tcgetattr(self._master)
            modes[_LOCAL_FLAGS] &= ~termios.ECHO  # the user's terminal does that
            termios.tcsetattr(self._master, termios.TCSANOW, modes)
            while not self._finished.wait(_READ_SECONDS):
                termios.tcgetattr(fd)  # fails once the terminal is closed
                self.follow_size()
                may_read = _STDIN in self._fds and not is_in_background(fd)
                if may_read and select.select([fd], [], [], 0)[0]:
                    self.type(os.read(fd, 4096) or modes[_CHARACTERS][termios.VEOF])
            return
        # The program must find its terminal closed too, or it would wait to write for ever.
        self._reader.kill()
        self._reader.wait()
        master, self._master = self._master, os.open(os.devnull, os.O_RDWR)
        os.close(master)


def _is_device(fd: int, device: int) -> bool:
    return os.isatty(fd) and os.fstat(fd).st_rdev == device


def _spawn(command: list[str], stdin: int, stdout: int, stderr: int) -> subprocess.Popen[bytes]:
    """In a session of its own, out of the reach of Ctrl-C."""
    return subprocess.Popen(
        command, stdin=stdin, stdout=stdout, stderr=stderr, cwd="/", start_new_session=True
    )
