"""Times `report` on a simulated fleet's day, after its rollup: python -m benchmarks.fleet_reading

One host's day is written window by window, and rolled up by `truestack rollup`. Doing that for a
fleet would take hours, so the other hosts get copies of its daily tables, with ids of their own.
They lack the windows' own rows, which a report of whole hours reads only for its longest stalls.
"""

import json
import tempfile
from pathlib import Path

import click

from benchmarks.process import measure
from benchmarks.tables import print_table
from tests.support.command import TRUESTACK
from truestack.fleet import engine, layout
from truestack.fleet.simulation import Simulation

DAY = Simulation(
    hosts=1,
    windows=1440,
    rate_hz=19,
    load=0.9,
    functions=1000,
    stacks=20_000,
    depth=40,
    stall_chance=0.05,
)
SHARED = ("window_files", "stacks", "frames")
OF_A_COPY = {
    "window_id": "window_id || '-' || n",
    "watcher": "watcher || '-' || n",
    "host": "'host-' || n",
    "origin": "replace(origin, 'host-0', 'host-' || n)",
    "stall_count": "0::BIGINT",
    **{name: f"xor({name}, n)" for name in ("origin_id", "process_id", "thread_id")},
}


def write_day(place: Path) -> None:
    if not any(place.rglob("*.parquet")):
        DAY.write(place)
    size = sum(each.stat().st_size for each in place.rglob("*.parquet"))
    usage = measure([*TRUESTACK, "rollup", place], place)
    rolled = sum(each.stat().st_size for each in place.rglob("*.parquet"))
    click.echo(
        f"One host's day: {size / 1e6:.0f} MB, and {rolled / 1e6:.0f} MB after a rollup that took"
        f" {usage.own_cpu:.0f} s of CPU and {usage.peak_mb:.0f} MB"
    )


def grow(place: Path, hosts: int, *, by_hour: bool) -> None:
    [done] = place.rglob(layout.DONE)
    document = json.loads(done.read_text())
    with engine.connect() as connection:
        for table, names in document["tables"].items():
            names[:] = [name for name in names if not name.startswith("copies")]
            if table in SHARED or not names or (table == "samples_by_hour" and not by_hour):
                continue
            rows = engine.scan(done.parent / table / name for name in names)
            columns = connection.sql(f"FROM {rows}").columns
            changed = ", ".join(f"{OF_A_COPY.get(name, name)} AS {name}" for name in columns)
            names.append(f"copies-{hosts}.parquet")
            if not (path := done.parent / table / names[-1]).exists():
                connection.execute(
                    f"""COPY (SELECT {changed} FROM range(1, {hosts}) AS r(n), {rows})
                        TO {engine.quoted(str(path))} (COMPRESSION zstd)"""
                )
    done.write_text(json.dumps(document))


@click.command()
@click.option("--keep", type=click.Path(path_type=Path), help="Make the data here, or reuse it.")
def main(keep: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        place = (keep or Path(folder)).absolute()
        if not any(place.rglob(layout.DONE)):
            write_day(place)
        rows = []
        for hosts, options in (
            (100, []),
            (100, ["--by", "host"]),
            (100, ["--since", "2025-03-01T06:00Z"]),
            (1000, []),
        ):
            grow(place, hosts, by_hour=hosts == 100)
            usage = measure([*TRUESTACK, "report", place, *options], place)
            assert options or f"of {hosts:,} hosts" in usage.stdout, usage.stdout
            figures = f"{usage.wall:.1f}", f"{usage.own_cpu:.1f}", f"{usage.peak_mb:.0f}"
            click.echo(f"{hosts} hosts {options}: {figures}", err=True)
            rows.append([f"{hosts:,}", " ".join(["report", *options]), *figures])
        print_table("A day of a fleet", ["Hosts", "Command", "Wall s", "CPU s", "Peak MB"], rows)


if __name__ == "__main__":
    main()
