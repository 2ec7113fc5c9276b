"""Prints results as Markdown tables, ready for docs/performance.md."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

import click

NOT_MEASURED = "-"
TIERS = ("interpreter", "sparkplug", "maglev", "turbofan")


def print_table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[object]], note: str = ""
) -> None:
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    click.echo(f"\n## {title}\n")
    for row in cells:
        click.echo(f"| {' | '.join(map(str.ljust, row, widths))} |")
    if note:
        click.echo(f"\n{note}")


def percent(part: float, whole: float, digits: int = 1) -> str:
    return f"{100 * part / whole:.{digits}f}%" if whole else NOT_MEASURED


def tier_mix(frames: Counter[str]) -> str:
    """The percentage of each of `TIERS`."""
    if not frames:
        return NOT_MEASURED
    return "/".join(f"{100 * frames[tier] / frames.total():.0f}" for tier in TIERS)


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, then the least and the greatest."""
    if not values:
        return NOT_MEASURED
    middle = f"{median(values):.{digits}f}"
    if len(values) == 1:
        return middle
    return f"{middle} ({min(values):.{digits}f}..{max(values):.{digits}f})"
