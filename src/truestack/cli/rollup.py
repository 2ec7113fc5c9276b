"""truestack rollup"""

import sys
import time
from collections.abc import Sequence
from datetime import datetime

import click

from truestack.cli.messages import say, warn
from truestack.cli.sizes import size
from truestack.fleet import layout
from truestack.fleet.places import open_place
from truestack.fleet.rollup.builder import Builder, BuildError
from truestack.formats.text import counted


@click.command()
@click.argument("location", metavar="FOLDER")
@click.option("--service", "services", metavar="NAME", multiple=True, help="Only this service.")
@click.option(
    "--date",
    "dates",
    metavar="YYYY-MM-DD",
    type=click.DateTime(["%Y-%m-%d"]),
    multiple=True,
    help="Only this day of UTC, even if it is not over.",
)
@click.option(
    "--memory", metavar="SIZE", type=size, help="DuckDB's limit; the rest spills to disk."
)
@click.option("--spark", is_flag=True, help="Let Spark do the work.")
def command(
    location: str,
    services: Sequence[str],
    dates: Sequence[datetime],
    memory: int | None,
    spark: bool,
) -> None:
    """Compact each finished day's windows into daily tables.

    FOLDER, or s3://BUCKET/PREFIX, is where `truestack watch` writes. Nothing is lost, and reading
    gets faster. It is safe to repeat, to kill, and to run beside anything else.
    """
    from truestack.fleet.rollup.days import days_in, roll_up

    if spark and memory:
        raise click.UsageError("--memory is DuckDB's; give Spark's limits to spark-submit")
    place, builder = open_place(location), _builder(spark, memory)
    today, chosen = layout.date_of(time.time_ns()), {each.date().isoformat() for each in dates}
    has_worked = has_failed = False
    for day in days_in(place, services):
        if day.date not in chosen if chosen else day.date >= today:
            continue
        try:
            outcome = roll_up(place, day, builder, lambda warning: warn([warning]))
        except BuildError as error:
            say(f"cannot roll up {day.service} on {day.date}: {error}")
            has_failed = True
            continue
        if count := outcome.rolled + outcome.cleared:
            say(f"rolled up {counted(count, 'window')} of {day.service} on {day.date}")
            has_worked = True
    if has_failed:
        sys.exit(1)
    if not has_worked:
        say("nothing to roll up" + ("" if chosen else f" before {today}, which is today in UTC"))


def _builder(spark: bool, memory: int | None) -> Builder:
    if spark:
        from truestack.fleet.rollup.with_spark import SparkBuilder

        return SparkBuilder()
    from truestack.fleet.rollup.with_duckdb import DuckDbBuilder

    return DuckDbBuilder(memory)
