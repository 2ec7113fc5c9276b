"""Runs our code beside a library's functions, so that no failure of ours reaches the program."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Patcher:
    """For one feature. `loss` is a sentence without its full stop: what its failure costs."""

    def __init__(self, loss: str, warn: Callable[[str], None]) -> None:
        self.failed = False
        self._loss, self._warn = loss, warn

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.failed:
                self.failed = True
                self._warn(
                    f"{self._loss}, as truestack does not know this version's internals"
                    f" ({type(error).__name__}: {error})."
                )

    def around(self, owner: Any, name: str, replacement: Callable[..., Any]) -> None:
        """`replacement` gets the original function, and then its arguments."""
        original = getattr(owner, name)

        @functools.wraps(original)
        def patched(*arguments: Any, **options: Any) -> Any:
            return replacement(original, *arguments, **options)

        setattr(owner, name, patched)

    def before(self, owner: Any, name: str, action: Callable[..., None]) -> None:
        """`action` gets the function's arguments."""

        def call(original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
            with self.guard():
                action(*arguments, **options)
            return original(*arguments, **options)

        self.around(owner, name, call)

    def after(self, owner: Any, name: str, action: Callable[[], None]) -> None:
        def call(original: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
            result = original(*arguments, **options)
            with self.guard():
                action()
            return result

        self.around(owner, name, call)
