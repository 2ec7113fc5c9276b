"""Keeps the recorder alive through signals meant for the program, which gets each of them once."""

import math
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from signal import SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2

from truestack.capture import procfs
from truestack.capture.cat import cat

RELAYED = (SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2)

# A sender that goes through a list of processes, as systemd does, takes a moment to reach them all.
_SPREAD_SECONDS = 0.02
# How long the consequences of a signal may take to reach us through other processes.
_ECHO_SECONDS = 1

_handled_at = -math.inf


def has_just_had_one() -> bool:
    return time.monotonic() < _handled_at + _ECHO_SECONDS


def can_handle_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def handling(numbers: Iterable[int], handle: Callable[[int], None]) -> Iterator[None]:
    """Calls `handle` for these signals, one at a time. Does nothing outside the main thread."""
    waiting: list[int] = []

    def on_signal(number: int, _frame: object) -> None:
        global _handled_at
        _handled_at = time.monotonic()
        waiting.append(number)
        if len(waiting) == 1:
            try:
                while waiting:
                    handle(waiting[0])
                    del waiting[0]
            except BaseException:
                waiting.clear()  # or no later signal would be handled
                raise

    with ExitStack() as restore:
        for number in numbers if can_handle_signals() else ():
            before = signal.signal(number, on_signal)
            restore.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
            # Our caller's mask is the program's to keep or to clear.
            if number in signal.pthread_sigmask(signal.SIG_UNBLOCK, [number]):
                restore.callback(signal.pthread_sigmask, signal.SIG_BLOCK, [number])
        yield


class GroupWitness:
    """Tells a signal to our whole process group, such as Ctrl-C, from a signal to us alone.

    Nothing in a signal says which it is. So an idle `cat` stands in the group with its signals
    blocked, where /proc shows what was sent to it. It ends with our end of its pipe.
    """

    def __init__(self) -> None:
        self._seen_at: dict[int, float] = {}
        self._process = self._start()

    def saw(self, number: int) -> bool:
        if self._process is None:
            return number in (SIGINT, SIGQUIT)  # which mostly come from the terminal
        time.sleep(_SPREAD_SECONDS)
        if not procfs.has_signal(self._process.pid, "ShdPnd", number):
            return False
        self.close()
        self._process = self._start()
        self._seen_at[number] = time.monotonic()
        return True

    def is_echo(self, number: int) -> bool:
        """For a signal to us alone. A parent in our group, such as npx, passes on what it gets."""
        return time.monotonic() < self._seen_at.get(number, -math.inf) + _ECHO_SECONDS

    def close(self) -> None:
        if self._process is not None:
            with self._process:
                self._process.kill()

    def _start(self) -> subprocess.Popen[bytes] | None:
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, RELAYED)
        try:
            quiet = subprocess.DEVNULL
            return subprocess.Popen(cat(), stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
        except OSError:
            return None
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
