"""What commands say on standard error, beside their output."""

from collections.abc import Iterable

import click

from truestack.formats.text import printable


def say(message: str) -> None:
    click.echo(f"truestack: {printable(message)}", err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        say(f"warning: {warning}")
