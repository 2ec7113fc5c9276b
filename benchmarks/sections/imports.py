"""Reading other tools' recordings: perf.data beside samply, V8's log beside --prof-process."""

from functools import partial
from pathlib import Path

from benchmarks import paired, workloads
from benchmarks.process import Command, installed, measure, scratch
from benchmarks.profilers import PROFILERS, Profiler, Truestack
from benchmarks.sections.settings import Settings
from benchmarks.tables import print_table, spread
from tests.support import machine
from tests.support.command import TRUESTACK

_NOTE = "The recordings are of the compiler. samply leaves native names for its viewer to look up."


class _V8Ticks(Profiler):
    output = "v8.log"

    def command(self, node: str, arguments: Command, folder: Path) -> Command:
        return [node, "--prof", "--no-logfile-per-isolate", f"--logfile={self.output}", *arguments]


def run(settings: Settings) -> None:
    if not installed(machine.npm_package, workloads.WORKLOADS["compiler"].package):
        return
    rows = []
    if samply := installed(machine.program, "samply"):
        for name in ("perf-fp", "perf-32k"):
            if (perf := PROFILERS[name]).available():
                peer = [samply, "import", "--save-only", "-o", "samply.json", perf.output]
                rows.append([name, "samply import", *_compare(perf, peer, settings)])
    peer = [settings.node, "--prof-process", _V8Ticks.output]
    rows.append(["node --prof", "node --prof-process", *_compare(_V8Ticks(), peer, settings)])
    header = ["Recording", "Peer", "MB", "truestack s", "Peer s", "Ratio", "truestack MB"]
    header.append("With an empty cache s")
    print_table("Importing", header, rows, _NOTE)


def _compare(recorder: Profiler, peer: Command, settings: Settings) -> list[str]:
    arguments = ["import", recorder.output, "-o", "imported.truestack"]
    ours = [*TRUESTACK, *arguments]
    with scratch() as folder:
        workloads.run(workloads.WORKLOADS["compiler"], recorder, settings.node, folder)
        size = (folder / recorder.output).stat().st_size
        first = measure([*Truestack(empty_cache=True).program(folder), *arguments], folder)
        measure(ours, folder)  # fills the cache
        arms = {"ours": partial(measure, ours, folder), "peer": partial(measure, peer, folder)}
        runs = paired.run_rounds(arms, most=settings.repeats)
    times = {arm: [run.wall for run in own] for arm, own in runs.items()}
    return [
        f"{size / 1e6:.1f}",
        spread(times["ours"]),
        spread(times["peer"]),
        paired.ratio(times["ours"], times["peer"]).text(),
        spread([run.peak_mb for run in runs["ours"]], 0),
        f"{first.wall:.2f}",
    ]
