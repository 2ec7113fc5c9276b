"""What `top` does with the windows of its recording: with a terminal, and without one."""

import os
import shlex
import signal
import sys
import termios
from contextlib import suppress
from typing import TextIO

from truestack.analysis.history import History
from truestack.capture import procfs
from truestack.capture.target import Capture, describe_failure
from truestack.cli.messages import say
from truestack.cli.saving import save_as_new
from truestack.model.metrics import Metric
from truestack.model.profile import Profile, Run
from truestack.views.live.board import Board
from truestack.views.live.display import Display, Leaving
from truestack.views.live.plain import PlainTables
from truestack.views.live.program_terminal import ProgramTerminal
from truestack.views.live.terminal import Terminal

# For a program to end in, so that its last words and its status come before the summary.
_GRACE_SECONDS = 2


class Session:
    def __init__(self, history: History, stream: TextIO) -> None:
        self.history = history
        # Where the summary goes.
        self.stream = stream
        # Whether we interrupted the program, because the user chose to quit.
        self.has_quit = False
        self.has_failed = False
        self._capture: Capture | None = None

    def start(self, capture: Capture, run: Run) -> None:
        self._capture = capture

    def stop(self) -> None:
        if self._capture:
            self._capture.stop()

    def notify(self, notice: str) -> None:
        say(notice)

    def deliver(self, window: Profile) -> None:
        self.history = self.history.adding(window)

    def end(self, *, has_exited: bool) -> None:
        """Sampling is over, and the summary is next."""

    def close(self) -> None:
        """The program is over too, or was never ours."""


class PlainSession(Session):
    def __init__(self, history: History, stream: TextIO, metric: Metric) -> None:
        super().__init__(history, stream)
        self._tables = PlainTables(stream, metric)

    def deliver(self, window: Profile) -> None:
        super().deliver(window)
        self._tables.print(window)


class TerminalSession(Session):
    def __init__(
        self, history: History, terminal: Terminal, metric: Metric, *, launches: bool
    ) -> None:
        """Raises OSError if a program that is to be launched cannot have a terminal."""
        super().__init__(history, sys.stderr if launches else sys.stdout)
        try:
            self._program = ProgramTerminal(terminal) if launches else None
        except termios.error as error:
            raise OSError(*error.args) from error
        output = self._program.last_lines if self._program else None
        self._board = Board(history, output=output, is_launched=launches, metric=metric)
        self._display = Display(
            self._board, terminal, self._program, save=self._save, on_leaving=self._leave
        )
        # What the user must still be able to read when the table is gone. None once it is.
        self._unsaid: list[str] | None = []

    def start(self, capture: Capture, run: Run) -> None:
        super().start(capture, run)
        if self._program:
            self._program.launched()
        self._board.title = shlex.join(run.command)
        self._board.facts = f"pid {capture.pid} · {run.rate_hz:,.0f} Hz ({run.sampler})"
        self._display.start()

    def notify(self, notice: str) -> None:
        if (unsaid := self._unsaid) is None:
            say(notice)
            return
        unsaid.append(notice)
        self._board.notices.append(notice)
        self._board.message = notice
        self._display.refresh()

    def deliver(self, window: Profile) -> None:
        super().deliver(window)
        self._board.history = self.history
        if not self._board.paused or self._program:
            self._display.refresh()

    def end(self, *, has_exited: bool) -> None:
        self._display.close()
        if self._program:
            self._program.launched()
            self._program.hand_over()
            if has_exited:
                self._program.flush()
        unsaid, self._unsaid = self._unsaid, None
        for notice in unsaid or ():
            say(notice)
        if self._display.failure and not self.has_failed:
            self.has_failed = True
            say(f"the table failed: {describe_failure(self._display.failure)}")

    def close(self) -> None:
        self.end(has_exited=False)
        if self._program:
            self._program.close()

    def _save(self) -> str:
        if not self.history.windows:
            return "there is nothing to save yet"
        try:
            notice = f"saved {save_as_new(self.history.whole(), 'top')}"
        except Exception as error:
            return f"not saved: {describe_failure(error)}"
        if self._unsaid is not None:
            self._unsaid.append(notice)
        return notice

    def _leave(self, leaving: Leaving) -> None:
        if self._program is None or self._capture is None:
            self.stop()
            return
        self._capture.stop(after=_GRACE_SECONDS)
        self._program.hand_over()
        if leaving is Leaving.QUIT:
            self.has_quit = True
            _interrupt_family(self._capture.pid)
        elif leaving is not Leaving.LOST:
            # As the terminal would have, had it not been ours.
            os.killpg(0, signal.SIGINT if leaving is Leaving.CTRL_C else signal.SIGQUIT)


def _interrupt_family(root: int) -> None:
    """Those of them that Ctrl-C reaches. A script that started us is not to be interrupted."""
    for pid in procfs.family(root, without=os.getpid()):
        with suppress(OSError):
            if pid == root or os.getpgid(pid) == os.getpgrp():
                os.kill(pid, signal.SIGINT)
