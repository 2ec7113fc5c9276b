"""Records the shop under load through the command line, and keeps what it measured of itself."""

import json
import subprocess
from itertools import pairwise

from tests.service.stage import SHOP, VISITORS, Shop
from tests.support.command import TRUESTACK
from tests.support.recording import Recording, line_of
from tests.support.waits import wait_until_attached

# The file of each planted fault, and a text that only its line has.
_PLACES = {
    "loadEachProduct": ("orders.js", "products WHERE id = $1"),
    "askCarrier": ("shipping.js", "await asked"),
    "renderInvoice": ("invoices.js", "= execFileSync("),
}
# Of the blocked time behind a finding.
_SHORTEST_BLOCKING_MS = 50
# Each fault holds the loop for longer than a machine holds up the recorder, so that none is missed.
_LONG_HOLDS = {"HOLD_MS": "350"}
_FEWER_VISITORS = [each | {"requests": each["requests"] * 2 // 3} for each in VISITORS]


class Visit(Recording):
    def __init__(self, path, journal, summary):
        super().__init__(path)
        self.own = journal.lengths
        self.summary = summary

    def json(self, *options):
        return json.loads(self.output("report", "--json", *options))

    def rows(self, metric, *options):
        lines = self.output("export", "--metric", metric, *options, "-f", "jsonl", "-o", "-")
        return [json.loads(line) for line in lines.splitlines()]

    def findings(self, code):
        return [each for each in self.report["findings"] if each["code"] == code]

    def assert_no_false_sync_call(self):
        """Starting a child blocks too, for long on a busy machine. The shop then notices."""
        for finding in self.findings("sync-call"):
            assert finding["function"] == "renderInvoiceAsync", finding
            assert sum(self.own["renderInvoiceAsync"]) >= _SHORTEST_BLOCKING_MS

    @property
    def longest_turn_ms(self):
        """No turn of the loop under load can have been longer."""
        return max(a + b for a, b in pairwise(self.own["heartbeat"]))


def launched(backends, node, folder, faults, clients=VISITORS):
    """With --async."""
    path = folder / "launched.truestack"
    launcher = [*TRUESTACK, "record", "--async", "-o", path, "--"]
    with Shop(backends, node, folder, faults, launcher) as shop:
        journal = shop.serve(clients)
    return Visit(path, journal, shop.said)


def attached(backends, node, folder, faults):
    """To a shop that has started without us. The recorder ends with it."""
    path, said = folder / "attached.truestack", folder / "said"
    with said.open("w") as output, Shop(backends | _LONG_HOLDS, node, folder, faults) as shop:
        command = [*TRUESTACK, "record", "-o", path, "-p", str(shop.process.pid)]
        recorder = subprocess.Popen(command, stdout=output, stderr=output)
        wait_until_attached(recorder)
        journal = shop.serve(_FEWER_VISITORS)
    assert recorder.wait() == 0, said.read_text()
    return Visit(path, journal, said.read_text())


def planted(function):
    """As `place` gives it."""
    file, text = _PLACES[function]
    return function, str(SHOP / file), line_of(SHOP / file, text)


def place(found):
    """Of a frame, a finding or a stall."""
    return found.get("function", found.get("name")), found["file"], found["line"]


def own_frames(row):
    return [frame for frame in row["frames"] if (frame["file"] or "").startswith(str(SHOP))]


def ms_at(rows, where):
    """The time of whole stacks whose innermost frame of the shop's is at that place."""
    return sum(
        row["weight_ms"]
        for row in rows
        if row["end"] == "root" and [*map(place, own_frames(row))][-1:] == [where]
    )
