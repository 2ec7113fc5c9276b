"""Shows a board on a terminal, from its own thread: the main one records, and takes signals."""

import asyncio
import io
import locale
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from typing import Any

from prompt_toolkit.application import Application, run_in_terminal
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import Layout, UIContent, UIControl, Window
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output

from truestack.views.live import pages
from truestack.views.live.board import Board, Page
from truestack.views.live.program_terminal import ProgramTerminal
from truestack.views.live.sheet import Line
from truestack.views.live.terminal import Terminal
from truestack.views.terminal.screen import Style

_STYLES = {Style.PLAIN: "", Style.BOLD: "bold", Style.DIM: "dim"}
_STYLES |= {style: f"ansi{style.name.lower()}" for style in Style if style not in _STYLES}
_KEY_NAMES = {"c-m": "enter", "c-j": "enter"}
# How long Escape waits for the rest of a sequence.
_ESCAPE_SECONDS = 0.05
_REDRAW_SECONDS = 0.05


class Leaving(Enum):
    QUIT = auto()
    CTRL_C = auto()
    CTRL_BACKSLASH = auto()
    # The terminal was closed, or the display failed.
    LOST = auto()


_LEAVING_KEYS = {"c-c": Leaving.CTRL_C, "c-\\": Leaving.CTRL_BACKSLASH}


class _Picture(UIControl):
    def __init__(self, board: Board, program: ProgramTerminal | None) -> None:
        self._board, self._program = board, program

    def create_content(self, width: int, height: int) -> UIContent:
        if self._program:
            self._program.follow_size()
        lines, selected = pages.draw(self._board, width, height)
        styled = [_styled(line, index == selected, width) for index, line in enumerate(lines)]
        return UIContent(styled.__getitem__, len(styled), show_cursor=False)


def _styled(line: Line, is_selected: bool, width: int) -> StyleAndTextTuples:
    if is_selected:
        return [("reverse", "".join(span.text for span in line) + " " * width)]
    return [(_STYLES[style], text) for text, style in line]


class Display:
    def __init__(
        self,
        board: Board,
        terminal: Terminal,
        program: ProgramTerminal | None,
        *,
        save: Callable[[], str],
        on_leaving: Callable[[Leaving], None],
    ) -> None:
        """`on_leaving` is called unless `close` came first, with the terminal as it was found."""
        self._board, self._program, self._save, self._on_leaving = board, program, save, on_leaving
        self.failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="truestack-display")
        encoding = locale.getpreferredencoding(do_setlocale=False)
        self._text = io.TextIOWrapper(io.BufferedWriter(terminal), encoding, "replace")
        keys = KeyBindings()
        keys.add(Keys.Any, eager=True)(self._on_key)
        self._app: Application[Leaving | None] = Application(
            Layout(Window(_Picture(board, program), always_hide_cursor=True)),
            key_bindings=keys,
            full_screen=True,
            erase_when_done=True,
            color_depth=ColorDepth.MONOCHROME if os.getenv("NO_COLOR") else ColorDepth.DEPTH_4_BIT,
            min_redraw_interval=_REDRAW_SECONDS,
            input=Vt100Input(self._text),
            output=Vt100_Output.from_pty(self._text, os.getenv("TERM"), enable_bell=False),
        )
        self._app.ttimeoutlen = _ESCAPE_SECONDS
        if program:
            program.on_output = self._on_output

    def start(self) -> None:
        self._thread.start()

    def refresh(self) -> None:
        with suppress(RuntimeError):  # its loop has just closed
            self._app.invalidate()

    def close(self) -> None:
        """Returns with the terminal as it was found."""
        while self._thread.is_alive():
            if loop := self._app.loop:
                with suppress(RuntimeError):
                    loop.call_soon_threadsafe(self._leave, None)
            self._thread.join(_REDRAW_SECONDS)

    def _run(self) -> None:
        leaving: Leaving | None = Leaving.LOST
        try:
            leaving = asyncio.run(self._show())
        except EOFError:
            pass
        except Exception as failure:
            self.failure = failure
        if leaving:
            self._on_leaving(leaving)

    async def _show(self) -> Leaving | None:
        asyncio.get_running_loop().set_exception_handler(self._on_failure)
        return await self._app.run_async(set_exception_handler=False)

    def _on_failure(self, _loop: object, context: dict[str, Any]) -> None:
        self.failure = self.failure or context.get("exception")
        self._leave(Leaving.LOST)

    def _leave(self, leaving: Leaving | None) -> None:
        if self._app.future and not self._app.future.done():
            self._app.exit(result=leaving)

    def _on_output(self) -> None:
        if self._board.page is Page.OUTPUT:
            self.refresh()

    def _on_key(self, event: KeyPressEvent) -> None:
        pressed = event.key_sequence[0].key
        key = pressed.value if isinstance(pressed, Keys) else pressed
        if key in _LEAVING_KEYS:
            self._leave(_LEAVING_KEYS[key])
        elif key == "c-z":
            run_in_terminal(_suspend)
        elif self._board.page is Page.OUTPUT and self._program and key != "escape":
            self._program.type(event.data.encode(self._text.encoding, "surrogateescape"))
        elif key == "q":
            self._leave(Leaving.QUIT)
        elif key == "w":
            self._board.message = self._save()
        elif key == "c-l":
            self._app.renderer.clear()
        else:
            self._board.press(_KEY_NAMES.get(key, key))


def _suspend() -> None:
    """Stops the whole job, as the terminal would. Returns only when it has been continued."""
    # A signal to the group may stop this thread late, when it has taken the terminal back.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
    signal.raise_signal(signal.SIGTSTP)
    os.killpg(0, signal.SIGTSTP)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
