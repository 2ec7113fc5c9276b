"""What recording waits, and what `--async`, cost the shop of tests/service under full load.

A process can be faster than its twin for life, and the machine's speed wanders by the second. So a
round starts a shop for each arm, loads them in short turns, and gives one ratio.
"""

import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import NamedTuple

from benchmarks.paired import ratio, run_rounds
from benchmarks.process import cpu_times, installed, scratch
from benchmarks.sections.settings import Settings
from benchmarks.tables import print_table
from tests.service import postgres
from tests.service.stage import Shop, backends
from tests.support import machine
from tests.support.command import TRUESTACK

# No route here waits for a fixed time, which would hide a slowdown.
_PATHS = ["/products/#", "/orders/#", "/products/#", "/shipping/#"]
_CONNECTIONS = 16
# Counted, not timed, so that both shops' code is equally warm.
_WARMING_REQUESTS = 10_000
_TURN_REQUESTS = 2_400
_TURNS = 6
# For a recorder to finish its last batch before the other shop's turn.
_SETTLING_S = 0.15
_BUDGET_S = 200
_NOTE = f"""\
{_CONNECTIONS} connections send requests without a pause to the shop without faults. PostgreSQL, the
sender and the recorder share the machine with it. Time is the inverse of throughput."""


class _Cost(NamedTuple):
    """In microseconds for each request."""

    time: float
    server_cpu: float
    recorder_cpu: float


def run_waits(settings: Settings) -> None:
    arms = {"--no-waits": ["--no-waits"], "default": []}
    _compare("What states, blocked time and stalls add to CPU sampling", arms, 1.03, settings)


def run_async(settings: Settings) -> None:
    arms = {"default": [], "--async": ["--async"]}
    _compare("What --async adds to a recording", arms, 1.15, settings)


def _compare(
    title: str, arms: Mapping[str, Sequence[str]], target: float, settings: Settings
) -> None:
    """`arms` has the options of `record`: first without the feature, then with it."""
    packages = (installed(machine.npm_package, name) for name in ("fastify", "pg"))
    if not (installed(postgres.programs) and all(packages)):
        return
    with backends() as variables:
        one_round = partial(_round, arms, variables, settings)
        seconds = 0 if settings.quick else _BUDGET_S
        rounds = run_rounds({"both": one_round}, seconds=seconds)["both"]
    rows = []
    for field, what in zip(_Cost._fields, ("Time", "Server's CPU", "Recorder's CPU"), strict=True):
        before, after = ([getattr(costs[arm], field) for costs in rounds] for arm in arms)
        slowdown = ratio(after, before)
        verdict = "" if field == "recorder_cpu" else f"{target}: {slowdown.verdict(target)}"
        rows.append(
            [what, f"{median(before):.0f}", f"{median(after):.0f}", slowdown.text(), verdict]
        )
    header = ["For each request", *(f"{arm}, µs" for arm in arms), "Ratio", "Target"]
    version = subprocess.check_output([settings.node, "--version"], text=True).strip()
    print_table(f"{title}: Node {version}, {len(rounds)} rounds", header, rows, _NOTE)


def _round(
    arms: Mapping[str, Sequence[str]], variables: dict[str, str], settings: Settings
) -> dict[str, _Cost]:
    with ExitStack() as stack:

        def start(options: Sequence[str]) -> Shop:
            folder = stack.enter_context(scratch())
            launcher = [*TRUESTACK, "record", *options, "--"]
            shop = stack.enter_context(Shop(variables, settings.node, folder, launcher=launcher))
            _turn(shop, _WARMING_REQUESTS)
            return shop

        shops = run_rounds({arm: partial(start, options) for arm, options in arms.items()}, most=1)
        turns = {arm: partial(_turn, shop, _TURN_REQUESTS) for arm, (shop,) in shops.items()}
        results = run_rounds(turns, most=1 if settings.quick else _TURNS)
    costs = {}
    for arm, turns_taken in results.items():
        requests, *seconds = map(sum, zip(*turns_taken, strict=True))
        costs[arm] = _Cost(*(1e6 * each / requests for each in seconds))
    return costs


def _turn(shop: Shop, requests: int) -> tuple[int, float, float, float]:
    """The number of requests, and then the seconds behind each field of `_Cost`."""
    recorder_before, _ = cpu_times(shop.process.pid)
    journal = shop.serve([{"paths": _PATHS, "requests": requests // _CONNECTIONS}] * _CONNECTIONS)
    time.sleep(_SETTLING_S)
    recorder_cpu = cpu_times(shop.process.pid)[0] - recorder_before
    return journal.requests, journal.seconds, journal.cpu_ms / 1000, recorder_cpu
