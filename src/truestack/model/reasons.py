"""Doubts, warnings and notes: a stable code with arguments, which reads as a sentence.

A package declares its reasons in a module named `*_reasons.py`, which imports little else:

    LOG_DAMAGED = fixed("v8-log-damaged", "V8's log is damaged.")
    NOT_FOUND = template("jitdump-not-found", "The jitdump {path} was not found.")

    @worded("files-unread")
    def files_unread(*, count: int) -> str:
        return "A file was not read." if count == 1 else f"{count:,} files were not read."

`LOG_DAMAGED`, `NOT_FOUND(path=path)` and `files_unread(count=2)` are each a `Reason`. To decide
something, compare codes, as in `reason.code == NOT_FOUND.code`, and never look at the words.
"""

import inspect
import os
import re
import string
from collections.abc import Callable, Mapping
from typing import Any, Generic, ParamSpec, Self, TypeAlias

# What JSON can hold. A `Reason` is a `str`, and keeps its own code inside another.
Argument: TypeAlias = "str | int | float | bool | tuple[Argument, ...] | None"

# The code of a sentence that has none: one saved in format 1, or written by a profiled JIT.
FREE_TEXT = "text"

_CODE = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")
_Parameters = ParamSpec("_Parameters")


class Reason(str):
    """A sentence that knows its code and its arguments.

    The words follow from the code and the arguments, so two reasons are equal when their words
    are, and a frame that holds one hashes as fast as with a plain string. It never changes.
    `str(reason)` is the plain sentence, and so is the result of any operation on it. To add to
    a reason, make it an argument of another.
    """

    code: str
    arguments: Mapping[str, Argument]

    def __new__(
        cls, text: str, code: str = FREE_TEXT, arguments: Mapping[str, Argument] | None = None
    ) -> Self:
        reason = super().__new__(cls, text)
        reason.code = code
        reason.arguments = arguments or {}
        return reason


class Wording(Generic[_Parameters]):
    """How one code is put into words. Calling it with the code's arguments gives a `Reason`.

    Once released, a code keeps its meaning and the names of its arguments; its words may change.
    """

    def __init__(
        self, code: str, parameters: tuple[str, ...], words: Callable[_Parameters, str]
    ) -> None:
        if not _CODE.fullmatch(code) or code == FREE_TEXT:
            raise ValueError(f"{code!r} is no code: use lower-case words joined by hyphens")
        if code in DECLARED:
            raise ValueError(f"the code {code!r} is declared twice")
        self.code = code
        self.parameters = parameters
        self._words: Callable[..., str] = words
        DECLARED[code] = self

    def __call__(self, *values: _Parameters.args, **named: _Parameters.kwargs) -> Reason:
        given = dict(zip(self.parameters[: len(values)], values, strict=True)) | named
        arguments = {name: _plain(value) for name, value in given.items()}
        return Reason(self._words(**arguments), self.code, arguments)


# By code, those of the modules imported so far. `reasons_catalog` has them all.
DECLARED: dict[str, Wording[...]] = {}


def fixed(code: str, text: str) -> Reason:
    """Declares a reason without arguments."""
    return Wording(code, (), lambda: text)()


def template(code: str, text: str) -> Wording[...]:
    """Declares a reason whose arguments fill the named fields of `text`, as in `str.format`."""
    fields = (name for _, name, _, _ in string.Formatter().parse(text) if name)
    return Wording(code, tuple(dict.fromkeys(fields)), text.format)


def worded(code: str) -> Callable[[Callable[_Parameters, str]], Wording[_Parameters]]:
    """Declares a reason whose words a function chooses, from its arguments and nothing else."""
    return lambda words: Wording(code, tuple(inspect.signature(words).parameters), words)


def as_reason(text: str) -> Reason:
    """Views take a sentence without a code too, so that a profile is easily made by hand."""
    return text if isinstance(text, Reason) else Reason(text)


def _plain(value: Any) -> Argument:
    """The value as it will come back from a saved profile."""
    if value is None or isinstance(value, Reason) or type(value) in (str, int, float, bool):
        return value  # type: ignore[no-any-return]
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    if isinstance(value, str | os.PathLike | BaseException):
        return str(value)
    if hasattr(value, "item"):  # a NumPy scalar
        return _plain(value.item())
    raise TypeError(f"a reason cannot keep a {type(value).__name__} as an argument")
