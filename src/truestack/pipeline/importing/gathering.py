"""Finds the files that a command's arguments stand for, and accounts for those that are no use."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from truestack.errors import FormatError, OutputError
from truestack.formats import perf_data
from truestack.formats.input import STDIN, Input, display_name
from truestack.formats.text import counted
from truestack.model.reasons import Reason
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.recognise import Format, UnknownFormatError, recognise

_LISTED = 5


class Found(NamedTuple):
    path: Path
    kind: Format
    in_folder: bool
    # A pipe can be read only once, so it stays open. No other file does.
    pipe: Input | None

    def open(self, cleanup: ExitStack) -> Input:
        return self.pipe or Input(self.path, cleanup)


class Gathering:
    """The files of one command. One that cannot be read costs a warning, unless all are so.

    `output` is about to be replaced, so it is not taken from a folder, and never skipped.
    """

    def __init__(self, cleanup: ExitStack, output: Path | None) -> None:
        self._cleanup = cleanup
        self._output = output
        self._failures: list[FormatError] = []
        self._ignored: list[Path] = []

    def find(self, paths: Sequence[Path]) -> list[Found]:
        found: list[Found] = []
        seen = {os.path.realpath(path) for path in paths if not _is_folder(path)}
        for path in paths:
            if _is_folder(path):
                found += self._in_folder(path, seen)
                continue
            # A name that is wrong is a slip to correct, not a damaged file.
            with _blaming(path):
                if path != STDIN:
                    path.stat()
            with self.reading(path):
                found.append(self._recognised(path, in_folder=False))
        return found

    @contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        try:
            with _blaming(path):
                yield
        except FormatError as error:
            if self._is_output(path):
                raise
            self._failures.append(error)

    def failure(self, paths: Sequence[Path]) -> FormatError:
        """For when nothing could be read."""
        if not self._failures:
            names = ", ".join(map(display_name, paths))
            return FormatError(f"cannot read {names}: no file directly in that folder is a profile")
        first, *others = self._failures
        more = f" (nor can {counted(len(others), 'other file')} be read)" if others else ""
        return FormatError(f"{first}{more}")

    def warnings(self) -> list[Reason]:
        warnings: list[Reason] = [
            reasons.FILE_LEFT_OUT(cause=each) for each in self._failures[:_LISTED]
        ]
        if more := len(self._failures[_LISTED:]):
            warnings.append(reasons.more_left_out(count=more))
        if self._ignored:
            files = tuple(map(str, self._ignored[:_LISTED]))
            warnings.append(reasons.no_profiles(files=files, more=len(self._ignored[_LISTED:])))
        return warnings

    def _in_folder(self, folder: Path, seen: set[str]) -> list[Found]:
        with _blaming(folder):
            paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        found = []
        for path in paths:
            if (real := os.path.realpath(path)) in seen:
                continue
            seen.add(real)
            with self.reading(path):
                if path.suffix != ".old" and (path.is_file() or _is_perf_folder(path)):
                    with suppress(UnknownFormatError):
                        found.append(self._recognised(path, in_folder=True))
                        continue
                if not self._is_output(path):
                    self._ignored.append(path)
        for each in found:
            if each.kind is not Format.PROFILE and self._is_output(each.path):
                raise OutputError(f"cannot write {each.path}: it is being read; give another name")
        return [each for each in found if not self._is_output(each.path)]

    def _recognised(self, path: Path, in_folder: bool) -> Found:
        path = path / "data" if _is_perf_folder(path) else path
        if path == STDIN or not path.is_file():
            pipe = Input(path, self._cleanup)
            return Found(path, recognise(pipe), in_folder, pipe)
        with ExitStack() as cleanup:
            return Found(path, recognise(Input(path, cleanup)), in_folder, None)

    def _is_output(self, path: Path) -> bool:
        with suppress(OSError):
            return self._output is not None and path.samefile(self._output)
        return False


def _is_folder(path: Path) -> bool:
    return path != STDIN and os.path.isdir(path) and not _is_perf_folder(path)


def _is_perf_folder(path: Path) -> bool:
    """`perf record --threads` writes one recording as a folder."""
    with suppress(OSError):
        if path != STDIN and (path / "data").is_file():
            with (path / "data").open("rb") as file:
                return file.read(len(perf_data.MAGIC)) == perf_data.MAGIC
    return False


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    name = display_name(path)
    try:
        yield
    except FormatError as error:
        # A saved profile's errors start with its name.
        if str(error).startswith(f"{name} "):
            raise
        raise FormatError(f"cannot read {name}: {error}") from error
    except OSError as error:
        raise FormatError(f"cannot read {name}: {error.strerror or error}") from error
    except MemoryError:
        raise FormatError(f"cannot read {name}: it needs more memory than there is") from None
