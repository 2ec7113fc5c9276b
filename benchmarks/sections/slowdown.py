"""How much each way of recording slows a real program, beside `node --cpu-prof`."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from benchmarks import paired, workloads
from benchmarks.process import scratch
from benchmarks.profilers import MODES, RATE_HZ, Profiler, profiler_for
from benchmarks.sections.settings import Settings
from benchmarks.tables import print_table, spread

_PLAIN, _PEER = "plain", "cpu-prof"
_MOST_ABOVE_PEER = {"attached": 0, "passive": 0, "launched": 0.05}
_ALL = "all"
_NOTE = f"""\
Slowdown is the program's running time over that of a plain run in the same round, and the next
column the difference from --cpu-prof's in that round. "{_ALL}" takes every round of every program.
A limit is met, or missed, only if the whole 95% confidence interval says so."""


def run(settings: Settings) -> None:
    tools = {_PLAIN: Profiler()} | {mode: profiler_for(mode) for mode in MODES}
    rows = []
    pooled: dict[str, list[float]] = {name: [] for name in tools}
    for program, workload in workloads.available_workloads().items():
        sized = workload._replace(rounds=1 if settings.quick else settings.work * workload.rounds)
        # Fills the caches, ours and the kernel's.
        _seconds(workload._replace(rounds=1), tools["launched"], settings.node)
        arms = {name: partial(_seconds, sized, tool, settings.node) for name, tool in tools.items()}
        times = paired.run_rounds(arms, most=settings.repeats)
        rows += [[program, spread(times[_PLAIN], 1), *cells] for cells in compare(times)]
        for name, own in times.items():
            pooled[name] += own
    if rows:
        rows += [[_ALL, "", *cells] for cells in compare(pooled)]
    header = ["Program", "Plain run, s", "Tool", "Slowdown", "Above --cpu-prof", "Limit", "Verdict"]
    print_table(f"Slowdown at {RATE_HZ} Hz", header, rows, _NOTE)


def compare(times: Mapping[str, Sequence[float]]) -> Iterator[list[object]]:
    """A row for each tool, from its seconds in each round."""
    plain, peer = times[_PLAIN], times[_PEER]
    yield [_PEER, paired.ratio(peer, plain).text(), "", "", ""]
    for mode, limit in _MOST_ABOVE_PEER.items():
        rounds = zip(times[mode], peer, plain, strict=True)
        above = paired.typical([(ours - theirs) / alone for ours, theirs, alone in rounds])
        slowdown = paired.ratio(times[mode], plain)
        yield [mode, slowdown.text(), above.text(), limit, above.verdict(limit)]


def _seconds(workload: workloads.Workload, profiler: Profiler, node: str) -> float:
    with scratch() as folder:
        return workloads.run(workload, profiler, node, folder).until_exit
