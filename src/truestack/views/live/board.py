"""What the user has chosen to see, and how each key changes that."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from truestack.analysis.breakdown import Task
from truestack.analysis.history import History
from truestack.analysis.routes import SIZES, TIMES
from truestack.model.frames import Function
from truestack.model.metrics import Metric
from truestack.model.profile import Process
from truestack.views.live.figures import ORDERS, Figures, Scope


class Page(Enum):
    FUNCTIONS = auto()
    CALLERS = auto()
    THREADS = auto()
    DETAILS = auto()
    OUTPUT = auto()
    HELP = auto()


_PAGE_KEYS = {"t": Page.THREADS, "d": Page.DETAILS, "?": Page.HELP, "h": Page.HELP}
_FAR = 1 << 30


@dataclass
class Cursor:
    """A place in a list that changes under it. Once moved, it stays with its item."""

    index: int = 0
    first_shown: int = 0
    # As they were last drawn, so that a key acts on what the user saw.
    items: Sequence[Hashable] = ()
    room: int = 1
    is_moved: bool = False

    @property
    def item(self) -> Hashable:
        return self.items[self.index] if self.items else None

    def move(self, key: str) -> None:
        steps = {"up": -1, "k": -1, "down": 1, "j": 1, "home": -_FAR, "end": _FAR}
        steps |= {"pageup": -self.room, "pagedown": self.room}
        if key in steps:
            self.index = max(min(self.index + steps[key], len(self.items) - 1), 0)
            self.is_moved = key != "home"

    def visible(self, items: Sequence[Hashable], room: int) -> slice:
        if self.is_moved and self.item in items:
            self.index = items.index(self.item)
        self.items, self.room = items, max(room, 1)
        self.index = max(min(self.index, len(items) - 1), 0)
        first = min(self.first_shown, self.index, max(len(items) - room, 0))
        self.first_shown = max(first, self.index - self.room + 1)
        return slice(self.first_shown, self.first_shown + room)


@dataclass
class Board:
    """The recorder sets `history` and adds `notices`. All else belongs to the display's thread."""

    history: History
    title: str = ""
    facts: str = ""
    notices: list[str] = field(default_factory=list)
    # The last lines of a program that shares our terminal, given how many are wanted.
    output: Callable[[int], list[str]] | None = None
    # Whether leaving ends the program.
    is_launched: bool = False

    page: Page = Page.FUNCTIONS
    metric: Metric = Metric.CPU
    order: str = "share"
    scope: Scope = None
    shows_all_time: bool = False
    internals: bool = False
    paused: History | None = None
    callee: Function | None = None
    # Stays until the next key.
    message: str = ""
    cursors: dict[Page, Cursor] = field(default_factory=lambda: {page: Cursor() for page in Page})
    _figures: tuple[object, Figures] | None = None

    @property
    def cursor(self) -> Cursor:
        return self.cursors[self.page]

    def figures(self) -> Figures | None:
        """None before the first window."""
        history = self.paused or self.history
        if not history.windows:
            return None
        key = history, self.shows_all_time, self.scope, self.internals, self.metric
        if self._figures is None or self._figures[0] != key:
            whole = history.totals() if self.shows_all_time else history.recent()
            # A heap's last reading holds however old it is.
            if self.metric is Metric.RETAINED:
                whole = history.totals()
            whole = whole.showing(self.metric)
            self._figures = key, Figures(whole, self.scope, internals=self.internals)
        return self._figures[1]

    def _next_metric(self) -> Metric:
        has_sizes = self.history.windows and Metric.ALLOCATED in self.history.totals().metrics
        offered = TIMES + SIZES if has_sizes else TIMES
        return next((each for each in offered if each > self.metric), offered[0])

    def press(self, key: str) -> None:
        self.message = ""
        match key:
            case "p" | " ":
                self.paused = None if self.paused else self.history
            case "s":
                orders = list(ORDERS)
                self.order = orders[(orders.index(self.order) + 1) % len(orders)]
                self._open(Page.FUNCTIONS)
            case "m":
                self.metric = self._next_metric()
                self._open(Page.FUNCTIONS)
            case "a":
                self.shows_all_time = not self.shows_all_time
            case "i":
                self.internals = not self.internals
            case "o" if self.output:
                self._open(Page.OUTPUT)
            case "enter" | "c" | "right":
                self._choose(self.cursor.item)
            case "escape" | "left" if self.page is Page.FUNCTIONS:
                self.scope = None
            case "escape" | "left":
                self.page = Page.FUNCTIONS
            case _ if _PAGE_KEYS.get(key) is self.page:
                self.page = Page.FUNCTIONS
            case _ if key in _PAGE_KEYS:
                self._open(_PAGE_KEYS[key])
            case _:
                self.cursor.move(key)

    def _choose(self, item: Hashable) -> None:
        if self.page is Page.THREADS:
            self.scope = item if isinstance(item, Process | Task) else None
            self._open(Page.FUNCTIONS)
        elif self.page is Page.FUNCTIONS and isinstance(item, Function):
            self.callee = item
            self._open(Page.CALLERS)
        else:
            self.page = Page.FUNCTIONS

    def _open(self, page: Page) -> None:
        self.page, self.cursors[page] = page, Cursor()
