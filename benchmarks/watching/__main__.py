"""python -m benchmarks.watching"""

import os

import click

from benchmarks.watching import cost, memory, slowdown


@click.group(commands=[cost.command, slowdown.command, memory.command])
def main() -> None:
    """Measure truestack watch, and print Markdown tables. Use an idle machine."""
    # An installed package has its bytecode. Without it, every start would compile the source.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


if __name__ == "__main__":
    main()
