"""truestack rollup"""

import sys
import time
from collections.abc import Sequence
from datetime import datetime

import click

from truestack.analysis.selection import some_of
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
    from truestack.fleet import catalog
    from truestack.fleet.rollup.days import roll_up

    if spark and memory:
        raise click.UsageError("--memory is DuckDB's; give Spark's limits to spark-submit")
    place, builder = open_place(location), _builder(spark, memory)
    today, chosen = layout.date_of(time.time_ns()), {each.date().isoformat() for each in dates}
    catalog.check_format(place)
    known = catalog.services(place)
    has_worked = has_failed = False
    for name in (each for each in services if layout.service_folder(each) not in known):
        others = some_of((repr(layout.service_name(each)) for each in sorted(known)), "")
        say(f"no window is of the service {name!r}" + f"; there are {others}" * bool(others))
        has_failed = True
    for day in catalog.days(place, set(map(layout.service_folder, services)) or known):
        if day.date not in chosen if chosen else day.date >= today:
            continue
        whose = f"{layout.service_name(day.service)} on {day.date}"
        try:
            outcome = roll_up(place, day, builder, lambda warning: warn([warning]))
        except BuildError as error:
            say(f"cannot roll up {whose}: {error}")
            has_failed = True
            continue
        if count := outcome.rolled + outcome.cleared:
            say(f"rolled up {counted(count, 'window')} of {whose}")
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
