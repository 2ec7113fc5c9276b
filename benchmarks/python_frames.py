"""python -m benchmarks.python_frames: Python's functions and lines, with py-spy as the oracle.

Both take turns on one process that repeats its work. Each function's total, and each line's own and
total share, is compared in standard errors of the difference. By chance alone, 4.6% of those
are beyond two, and 0.3% beyond three. That needs a quiet machine: py-spy also counts the time
that a thread waits for a CPU. Then the process is suspended at some moments, and both read it.
"""

import os
import sys
from pathlib import Path

import click

from benchmarks.process import scratch
from benchmarks.tables import percent, print_table
from tests.support import py_spy
from tests.support.stacks import stuck

_ROOT = Path(__file__).parents[1]
PROGRAMS = {
    "pandas": _ROOT / "tests/cpython/programs/pandas_job.py",
    "pytest": _ROOT / "benchmarks/programs/pytest_run.py",
    "uvicorn": _ROOT / "benchmarks/programs/uvicorn_server.py",
}


@click.command()
@click.option("--turns", default=3, help="Of four seconds, for each profiler.")
@click.option("--moments", default=50, help="At which both read the suspended process.")
@click.argument("names", nargs=-1, type=click.Choice(list(PROGRAMS)))
def main(turns: int, moments: int, names: tuple[str, ...]) -> None:
    env = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    rows, greatest = [], []
    for name in names or PROGRAMS:
        with (
            scratch() as folder,
            stuck(sys.executable, PROGRAMS[name], state="R", cwd=folder, env=env) as process,
        ):
            ours, theirs = py_spy.take_turns(process.pid, folder, 4, turns)
            same = sum(one == other for one, other in py_spy.at_moments(process.pid, moments))
        found = py_spy.differences(ours, theirs)
        beyond = [sum(each.standard_errors > limit for each in found) for limit in (2, 3)]
        shares = [percent(count, len(found)) for count in beyond]
        rows.append([name, ours.total(), theirs.total(), len(found), *shares, f"{same}/{moments}"])
        for (kind, function, file, *line), one, other, errors in found[:3]:
            place = ":".join(map(str, [os.path.basename(file), *line]))
            figures = percent(one, 1), percent(other, 1), f"{errors:.1f}"
            greatest.append([name, f"{kind} {function} {place}", *figures])
    header = ["Program", "Our samples", "py-spy's", "Shares compared", "Beyond 2", "Beyond 3"]
    header.append("Same stack")
    print_table("Agreement with py-spy", header, rows)
    header = ["Program", "Share", "Ours", "py-spy's", "Standard errors"]
    print_table("The greatest differences", header, greatest)


if __name__ == "__main__":
    main()
