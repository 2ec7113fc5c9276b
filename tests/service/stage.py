"""Runs the shop with its database, its upstream and its load, for tests and benchmarks."""

import json
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.service import postgres
from tests.support import machine

SHOP = Path(__file__).with_name("shop")
FAULTS = ("query-loop", "upstream", "sync-call", "cpu", "stall")
# A few seconds of every route, as `programs/load.js` takes it.
VISITORS = (
    {"paths": ["/products/#"], "requests": 150, "pause_ms": 10},
    {"paths": ["/orders/#"], "requests": 40, "pause_ms": 20},
    {"paths": ["/orders/#"], "requests": 40, "pause_ms": 20},
    {"paths": ["/shipping/#"], "requests": 10, "pause_ms": 100},
    {"paths": ["/invoices/#"], "requests": 6, "pause_ms": 450},
    {"paths": ["/search?text=c4ca#"], "requests": 20, "pause_ms": 100},
)

_PROGRAMS = Path(__file__).with_name("programs")
_PATIENCE_S = 180


class Journal(NamedTuple):
    """What the shop measured of itself under one load, and what the load's sender counted."""

    # In milliseconds and in order, by the name of a function or a route, and "heartbeat".
    lengths: dict[str, list[float]]
    cpu_ms: float
    requests: int
    seconds: float


@contextmanager
def backends():
    """Starts the database and the carrier, and yields the variables that lead the shop to them."""
    machine.npm_package("fastify")
    machine.npm_package("pg")
    with (
        postgres.cluster(SHOP / "schema.sql") as variables,
        _Server([machine.node(), _PROGRAMS / "carrier.js"]) as carrier,
    ):
        yield variables | {"CARRIER_URL": f"http://127.0.0.1:{carrier.port}/quote"}


class _Server:
    """A program that prints its port, and exits when its standard input ends."""

    def __init__(self, command, **options):
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self.process = subprocess.Popen(command, text=True, **pipes, **options)
        self.port = self._answer()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        with self._errors:
            try:
                self.process.communicate(timeout=_PATIENCE_S)
            finally:
                self.process.kill()
            self.said = self._said()
        if self.process.returncode and not failure:
            raise RuntimeError(f"exited with {self.process.returncode}:\n{self.said}")

    def _answer(self):
        if line := self.process.stdout.readline():
            return json.loads(line)
        raise RuntimeError(f"{self.process.args} ended early:\n{self._said()}")

    def _said(self):
        self._errors.seek(0)
        return self._errors.read()


class Shop(_Server):
    """`launcher` is what starts Node, such as `truestack record --`. Once the shop has ended,
    `said` is the standard error of both."""

    def __init__(self, backends, node, folder, faults=(), launcher=()):
        others = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        variables = others | backends | {"FAULTS": ",".join(faults)}
        super().__init__([*launcher, node, SHOP / "server.js"], cwd=folder, env=variables)

    def serve(self, clients):
        self._tell("begin")
        load = [machine.node(), _PROGRAMS / "load.js", str(self.port), json.dumps(clients)]
        sent = json.loads(subprocess.check_output(load, timeout=_PATIENCE_S))
        return Journal(**self._tell("end"), **sent)

    def _tell(self, command):
        print(command, file=self.process.stdin, flush=True)
        return self._answer()
