"""How much a watcher slows the shop of tests/service under full load.

Two processes of one program can differ by more than the target, so one shop serves all turns, and
each watched turn gets a new watcher. That is dearer than one that has met all the code already.
"""

from collections.abc import Sequence
from functools import partial

import click

from benchmarks.paired import ratio, run_rounds
from benchmarks.process import scratch
from benchmarks.tables import print_table
from benchmarks.watching.watcher import ARMS, node_option, watching
from tests.service.stage import Shop, backends

_PATHS = ["/products/#", "/orders/#", "/products/#", "/shipping/#"]
_CONNECTIONS, _WARMING_REQUESTS, _TURN_REQUESTS = 16, 15_000, 6_000
_TARGET = 1.01
_UNWATCHED = "unwatched"


@click.command("slowdown")
@node_option
@click.option("--seconds", type=click.FloatRange(0), default=160, help="The time for all rounds.")
def command(node: str, seconds: float) -> None:
    """The target is 1.01, for CPU time alone."""
    with backends() as variables, scratch() as folder, Shop(variables, node, folder) as shop:
        _turn(shop, _WARMING_REQUESTS)
        arms = {arm: partial(_watched_turn, shop, options) for arm, options in ARMS.items()}
        arms[_UNWATCHED] = partial(_turn, shop, _TURN_REQUESTS)
        results = run_rounds(arms, seconds=seconds)
    rows = []
    for arm in ARMS:
        pairs = zip(*(zip(*results[each], strict=True) for each in (arm, _UNWATCHED)), strict=True)
        time, cpu = (ratio(*pair) for pair in pairs)
        rows.append([arm, time.text(3), cpu.text(3), f"{_TARGET}: {time.verdict(_TARGET)}"])
    title = f"The slowdown of a watched server, {len(results[_UNWATCHED])} rounds"
    print_table(title, ["For each request", "Time", "Server's CPU", "Target"], rows)


def _watched_turn(shop: Shop, options: Sequence[str]) -> tuple[float, float]:
    with watching(shop.process.pid, options) as watcher:
        # The server's binary is read and its builtins are found with the first samples.
        watcher.await_sampling()
        _turn(shop, _TURN_REQUESTS // 4)
        return _turn(shop, _TURN_REQUESTS)


def _turn(shop: Shop, requests: int) -> tuple[float, float]:
    journal = shop.serve([{"paths": _PATHS, "requests": requests // _CONNECTIONS}] * _CONNECTIONS)
    return journal.seconds / journal.requests, journal.cpu_ms / journal.requests
