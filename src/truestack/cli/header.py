"""truestack header"""

from pathlib import Path

import click

from truestack import emit

_FOLDER = Path(emit.__file__).absolute().parent / "c"


@click.command()
@click.option("--example", is_flag=True, help="Print the path of a small JIT that uses it.")
def command(example: bool) -> None:
    """Print the path of truestack_jit.h, with which a JIT in C, C++ or Rust describes its code."""
    click.echo(_FOLDER / ("example.c" if example else "truestack_jit.h"))
