"""Truth and cost of truestack, `node --cpu-prof` and perf, on real programs."""

from collections import defaultdict
from functools import partial

from benchmarks import paired, workloads
from benchmarks.process import scratch
from benchmarks.profilers import PROFILERS, Perf, Profiler
from benchmarks.quality import QUALITY_HEADER, quality
from benchmarks.sections.settings import Settings
from benchmarks.tables import percent, print_table, spread
from benchmarks.truth.scoring import MODES, score

_COSTS = ("Exit to summary s", "Recorder CPU %", "Recorder MB")
_NOTE = """\
True paths are scored on generated programs. Slowdown is the program's running time over that of a
plain run in the same round. Recorder CPU is a share of the program's, start and summary included.
truestack-first starts with an empty cache.
--cpu-prof has no native frames and prints no summary: it is timed until its file is written."""


def run(settings: Settings) -> None:
    profilers = {name: each for name, each in PROFILERS.items() if each.available()}
    true_paths = {}
    for name, profiler in profilers.items():
        result = score(
            profiler, settings.node, MODES["default"], settings.seeds, settings.truth_seconds
        )
        true_paths[name] = percent(result.true, result.samples)
    rows = [
        [program, name, true_paths[name], *cells]
        for program, workload in workloads.available_workloads().items()
        for name, cells in _compare(workload, profilers, settings).items()
    ]
    header = ["Program", "Tool", "True paths", *QUALITY_HEADER, "Slowdown", *_COSTS]
    print_table("Beside the peers", header, rows, _NOTE)


def _compare(
    workload: workloads.Workload, profilers: dict[str, Profiler], settings: Settings
) -> dict[str, list[object]]:
    qualities: dict[str, list[object]] = {}
    costs: dict[tuple[str, str], list[float]] = defaultdict(list)
    to_summary, recorder_cpu, recorder_mb = _COSTS
    if settings.quick:
        workload = workload._replace(rounds=1)
    with scratch() as folder:
        workloads.run(workload, profilers["truestack"], settings.node, folder)  # fills the cache

    def run_once(name: str, profiler: Profiler) -> float:
        is_first = name not in qualities
        with scratch() as folder:
            usage, until_exit, after_exit = workloads.run(workload, profiler, settings.node, folder)
            if profiler.separate:
                costs[name, recorder_cpu].append(100 * usage.own_cpu / usage.children_cpu)
                costs[name, recorder_mb].append(usage.peak_mb)
            # perf takes several times as long as the program, so it is asked only once.
            if is_first or not isinstance(profiler, Perf):
                later = profiler.prepare(folder) + profiler.summarize(folder)
                costs[name, to_summary].append(after_exit + later)
            if is_first and profiler.output:
                qualities[name] = quality(profiler, folder)
        return until_exit

    tools = {"none": Profiler(), **profilers}
    arms = {name: partial(run_once, name, profiler) for name, profiler in tools.items()}
    times = paired.run_rounds(arms, most=settings.repeats)
    digits = {to_summary: 2, recorder_cpu: 1, recorder_mb: 0}
    return {
        name: [
            *qualities[name],
            paired.ratio(times[name], times["none"]).text(),
            *(spread(costs[name, cost], digits[cost]) for cost in _COSTS),
        ]
        for name in profilers
    }
