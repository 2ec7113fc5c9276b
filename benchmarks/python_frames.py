"""python -m benchmarks.python_frames: Python's functions and lines, with py-spy as the oracle.

Both take turns on one process that repeats its work, pinned to a CPU. Each function's total, and
each line's own and total share, is compared in standard errors of the difference. By chance alone
0.3% are beyond three, but they come in clusters, as one call has many callers. So py-spy's turns
are compared with each other too. Then the process is suspended at some moments, and both read it.

py-spy also counts the time that a thread waits for a CPU, so this needs a quiet machine. Where the
two differ, perf_event and a program that measures its own CPU time say which is right.
"""

import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import Popen
from typing import NamedTuple

import click

from benchmarks.process import scratch
from benchmarks.python_shares import (
    Difference,
    Sample,
    by_py_spy,
    by_truestack,
    differences,
    functions_and_lines,
    shares,
    worth,
)
from benchmarks.tables import percent, print_table
from tests.support import py_spy
from tests.support.stacks import stuck

_ROOT = Path(__file__).parents[1]
_SELF_TIMED = "self-timed"
PROGRAMS = {
    "pandas": _ROOT / "tests/cpython/programs/pandas_job.py",
    "pytest": _ROOT / "benchmarks/programs/pytest_run.py",
    "uvicorn": _ROOT / "benchmarks/programs/uvicorn_server.py",
    _SELF_TIMED: _ROOT / "benchmarks/programs/self_timed.py",
}
_TURN_SECONDS = 3


class Measured(NamedTuple):
    ours: list[Sample]
    their_turns: list[list[Sample]]
    by_perf: list[Sample]
    # While perf_event sampled: the time in the queue for a CPU, as a share of the time on one.
    queued: str
    same_stacks: str

    @property
    def theirs(self) -> list[Sample]:
        return _joined(self.their_turns)


@click.command()
@click.option("--turns", default=4, type=click.IntRange(2), help="Of three seconds, for each.")
@click.option("--moments", default=15, help="At which both read the suspended process.")
@click.argument("names", nargs=-1, type=click.Choice(list(PROGRAMS)))
def main(turns: int, moments: int, names: tuple[str, ...]) -> None:
    names = names or tuple(PROGRAMS)
    measured = {name: _measure(name, turns, moments) for name in names if name != _SELF_TIMED}
    if measured:
        _print_agreement(measured)
        _print_greatest(measured)
    if _SELF_TIMED in names:
        _print_self_timed(turns * _TURN_SECONDS)


@contextmanager
def _pinned(name: str) -> Iterator[tuple[Popen[str], Path]]:
    env = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    *others, own = sorted(os.sched_getaffinity(0))
    # A server's client keeps the other CPUs, or the two would take turns on one.
    options = {"env": env, "preexec_fn": lambda: os.sched_setaffinity(0, others or [own])}
    with (
        scratch() as folder,
        stuck(sys.executable, PROGRAMS[name], state="R", cwd=folder, **options) as process,
    ):
        os.sched_setaffinity(process.pid, {own})
        yield process, folder


def _measure(name: str, turns: int, moments: int) -> Measured:
    ours, theirs = [], []
    with _pinned(name) as (process, folder):
        pid = process.pid
        for _ in range(turns):
            ours += by_truestack(pid, folder, _TURN_SECONDS, "ptrace")
            theirs.append(by_py_spy(pid, folder, _TURN_SECONDS))
        before = _ran_and_queued(pid)
        by_perf = by_truestack(pid, folder, _TURN_SECONDS, "perf")
        ran, queued = (now - then for now, then in zip(_ran_and_queued(pid), before, strict=True))
        same = sum(one == other for one, other in py_spy.at_moments(pid, moments))
    return Measured(ours, theirs, by_perf, percent(queued, ran, 0), f"{same}/{moments}")


def _ran_and_queued(pid: int) -> list[int]:
    return [int(each) for each in Path(f"/proc/{pid}/schedstat").read_text().split()[:2]]


def _joined(turns: list[list[Sample]]) -> list[Sample]:
    return [sample for turn in turns for sample in turn]


def _is_in_select(sample: Sample) -> bool:
    return bool(sample.path) and sample.path[-1][0] == "select"


def _compare(one: list[Sample], other: list[Sample]) -> list[Difference]:
    """Without an event loop's wait, whose share would shift all the others. That is shown apart."""
    one, other = ([each for each in side if not _is_in_select(each)] for side in (one, other))
    return differences(one, other, functions_and_lines)


def _beyond(found: list[Difference], limit: int) -> str:
    return percent(sum(each.standard_errors > limit for each in found), len(found))


def _print_agreement(measured: dict[str, Measured]) -> None:
    rows = []
    for name, each in measured.items():
        found = _compare(each.ours, each.theirs)
        own = _compare(_joined(each.their_turns[::2]), _joined(each.their_turns[1::2]))
        sizes = len(each.ours), len(each.theirs), len(found)
        beyond = _beyond(found, 2), _beyond(found, 3), _beyond(own, 3)
        rows.append([name, each.queued, *sizes, *beyond, each.same_stacks])
    header = ["Program", "Queued", "Our samples", "py-spy's", "Shares compared", "Beyond 2"]
    header += ["Beyond 3", "py-spy against itself", "Same stack"]
    note = "The machine was not quiet if a program was queued for over 10% of its CPU time."
    print_table("Agreement with py-spy", header, rows, note)


def _print_greatest(measured: dict[str, Measured]) -> None:
    rows = []
    for name, each in measured.items():
        in_select = differences(each.ours, each.theirs, lambda x: [("select",)] * _is_in_select(x))
        in_libc = differences(
            each.ours, each.by_perf, lambda x: [("own", x.in_libc)] * bool(x.in_libc)
        )
        shown = [("py-spy", one) for one in (*_compare(each.ours, each.theirs)[:3], *in_select)]
        for other, found in shown + [("perf_event", one) for one in in_libc[:3]]:
            share = " ".join(os.path.basename(str(part)) for part in found.key)
            figures = percent(found.one, 1), percent(found.other, 1)
            rows.append([name, share, other, *figures, f"{found.standard_errors:.1f}"])
    header = ["Program", "Share", "Against", "Ours", "Theirs", "Standard errors"]
    note = "perf_event is compared in the C library's functions, which make the system calls."
    print_table("The greatest differences", header, rows, note)


def _print_self_timed(seconds: int) -> None:
    with _pinned(_SELF_TIMED) as (process, folder):
        ours = by_truestack(process.pid, folder, seconds, "ptrace")
        theirs = by_py_spy(process.pid, folder, seconds)
        process.terminate()
        used = json.loads(process.communicate()[0])
    rows = [[name, percent(time, sum(used.values()))] for name, time in used.items()]
    for samples in (ours, theirs):
        found = shares(samples, lambda sample: {(name,) for name, _, _ in sample.path})
        for row in rows:
            share = found[row[0],]
            error = math.sqrt(share * (1 - share) / worth(samples))
            row.append(f"{percent(share, 1)} ± {100 * error:.1f}")
    header = ["Function", "Its own clock", "Ours", "py-spy's"]
    print_table("A program that works and sleeps", header, rows, "± is one standard error.")


if __name__ == "__main__":
    main()
