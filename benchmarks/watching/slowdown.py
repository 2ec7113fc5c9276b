"""How much a watcher slows the shop of tests/service under full load.

Two processes of one program can differ by more than the target, and a watcher's first minute is
not like its others. So one shop serves all turns, and its watchers are switched on and off.
"""

import time
from contextlib import ExitStack
from functools import partial

import click

from benchmarks.paired import ratio, run_rounds
from benchmarks.process import scratch
from benchmarks.tables import print_table
from benchmarks.watching.watcher import ARMS, Watcher, node_option, watching
from tests.service.stage import Shop, backends

_PATHS = ["/products/#", "/orders/#", "/products/#", "/shipping/#"]
_CONNECTIONS, _TURN_REQUESTS = 16, 2_400
_WARMING_SECONDS = 45
_TARGET = 1.01
_UNWATCHED = "unwatched"
_NOTE = """\
Time is the inverse of throughput. PostgreSQL, the sender and the watcher share the machine with the
server. A watcher that is off is stopped, and its perf events are disabled."""


@click.command("slowdown")
@node_option
@click.option("--seconds", type=click.FloatRange(0), default=120, help="The time for all rounds.")
def command(node: str, seconds: float) -> None:
    """The target is 1.01, for CPU time alone."""
    with ExitStack() as stack:
        variables, folder = stack.enter_context(backends()), stack.enter_context(scratch())
        shop = stack.enter_context(Shop(variables, node, folder))
        watchers = {
            arm: stack.enter_context(watching(shop.process.pid, [*options, "--sampler", "perf"]))
            for arm, options in ARMS.items()
        }
        for watcher in watchers.values():
            watcher.await_sampling()
        warm_at = time.monotonic() + _WARMING_SECONDS
        while time.monotonic() < warm_at:
            _turn(shop)
        for watcher in watchers.values():
            watcher.switch(on=False)
        arms = {arm: partial(_watched_turn, shop, watcher) for arm, watcher in watchers.items()}
        results = run_rounds(arms | {_UNWATCHED: partial(_turn, shop)}, seconds=seconds)
    rows = []
    for arm in ARMS:
        pairs = zip(*(zip(*results[each], strict=True) for each in (arm, _UNWATCHED)), strict=True)
        wall, cpu = (ratio(*pair) for pair in pairs)
        rows.append([arm, wall.text(3), cpu.text(3), f"{_TARGET}: {wall.verdict(_TARGET)}"])
    title = f"The slowdown of a watched server, {len(results[_UNWATCHED])} rounds"
    print_table(title, ["For each request", "Time", "Server's CPU", "Target"], rows, _NOTE)


def _watched_turn(shop: Shop, watcher: Watcher) -> tuple[float, float]:
    watcher.switch(on=True)
    costs = _turn(shop)
    watcher.switch(on=False)
    return costs


def _turn(shop: Shop) -> tuple[float, float]:
    client = {"paths": _PATHS, "requests": _TURN_REQUESTS // _CONNECTIONS}
    journal = shop.serve([client] * _CONNECTIONS)
    return journal.seconds / journal.requests, journal.cpu_ms / journal.requests
