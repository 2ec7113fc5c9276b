"""Paths given to the commands that read some files and write another."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from truestack.errors import OutputError


class _FileToWrite(click.Path):
    """Elsewhere - is a standard stream, so it must not become the name of a file."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "-":
            self.fail("this cannot go to standard output; give a file name", param, ctx)
        return super().convert(value, param, ctx)


# Whoever opens the file reports what is wrong with it, as a failure and not as wrong usage.
PATH = click.Path(path_type=Path, readable=False)
PATH_OR_DASH = click.Path(path_type=Path, readable=False, allow_dash=True)
FILE_TO_WRITE = _FileToWrite(path_type=Path, readable=False)


def refuse_to_overwrite(output: Path | None, inputs: Iterable[Path]) -> None:
    if (
        output
        and output.is_file()
        and any(each.exists() and output.samefile(each) for each in inputs)
    ):
        raise OutputError(f"cannot write {output}: it is the profile being read; give another name")


def complete_files(_: click.Context, __: click.Parameter, incomplete: str) -> list[CompletionItem]:
    """For the words of a command to run, which are passed on unchecked."""
    return [CompletionItem(incomplete, type="file")]
